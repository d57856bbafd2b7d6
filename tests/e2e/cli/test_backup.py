"""`backup` and `restore`, with real gateways before and after."""

import asyncio
import itertools
import os
import pty
import re
import resource
import secrets
import signal
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import partial

import pytest

from tests.contract.store.support import item
from tests.e2e.behaviours import reply
from tests.e2e.engine.test_approvals import code_of
from tests.e2e.harness import TURNKEEPER, eventually
from tests.fakes.receiver import take
from tests.fakes.redis.server import free_port

FILE = {"name": "a.bin", "media_type": "x/y", "data": b64encode(b"\x00\xff").decode()}
QUIET = {"announce": False}


@pytest.fixture(params=["sqlite to redis", pytest.param("redis to sqlite", marks=pytest.mark.slow)])
def move(request, shared_redis):
    """The settings of the old store, and of the new one."""
    redis = {"store": shared_redis.url, "namespace": secrets.token_hex(6)}
    return ({}, redis) if request.param == "sqlite to redis" else (redis, {})


async def restore_to(turnkeeper, settings, file):
    """Into the folder of the gateway "new"."""
    turnkeeper.configure({"state_dir": "../new/.turnkeeper", **settings})
    result = await turnkeeper("restore", file, "--json")
    assert result.code == 0, result.err
    return result.data


async def goes_as_far_as_its_chat_says(call):
    match call.body["chat"]:
        case "waiting":
            await call.status(503, headers={"Retry-After": "3"})
        case "failed":
            await call.status(400)
        case "in-flight" | "parked":
            await call.stream({"type": "step", "key": "order", "result": 7})
            await call.stream({"type": "say", "text": "Ordered"})
            await call.hang()
        case "approval":
            await asks(call)
        case _:
            await call.answer("old answer")


async def asks(call):
    await call.stream({"type": "attachable"})
    if (verdict := await call.ask("deploy?")) is not None:
        await call.stream({"type": "text", "text": f"approved: {verdict}"}, {"type": "done"})


async def test_a_turn_in_every_phase_moves_to_the_other_store_and_finishes(
    run, turnkeeper, agent, replies, move
):
    async def takes_all_but_one(call):
        await (call.hang() if call.body["chat"] == "delivering" else take(call))

    agent.behaviour, replies.behaviour = goes_as_far_as_its_chat_says, takes_all_but_one
    old = await run(recovery={"policy": "ask"}, **move[0])
    await old.post("parked", "parked", "parked")
    await old.notified("parked")
    await old.kill_and_restart()
    assert await old.outcome("parked") == "parked"
    for chat in ("answered", "failed", "delivering", "in-flight", "approval", "waiting"):
        await old.post(chat, chat, chat, attachments=[FILE] * (chat in ("in-flight", "failed")))
    await old.post("queued", "queued", "in-flight")
    assert (await old.outcome("answered"), await old.outcome("failed")) == ("answered", "failed")
    for chat in ("failed", "in-flight", "approval"):
        await old.notified(chat)
    await old.timeline("waiting", lambda seen: "deferred" in [entry.event for entry in seen])
    await replies.until(lambda: replies.answers("delivering"))
    code = await code_of(replies)

    made = (await turnkeeper("backup", "all.backup", "--json")).data
    assert (made["messages"], made["open"], made["sessions"]) == (8, 5, 7)
    await old.kill()
    assert await restore_to(turnkeeper, move[1], "all.backup") == made | {"restored": True}

    agent.behaviour = lambda call: (asks if call.body["chat"] == "approval" else reply)(call)
    replies.behaviour, asked_before, told_before = take, len(agent.calls), len(replies.calls)
    new = await run("new", recovery=QUIET, **move[1])
    for chat in ("answered", "failed", "parked", "in-flight", "waiting"):
        assert (await new.post(chat, chat, chat)).data["status"] == "duplicate"
    await agent.until(lambda: [it for it in agent.running if it.body["chat"] == "approval"])
    await new.post("yes", f"/approve {code}", "approval")
    for chat in ("failed", "parked"):
        await new.post(f"retry {chat}", "/retry", chat)
    await new.post("next", "next", "answered")

    def answers():
        sent = replies.requests[told_before:]
        return sorted({it["id"]: it["text"] for it in sent if it["kind"] == "answer"}.values())

    await replies.until(lambda: len(answers()) == 8)
    await new.idle()
    again = ["failed", "in-flight", "next", "parked", "queued", "waiting"]
    assert answers() == ["approved: True", "old answer", *(f"re: {text}" for text in again)]
    asked = {it["original_text"] or it["text"]: it for it in agent.requests[asked_before:]}
    assert len(agent.calls) - asked_before == 7
    for chat in ("in-flight", "parked"):
        assert asked[chat]["steps"] == {"order": 7}
    for chat in ("in-flight", "failed"):
        assert b64decode(asked[chat]["attachments"][0]["data"]) == b"\x00\xff"
    assert [entry["text"] for entry in asked["next"]["history"]] == ["answered", "old answer"]
    assert replies.notices("in-flight").count("Ordered") == 1


