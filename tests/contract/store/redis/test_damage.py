"""A real Redis that denies a command, holds a key of the wrong type, or is capped."""

import asyncio
import random
from contextlib import suppress

import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    closing,
    commit_for,
    item,
    mail,
    retried,
    start,
    take,
)
from tests.fakes.redis.acl import add_user, documented_rules
from tests.fakes.redis.server import RedisServer
from turnkeeper.ports.store import Fenced, StoreUnavailable, Update

PREFIX = "{turnkeeper}:"
NOT_NEEDED = {"ping", "info", "eval", "publish", "subscribe", "wait", "cluster|slots"}
NOT_NEEDED |= {"pubsub|numsub"}  # Without it, a takeover waits for the lease.
NEEDED = {rule[1:] for rule in documented_rules("turnkeeper") if rule[0] == "+"} - NOT_NEEDED


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no") as server:
        yield server


@pytest.fixture
def server(running):
    running.command("FLUSHALL")
    yield running
    running.command("CONFIG", "SET", "maxmemory", 0)


@pytest.fixture
async def store(connect, server):
    store = connect(server.url_for(add_user([server])))
    await store.join("a", LONG)
    return store


async def test_a_check_finds_any_command_that_is_denied(store, server):
    for command in sorted(NEEDED):
        server.command("ACL", "SETUSER", "turnkeeper", f"-{command}")
        with pytest.raises(StoreUnavailable, match="NOPERM") as raised:
            await store.check()
        assert "ACL line" in raised.value.fix
        server.command("ACL", "SETUSER", "turnkeeper", f"+{command}")
        await store.check()
    assert not server.command("EXISTS", PREFIX + "check")


@pytest.mark.parametrize("step", ["accept", "mark", "release", "retire"])
async def test_no_denied_command_loses_a_message_whatever_it_cuts_short(store, server, step):
    """The gateway is then killed, and the platform repeats what was not acknowledged."""
    for command in sorted(NEEDED):
        key, session = f"m-{command}", f"{command}/1"
        message = item(key, session, tags=("t",), label="queued")

        def reach(name, command=command):
            if name == step:
                server.command("ACL", "SETUSER", "turnkeeper", f"-{command}")

        is_acknowledged = False
        await store.join("doomed", LONG)
        with suppress(StoreUnavailable):
            reach("accept")
            claims = (await store.accept("doomed", [message], claim=True)).claims
            is_acknowledged = True
            if not claims:  # A claim that was cut short is picked up as one whose reply was lost.
                assert session in await store.owned("doomed")
                raise StoreUnavailable
            [claim] = claims
            reach("mark")
            marked = (Update(key=key, entries=(b"e",), relabel=True, label="in_flight"),)
            fields = {"record": b"open", "consumed": (key,), "updates": marked, "history": (b"h",)}
            await store.commit(commit_for(claim, **fields))
            if step == "release":
                reach("release")
                await store.commit(commit_for(claim, 1, release=True, due_at=0))
            reach("retire")
            await store.retire("doomed", clean=False)
        server.command("ACL", "SETUSER", "turnkeeper", f"+{command}")
        await store.retire("doomed", clean=False)
        if not is_acknowledged:
            await store.accept("a", [message], claim=False)
        [claim] = (await store.claim("a", {command: 9})).claims
        assert [claim.record, *(each.key for each in claim.inbox)] in ([b"open"], [None, key])


@pytest.mark.parametrize("key", ["label:queued", "closed", "due:chat", "owned:a", "state:s"])
async def test_a_shared_key_of_the_wrong_type_is_named_until_it_is_deleted(store, server, key):
    async def use():
        await store.get_state("s", "k")
        await store.accept("a", [item("m1", label="queued")], claim=False)
        return await take(store)

    server.command("SET", PREFIX + key, "foreign")
    for call in (use, store.check):
        with pytest.raises(StoreUnavailable, match=f"{key} .WRONGTYPE"):
            await call()
    server.command("DEL", PREFIX + key)
    await store.check()
    assert [each.key for each in (await use()).inbox] == ["m1"]


