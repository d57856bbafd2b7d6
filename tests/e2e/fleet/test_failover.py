"""The real process, while its Redis fails over or loses writes."""

import asyncio
from itertools import count

import pytest

from tests.e2e.behaviours import held_at_first, reply
from tests.e2e.harness import PATIENCE, eventually
from tests.fakes.redis.sentinel import SERVICE, RedisSentinel
from tests.fakes.redis.server import RedisServer

CHATS = [f"c{n}" for n in range(8)]


@pytest.fixture
def sentinel(tmp_path):
    # One sentinel has no election to lose, which could take many seconds.
    with RedisSentinel(tmp_path / "redis", sentinels=1, down_after=PATIENCE) as redis:
        yield redis


def fail_over(redis):
    """The sentinel is impatient only for now, so that a stall starts no failover of its own."""

    def down_after(seconds):
        setting = ("down-after-milliseconds", seconds * 1000)
        redis.sentinels[0].command("SENTINEL", "SET", SERVICE, *setting)

    down_after(2)
    redis.fail_over()
    down_after(PATIENCE)


async def test_no_acknowledged_message_is_lost_when_the_primary_dies(sentinel, run, agent, replies):
    agent.behaviour = reply
    gateway = await run(store=sentinel.url, wait_replicas=1)
    acknowledged = {chat: [] for chat in CHATS}
    done = asyncio.Event()

    async def write(chat):
        for n in count():
            # Like a platform, it repeats a message until that is acknowledged.
            while not (await gateway.post(f"{chat}-{n}", f"{chat}-{n}", chat)).ok:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            acknowledged[chat].append(f"re: {chat}-{n}")
            if done.is_set():
                return

    async def more_are_acknowledged(unless=lambda: False):
        goal = sum(map(len, acknowledged.values())) + 5 * len(CHATS)

        async def probe():
            return sum(map(len, acknowledged.values())) >= goal or unless()

        await eventually(probe, "more messages to be acknowledged")

    async with asyncio.TaskGroup() as load:
        for chat in CHATS:
            load.create_task(write(chat))
        await more_are_acknowledged()
        # On loopback a replica never lags by itself, and there would be nothing to lose.
        doomed = sentinel.primary
        doomed.cut_off_replicas()
        await more_are_acknowledged(unless=lambda: doomed.command("INFO")["blocked_clients"])
        await asyncio.to_thread(fail_over, sentinel)
        await more_are_acknowledged()
        done.set()

    await gateway.idle()
    assert {chat: replies.answers(chat) for chat in CHATS} == acknowledged
    assert "lease lost" not in gateway.output
    assert "lost writes" not in gateway.output


async def test_a_session_recovers_when_redis_loses_its_latest_writes(tmp_path, run, agent, replies):
    agent.behaviour = held_at_first
    with RedisServer(tmp_path / "redis", "--appendonly", "no") as redis:
        gateway = await run(store=redis.url, recovery={"lease": "1h"})
        await gateway.post("m1", "kept")
        await agent.until(lambda: agent.running)
        agent.behaviour = reply
        redis.command("SAVE")
        await gateway.post("m2", "lost")
        redis.kill()
        redis.start()

        async def is_accepted():
            return (await gateway.post("m3", "later")).ok

        await eventually(is_accepted, "Redis to be found again")
        assert [await gateway.outcome(each) for each in ("m2", "m3")] == ["answered"] * 2
        first, *rest = replies.answers()
        assert (first, sorted(rest)) == ("re: kept", ["re: later", "re: lost"])