@pytest.mark.slow
async def test_every_message_before_a_backup_under_load_is_answered_after_the_restore(
    run, turnkeeper, agent, replies, move
):
    async def works(call):
        await call.stream({"type": "step", "key": "read", "result": 1})
        [file] = call.body["attachments"]
        await call.stream({"type": "text", "text": b64decode(file["data"]).decode()})
        await call.stream({"type": "done"})

    agent.behaviour = works
    old, accepted, numbers = await run(**move[0]), [], itertools.count()

    async def write_to(chat):
        while True:
            for wait in (None, None, 30):
                name = f"m{next(numbers)}"
                file = FILE | {"data": b64encode(name.encode()).decode()}
                assert (
                    await old.post(name, name, chat, wait=wait, attachments=[file])
                ).status == 202
                accepted.append((name, chat))

    async with asyncio.TaskGroup() as group:
        writers = [group.create_task(write_to(f"c{number}")) for number in range(20)]
        await replies.until(lambda: len(replies.calls) > 200)
        earlier = list(accepted)
        made = (await turnkeeper("backup", "load.backup", "--json")).data
        for writer in writers:
            writer.cancel()
    await old.kill()
    assert made["open"] > 0
    await restore_to(turnkeeper, move[1], "load.backup")

    new = await run("new", recovery=QUIET, **move[1])
    await new.idle()
    for name, chat in earlier:
        again = (await new.post(name, name, chat, wait=30)).data
        answers = [it["text"] for it in again["replies"] if it["kind"] == "answer"]
        assert (again["status"], again["outcome"], answers) == ("duplicate", "answered", [name])
    assert not replies.notices()


async def test_restore_refuses_a_running_gateway_and_then_its_data(start, turnkeeper, either_store):
    gateway = await start()
    await gateway.ask("m1")
    assert "Backed up 1 message (0 open) and 1 session" in (await turnkeeper("backup", "b")).words
    await gateway.ask("m2")
    result = await turnkeeper("restore", "b", "--overwrite")
    assert (result.code, "is running" in result.words) == (1, True)
    await gateway.stop()
    result = await turnkeeper("restore", "b")
    assert (result.code, "holds data" in result.words) == (1, True)
    (turnkeeper.folder / "cut").write_bytes((turnkeeper.folder / "b").read_bytes()[:-1])
    result = await turnkeeper("restore", "cut", "--overwrite")
    assert (result.code, "cut is cut short" in result.words) == (1, True)
    assert "is whole" in (await turnkeeper("restore", "b", "--check", "--overwrite")).words
    assert (await turnkeeper("why", "m2")).code == 0

    assert "Restored 1 message" in (await turnkeeper("restore", "b", "--overwrite")).words
    assert [(await turnkeeper("why", name)).code for name in ("m1", "m2")] == [0, 1]