@pytest.mark.parametrize(
    "key", ["history:chat/1", "inbox:chat/1", "timeline:m2", "message:m2", "tag:t", "files:m2"]
)
async def test_a_conversations_key_of_the_wrong_type_stops_no_message(store, server, key):
    claim = await start(store)
    await store.put_file("m2", "d", b"x")
    waiting = [item(name, tags=("t",), label="queued") for name in ("m2", "m3")]
    await store.accept("a", waiting, claim=True)
    await store.commit(commit_for(claim, consumed=("m1",)))
    server.command("SET", PREFIX + key, "foreign")

    assert await store.history("chat/1", 9) == []
    assert await store.get_file("m2", "d") in (b"x", None)
    commit = commit_for(claim, 1, history=(b"h",), updates=(Update(key="m2", entries=(b"e",)),))
    accept = store.accept("a", [item("m4", tags=("t",))], claim=True)
    await asyncio.gather(accept, store.commit(commit), start(store, "other", "chat/2"))
    await store.hand_back("chat/1", claim.token)
    assert (await take(store)).inbox == (mail(2, "m2"), mail(3, "m3"), mail(4, "m4"))


@pytest.mark.parametrize("damage", [("SET", "foreign"), ("DEL",)], ids=["overwritten", "evicted"])
@pytest.mark.parametrize("is_owned", [True, False])
async def test_a_lost_session_keeps_its_mail_and_names_who_was_in_it(
    store, server, damage, is_owned
):
    claim = await start(store, label="queued")
    await start(store, "other", "chat/2", label="queued")
    await store.accept("a", [item("m2", label="queued")], claim=True)
    marked = (Update(key="m1", relabel=True, label="in_flight"),)
    await store.commit(commit_for(claim, record=b"r", consumed=("m1",), updates=marked))
    if not is_owned:
        await store.hand_back("chat/1", claim.token)
    server.command(damage[0], PREFIX + "session:chat/1", *damage[1:])

    if is_owned:
        with pytest.raises(Fenced):
            await store.commit(commit_for(claim, 1))
    again = await take(store)
    assert (again.record, again.held, again.inbox) == (b"", ("m1",), (mail(2, "m2"),))


async def test_a_full_redis_is_swept_with_no_lease(connect, server):
    store = connect(server.url, retention=0)
    await store.accept("", [item("m1", None)], claim=False)
    server.command("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="OOM") as raised:
        await store.check()
    assert ("maxmemory" in raised.value.fix, server.command("KEYS", "*m1")) == (True, [])


async def test_a_file_that_alone_would_fill_redis_finds_no_room_and_is_no_outage(store, server):
    used = server.command("INFO", "memory")["used_memory"]
    server.command("CONFIG", "SET", "maxmemory", used + 4_000_000)
    assert not await store.put_file("m1", "d", bytes(10_000_000))
    assert (await start(store)).seen == 1


async def test_nothing_is_too_large_for_a_redis_that_caps_requests(connect, tmp_path):
    caps = ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "1mb"]
    data = random.Random(0).randbytes(2_700_000)
    with RedisServer(tmp_path, *caps) as server:
        store = connect(server.url_for(add_user([server])))
        await store.join("a", LONG)
        assert await store.put_file("m1", "d", data)
        await store.put_state("s", "", "é" * 600_000, LONG)
        claim = await start(store)
        batch = [start(store, f"n{n}", f"chat/n{n}", body=data[:200_000]) for n in range(9)]
        updates = (closing("m1", keep_files=LONG),)
        await asyncio.gather(store.commit(commit_for(claim, record=data, updates=updates)), *batch)
        assert server.command("KEYS", "*pieces*") == []

        server.stop()
        server.start()
        add_user([server])
        assert await retried(store.get_file, "m1", "d") == data
        # In one field, where earlier releases look for it.
        assert server.command("HGET", PREFIX + "files:m1", "d") == data
        assert await store.get_state("s", "") == "é" * 600_000
        await store.hand_back("chat/1", claim.token)
        assert (await store.claim("a", ROOM)).claims[0].record == data
