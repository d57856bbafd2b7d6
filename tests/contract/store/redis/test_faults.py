"""A real Redis that fails, each test with a server of its own."""

import asyncio
import traceback
from contextlib import aclosing

import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    closing,
    commit_for,
    item,
    mail,
    start,
    take,
    until,
)
from tests.fakes.proxy import Proxy
from tests.fakes.redis.server import RedisServer, free_port
from turnkeeper.ports.store import Acceptance, Committed, StoreUnavailable, Update
from turnkeeper.store import limits
from turnkeeper.store.redis import RedisStore, connection


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--appendfsync", "always") as server:
        yield server
        server.kill()


@pytest.fixture
async def proxy(server):
    async with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def backend(proxy):
    return lambda *args: RedisStore.from_url(f"redis://127.0.0.1:{proxy.port}", *args)


async def until_refused(store, cause):
    async def is_refused():
        try:
            await store.renew("a", LONG)
        except StoreUnavailable as error:
            return cause in str(error)

    await until(is_refused)


async def test_scripts_are_loaded_again_after_a_flush(store, server):
    claim = await start(store)
    server.command("SCRIPT", "FLUSH")
    assert await store.commit(commit_for(claim)) == Committed(released=False)


async def test_a_full_redis_refuses_a_batch_before_it_writes_anything(new_store, server):
    store = await new_store(retention=0)
    # Accepting this key again begins by deleting its expired record, which a full Redis allows.
    await store.accept("a", [item("m1", None)], claim=True)
    changes = server.command("INFO", "persistence")["rdb_changes_since_last_save"]
    server.command("CONFIG", "SET", "maxmemory", 1)
    for call in (start(store), store.put_file("m1", "d", b"x"), store.renew("a", LONG)):
        with pytest.raises(StoreUnavailable, match="OOM"):
            await call
    assert server.command("INFO", "persistence")["rdb_changes_since_last_save"] == changes
    server.command("CONFIG", "SET", "maxmemory", 0)
    assert (await start(store)).inbox == (mail(1, "m1"),)


async def test_a_full_redis_is_still_swept(new_store, server):
    store = await new_store(retention=0)
    await store.accept("a", [item("m1", None)], claim=True)
    server.command("CONFIG", "SET", "maxmemory", 1)
    await store.claim("a", ROOM)
    assert server.command("KEYS", "*m1") == []


async def test_a_read_only_redis_serves_reads_and_takes_writes_once_promoted(store, server):
    claim = await start(store)
    server.command("REPLICAOF", "127.0.0.1", server.port)
    with pytest.raises(StoreUnavailable, match="READONLY"):
        await store.commit(commit_for(claim))
    assert (await store.message("m1")).body == b"m1"
    server.command("REPLICAOF", "NO", "ONE")
    assert await store.commit(commit_for(claim)) == Committed(released=False)


async def test_a_redis_that_cannot_save_is_named(store, server, tmp_path):
    (tmp_path / "dump.rdb").mkdir()
    server.command("CONFIG", "SET", "save", "3600 1")
    server.command("BGSAVE")
    await until_refused(store, "MISCONF")
    server.command("CONFIG", "SET", "save", "")
    await start(store)


async def test_a_busy_redis_is_named(store, server):
    server.command("CONFIG", "SET", "lua-time-limit", 1)
    _, hog = await asyncio.open_connection("127.0.0.1", server.port)
    hog.write(b'EVAL "while true do end" 0\r\n')
    await until_refused(store, "BUSY")
    server.command("SCRIPT", "KILL")
    hog.close()


async def test_a_redis_that_is_loading_is_named(store, server, tmp_path):
    server.command("EVAL", "for i = 1, 20000 do redis.call('SET', i, i) end", 0)
    server.command("SAVE")
    server.kill()
    # The second setting needs Redis 7.
    slowly = ["--key-load-delay", 5000, "--loading-process-events-interval-bytes", 1024]
    slow = RedisServer(tmp_path, "--appendonly", "no", *slowly)
    slow.port = server.port
    slow.start(wait=False)
    try:
        await until_refused(store, "LOADING")
    finally:
        slow.kill()


async def test_a_redis_that_does_not_answer_times_out(store, server, monkeypatch):
    server.command("CLIENT", "PAUSE", LONG * 1000, "WRITE")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "DEADLINE", 0.2)
        with pytest.raises(StoreUnavailable, match=r"(?i)timed out"):
            await start(store)
    server.command("CLIENT", "UNPAUSE")
    assert (await start(store, "m2", "chat/2")).session == "chat/2"


