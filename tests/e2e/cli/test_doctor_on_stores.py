"""What `doctor` and health say of a store that is damaged, or that holds stranded messages."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.e2e.behaviours import held_at_first, reply
from tests.e2e.harness import WEBHOOK


@pytest.fixture
def failures(turnkeeper):
    async def found(gateway):
        turnkeeper.configure(gateway.settings)
        findings = (await turnkeeper("doctor", "--json")).data
        return [f"{it['detail']} {it['mend']}" for it in findings if it["status"] == "failed"]

    return found


@pytest.fixture
def strand(embed, agent):
    """Leave two messages open, and change the config."""

    async def stranded(**changes):
        agent.behaviour = held_at_first
        gateway = await embed()
        await gateway.post("m1")
        await gateway.post("m2")
        await agent.until(lambda: agent.running)
        await gateway.stop()
        agent.behaviour = reply
        gateway.configure(**changes)
        return gateway

    return stranded


async def is_named_until_the_fix(gateway, failures, words, fix):
    [offline] = await failures(gateway)
    assert words in offline
    await gateway.start()
    [problem] = (await gateway.health(lambda it: it["status"] == "degraded"))["problems"]
    assert [f"{problem['cause']} {problem['fix']}"] == [offline] == await failures(gateway)

    gateway.configure(**fix)
    await gateway.restart()
    assert await gateway.outcome("m2") == "answered"
    await gateway.stop()


async def test_a_renamed_adapter(either_store, strand, failures, settings):
    gateway = await strand(adapters={"api": None, "hook": WEBHOOK})
    fix = {"adapters": settings["adapters"]}
    await is_named_until_the_fix(gateway, failures, "2 open for the adapter api,", fix)
    gateway.configure(adapters={"api": None})
    assert await failures(gateway) == []


@pytest.mark.parametrize("key", ["store", "namespace"])
async def test_a_file_that_was_left_behind(strand, failures, own_redis, key):
    change = {key: own_redis.url if key == "store" else "other"}
    gateway = await strand(**change)
    file = gateway.folder / ".turnkeeper/turnkeeper.db"
    file.with_name("of-an-agent.db").write_text("notes")
    await is_named_until_the_fix(gateway, failures, f"2 open in {file},", {key: None})
    gateway.configure(**change)
    assert await failures(gateway) == []


def overwrite(file, offset, data):
    """In another process, since closing the file in this one would drop SQLite's locks on it."""
    write = ["dd", f"of={file}", "bs=1", f"seek={offset}", "conv=notrunc", "status=none"]
    subprocess.run(write, input=data, check=True)


@pytest.mark.parametrize("table", ["history", "files", "state_expiring"])
async def test_a_damaged_file_acknowledges_nothing_until_it_is_whole(embed, failures, table):
    gateway = await embed()
    await gateway.ask("before")
    await gateway.stop()
    file = gateway.folder / ".turnkeeper/turnkeeper.db"
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT (rootpage - 1) * 4096 FROM sqlite_master WHERE name = ?"
        [root] = database.execute(query, [table]).fetchone()
    page = file.read_bytes()[root : root + 4096]
    overwrite(file, root, bytes(4096))
    [offline] = await failures(gateway)
    assert "malformed" in offline
    assert "backup" in offline

    await gateway.start()
    assert {(await gateway.post(f"m{n}", chat=f"c{n}")).status for n in range(20)} == {503}
    [problem] = (await gateway.health())["problems"]
    assert ("malformed" in problem["cause"], "backup" in problem["fix"]) == (True, True)
    assert await failures(gateway) == [offline]

    overwrite(file, root, page)
    await gateway.health(lambda it: it["status"] == "ok")
    assert await gateway.ask("after") == ("answered", ["re: hello"])


async def test_a_command_that_redis_denies_is_named(embed, failures, own_redis):
    gateway = await embed(store=own_redis.url)
    await gateway.stop()
    own_redis.command("ACL", "SETUSER", "default", "-ltrim")
    [offline] = await failures(gateway)
    assert "denies this user LTRIM" in offline