async def test_what_is_in_the_way_is_named_and_left_alone(start, turnkeeper, shared_redis):
    assert "no gateway has run here" in (await turnkeeper("backup", "b")).words
    await (await start()).stop()
    await turnkeeper("backup", "b")
    os.mkfifo(turnkeeper.folder / "pipe")
    before = turnkeeper.files()
    nowhere = ("--store", f"redis://:hunter2@127.0.0.1:{free_port()}")
    for arguments, words in [
        (("backup", "b"), "b exists Choose another name, or add --overwrite"),
        (("backup", "turnkeeper.toml", "--overwrite"), "exists, and is not a backup"),
        (("backup", "pipe", "--overwrite"), "pipe is not a regular file"),
        (("backup", ".turnkeeper"), "is not a regular file"),
        (("backup", "missing/b"), "there is no folder missing"),
        (("backup", "-"), "cannot go to standard output"),
        (("backup", "c", *nowhere), "Redis cannot be reached"),
        (("backup", "c", "--store", shared_redis.url[:-1] + "9"), "no gateway has run here"),
        (("restore", "b", *nowhere), "Redis cannot be reached"),
        (("restore", "missing"), "cannot read missing: No such file"),
        (("restore", "pipe"), "pipe is not a regular file"),
        (("restore", ".turnkeeper/turnkeeper.db"), "is not a Turnkeeper backup"),
    ]:
        result = await turnkeeper(*arguments)
        assert (result.code, result.out) == (1, ""), arguments
        assert words in result.words
        assert "hunter2" not in result.words
    assert turnkeeper.files() == before
    assert (await turnkeeper("backup", "b", "--overwrite")).code == 0


@pytest.fixture
async def large_store(start):
    gateway = await start()
    await gateway.stop()
    async with gateway.store() as store:
        for batch in range(30):
            bodies = {f"m{batch}.{number}": os.urandom(10_000) for number in range(100)}
            items = [item(key, None, body=body) for key, body in bodies.items()]
            await store.accept("a", items, claim=False)


async def spawn(*arguments, **options):
    options = {"stderr": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.DEVNULL} | options
    return await asyncio.create_subprocess_exec(TURNKEEPER, *arguments, **options)


@pytest.mark.slow
async def test_a_full_disk_is_named_and_leaves_nothing_behind(large_store, turnkeeper):
    def only_a_megabyte():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    await turnkeeper("backup", "b")
    before = turnkeeper.files()
    for arguments, words in [
        (("backup", "b"), b"cannot write b: File too large"),
        (("restore", "b"), b"It needs room for the whole store in state_dir"),
    ]:
        process = await spawn(*arguments, "--overwrite", preexec_fn=only_a_megabyte)
        assert words in (await process.communicate())[1]
        assert (process.returncode, turnkeeper.files()) == (1, before)
    assert (await turnkeeper("restore", "b", "--check", "--json")).data["messages"] == 3000
    assert (await turnkeeper("backup", "c", "--json")).data["messages"] == 3000


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
async def test_an_interrupted_backup_leaves_nothing_behind(turnkeeper, own_redis, number):
    async def has_begun():
        return turnkeeper.files()

    own_redis.send_signal(signal.SIGSTOP)
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    process = await spawn("backup", "b", "--store", own_redis.url, preexec_fn=heeded)
    await eventually(has_begun)
    process.send_signal(number)
    _, said = await process.communicate()
    own_redis.kill()
    assert said == b"error: interrupted\nNo backup was written.\n"
    assert (process.returncode, turnkeeper.files()) == (1, [])


@pytest.mark.slow
async def test_progress_is_shown_on_a_terminal_only(large_store, turnkeeper):
    ours, theirs = pty.openpty()
    process = await spawn("backup", "b", stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := await asyncio.to_thread(terminal.read, 4096):
            shown += more
    assert await process.wait() == 0
    assert re.search(rb"Backing up.*100%", shown)
    assert (await turnkeeper("backup", "c")).err == ""