async def test_everything_is_there_after_redis_is_killed(store, server):
    claim = await start(store)
    commit = commit_for(claim, record=b"r", history=(b"h",))
    await store.commit(commit)
    server.kill()
    with pytest.raises(StoreUnavailable, match="cannot be reached"):
        await store.renew("a", LONG)
    server.start()
    await store.renew("a", LONG)
    assert await store.commit(commit) == Committed(released=False)
    assert await store.history("chat/1", 5) == [b"h"]
    await store.hand_back("chat/1", claim.token)
    again = await take(store)
    assert (again.record, again.revision, again.inbox) == (b"r", 1, claim.inbox)


async def test_an_accept_whose_reply_was_lost_leaves_a_session_that_can_be_found(store, proxy):
    await store.accept("a", [], claim=False)  # Loads the script.
    lost = proxy.lose_next_reply(b"chat/1")
    with pytest.raises(StoreUnavailable):
        await start(store)
    assert lost.is_set()
    assert (await store.accept("a", [item("m1")], claim=True)).results == (Acceptance.DUPLICATE,)
    assert (await store.claim("a", ROOM)).owned == 1
    await store.hand_back("chat/1", (await store.owned("a"))["chat/1"])
    assert (await take(store)).inbox == (mail(1, "m1"),)


@pytest.mark.parametrize("release", [True, False])
async def test_a_commit_whose_reply_was_lost_is_written_once(store, proxy, release):
    updates = (Update(key="m1", entries=(b"sent",)), closing("m1"))
    commit = commit_for(await start(store), updates=updates, release=release)
    proxy.lose_next_reply(b"chat/1")
    with pytest.raises(StoreUnavailable):
        await store.commit(commit)
    assert (await store.message("m1")).entries == (b"received", b"sent")
    assert await store.commit(commit) == Committed(released=release)
    assert (await store.message("m1")).entries == (b"received", b"sent")


@pytest.mark.parametrize("how", ["closed", "forgotten"])
async def test_a_connection_that_went_stale_while_idle_costs_no_call(
    new_store, proxy, monkeypatch, how
):
    monkeypatch.setattr(connection, "IDLE_BEFORE_PING", 0.001)
    store = await new_store()
    if how == "closed":
        proxy.cut()
        proxy.restore()
    else:
        proxy.forget_connections()
    await asyncio.sleep(0.005)  # To be idle.
    assert (await start(store)).seen == 1


async def test_a_connection_that_was_closed_a_moment_after_its_use_costs_no_call(store, proxy):
    await store.renew("a", LONG)
    pool = (await store._primary.client()).connection_pool
    just_used = await pool.get_connection()
    await pool.release(just_used)
    proxy.cut()
    proxy.restore()

    async def has_heard():
        return just_used._reader.at_eof() or just_used._reader.exception()

    await until(has_heard)
    assert (await start(store)).seen == 1


async def test_wakeups_survive_a_lost_connection(store, proxy):
    async with aclosing(store.wakeups()) as wakeups:
        await anext(wakeups)
        proxy.cut()
        proxy.restore()
        await anext(wakeups)
        await store.accept("a", [item("m1")], claim=False)
        await anext(wakeups)


async def test_a_wrong_password_is_named_and_not_shown(connect, server):
    server.command("ACL", "SETUSER", "gateway", "on", ">right", "~*", "+@all")
    wrong = "hunter2"
    store = connect(server.url_for(f"gateway:{wrong}"))
    with pytest.raises(StoreUnavailable, match="user name or password") as raised:
        await start(store)
    assert wrong not in "".join(traceback.format_exception(raised.value))
    server.command("ACL", "SETUSER", "gateway", f">{wrong}")
    await store.join("a", LONG)


async def test_a_user_limited_to_the_namespace_and_no_channel_can_work(connect, server):
    rules = ("on", ">pw", "~{turnkeeper}:*", "resetchannels", "+@all")
    server.command("ACL", "SETUSER", "gateway", *rules)
    store = connect(server.url_for("gateway:pw"))
    await store.join("a", LONG)
    await store.accept("a", [item("m1")], claim=False)
    assert (await take(store)).seen == 1
    server.command("ACL", "SETUSER", "gateway", "resetkeys")
    with pytest.raises(StoreUnavailable, match="NOPERM"):
        await start(store, "m2")


async def test_opening_needs_no_server(connect):
    store = connect(f"redis://127.0.0.1:{free_port()}")
    await store.open()
    with pytest.raises(StoreUnavailable, match="cannot be reached"):
        await store.durability()
