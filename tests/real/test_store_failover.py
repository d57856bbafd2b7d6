"""The store follows a real primary that dies, hangs or is deposed."""

import asyncio
import signal
from contextlib import aclosing

import pytest

from tests.contract.store.conftest import connect  # noqa: F401
from tests.contract.store.support import LONG, commit_for, item, retried, start, until
from tests.fakes.redis.cluster import RedisCluster
from tests.fakes.redis.sentinel import SERVICE, RedisSentinel
from tests.fakes.redis.server import wait_until
from tests.real.programs.conda import valkey_program
from turnkeeper.ports.store import Committed, Fenced

# ruff: noqa: F811


@pytest.fixture(params=["redis", "valkey"])
def program(request):
    return valkey_program() if request.param == "valkey" else "redis-server"


async def carries_on(store, fail_over, primary):
    await store.join("a", LONG)
    claim = await start(store)
    hints = asyncio.Event()

    async def listen():
        async with aclosing(store.wakeups()) as wakeups:
            async for _ in wakeups:
                hints.set()

    async def is_subscribed():
        return primary().command("PUBSUB", "CHANNELS", "{turnkeeper}:*")

    listening = asyncio.create_task(listen())
    try:
        await until(is_subscribed)
        await asyncio.to_thread(fail_over)
        await until(is_subscribed)
        assert await retried(store.commit, commit_for(claim)) == Committed(released=False)
        assert primary().command("HGET", "{turnkeeper}:session:chat/1", "revision") == b"1"
        hints.clear()
        await store.accept("a", [item("m2", "chat/2")], claim=False)
        await asyncio.wait_for(hints.wait(), 20)
        primary().command("CONFIG", "SET", "appendfsync", "no")
        assert "appendfsync is no" in (await store.durability()).findings[0]
    finally:
        listening.cancel()
        await asyncio.wait([listening])


async def test_a_sentinel_primary_dies(connect, tmp_path, program):
    with RedisSentinel(tmp_path, program=program) as redis:
        store = connect(redis.url, wait_replicas=1)
        await carries_on(store, redis.fail_over, lambda: redis.primary)


async def test_a_cluster_primary_dies(connect, tmp_path, program):
    with RedisCluster(tmp_path, program=program) as redis:
        store = connect(redis.url, wait_replicas=1)
        await carries_on(
            store, lambda: redis.fail_over("turnkeeper"), lambda: redis.primary_of("turnkeeper")
        )


@pytest.mark.parametrize("how", ["hangs", "is deposed"])
async def test_a_sentinel_primary_is_replaced_with_its_connections_open(connect, tmp_path, how):
    with RedisSentinel(tmp_path) as redis:

        def are_level():
            key = "{turnkeeper}:session:chat/1"
            return all(replica.command("EXISTS", key) for replica in redis.replicas)

        def fail_over():
            wait_until(are_level, "both replicas")  # A forced failover may promote either.
            if how == "hangs":
                redis.primary.send_signal(signal.SIGSTOP)
            else:
                redis.sentinels[0].command("SENTINEL", "FAILOVER", SERVICE)
            redis.wait_for_new_primary()

        await carries_on(connect(redis.url, wait_replicas=1), fail_over, lambda: redis.primary)


async def test_without_wait_replicas_a_failover_loses_writes_and_fences_the_owner(
    connect, tmp_path
):
    with RedisSentinel(tmp_path) as redis:
        store = connect(redis.url)
        await store.join("a", LONG)
        claim = await start(store)
        await connect(redis.url, wait_replicas=2).put_state("s", "replicated", "so far")
        redis.primary.cut_off_replicas()
        await store.accept("a", [item("m2")], claim=True)
        await asyncio.to_thread(redis.fail_over)
        with pytest.raises(Fenced):
            await retried(store.commit, commit_for(claim, seen=2))
        assert await store.message("m2") is None
        assert await store.owned("a") == {}
