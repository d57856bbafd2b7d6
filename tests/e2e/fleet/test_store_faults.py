"""A real Redis that goes wrong, and records that cannot be read."""

import asyncio
import json
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.e2e.behaviours import NOTICES, held, held_at_first, reply
from tests.e2e.harness import eventually
from tests.fakes.proxy import Proxy
from tests.fakes.redis.server import RedisServer, free_port
from turnkeeper.ports.store import Commit, Item


@pytest.mark.parametrize(
    ("arguments", "level", "named"),
    [
        (["--appendonly", "no"], "at_risk", "appendonly"),
        (["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "at_risk", "allkeys-lru"),
        (["--rename-command", "CONFIG", "", "--rename-command", "INFO", ""], "unknown", ""),
    ],
    ids=["no append-only file", "eviction", "hidden"],
)
async def test_start_up_and_health_say_what_redis_can_lose(
    embed, tmp_path, caplog, arguments, level, named
):
    async def warnings():
        return [it for it in caplog.records if "store durability" in it.message]

    with RedisServer(tmp_path / "redis", *arguments) as redis:
        gateway = await embed(store=redis.url)
        first, *_ = await eventually(warnings)
        store = (await gateway.health())["store"]
        await gateway.stop()

    assert (store["durability"], first.levelname) == (level, "WARNING")
    assert any(named in finding for finding in store["findings"])
    assert any(finding in first.message for finding in store["findings"])


OUTAGES = {
    "down": (RedisServer.kill, RedisServer.start),
    "full": (
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", 1),
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", 0),
    ),
    "read-only": (
        lambda redis: redis.command("REPLICAOF", "127.0.0.1", free_port()),
        lambda redis: redis.command("REPLICAOF", "NO", "ONE"),
    ),
}


@pytest.mark.parametrize("outage", OUTAGES)
async def test_an_outage_acknowledges_nothing_and_costs_a_lone_replica_nothing(
    embed, own_redis, agent, replies, telegram, outage
):
    begin, end = OUTAGES[outage]
    agent.behaviour = held
    gateway = await embed(store=own_redis.url, recovery={"lease": 0.3})
    await gateway.post("running")
    await agent.until(lambda: agent.running)

    await asyncio.to_thread(begin, own_redis)
    await gateway.until_status("/readyz", 503)
    agent.behaviour = reply
    agent.release()
    question = telegram.user_says(7, "meanwhile")
    refused = await gateway.post("pushed", chat="c2")
    assert (refused.status, "Retry-After" in refused.headers) == (503, True)
    report = await gateway.health(lambda it: it["adapters"]["telegram"]["status"] == "down")
    assert (report["status"], report["store"]["status"]) == ("down", "down")
    assert (await gateway.status_of("/health"), await gateway.status_of("/livez")) == (503, 200)
    assert telegram.unconfirmed
    assert not replies.requests

    await asyncio.to_thread(end, own_redis)
    await gateway.until_status("/readyz", 200)
    assert (await gateway.post("pushed", chat="c2")).status == 202
    for message in ("running", "pushed", question.id):
        assert await gateway.outcome(message) == "answered"
    assert [turn["mode"] for turn in agent.requests] == ["new"] * 3
    assert not replies.notices()


async def test_a_kill_between_receiving_and_storing_leaves_the_message_with_the_platform(
    run, telegram
):
    gateway = await run()
    await telegram.until(lambda: telegram.open_poll)
    with closing(
        sqlite3.connect(gateway.folder / ".turnkeeper/turnkeeper.db", timeout=60)
    ) as rival:
        rival.execute("BEGIN IMMEDIATE")
        question = telegram.user_says(7, "hello")
        assert (await gateway.post("pushed")).status == 503
        await gateway.kill()
    assert telegram.unconfirmed

    await gateway.start()
    assert await gateway.outcome(question.id) == "answered"
    assert (await gateway.post("pushed")).status == 202


async def test_a_step_of_the_hosts_clock_moves_no_deadline_and_no_stored_time(
    embed, own_redis, agent, monkeypatch
):
    agent.behaviour = held_at_first
    gateway = await embed(store=own_redis.url)
    await gateway.post("m1")
    await agent.until(lambda: agent.running)

    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 30 * 86400)
    await gateway.restart()

    assert await gateway.outcome("m1") == "answered"
    assert max(entry.at for entry in await gateway.timeline("m1")) < true_time() + 3600


async def test_a_host_that_sleeps_past_its_lease_reconnects_and_keeps_its_turn(
    run, own_redis, agent, replies
):
    agent.behaviour = held
    async with Proxy(own_redis.port) as proxy:
        gateway = await run(store=f"redis://127.0.0.1:{proxy.port}", recovery={"lease": 0.5})
        await gateway.post("m1")
        await agent.until(lambda: agent.running)

        async def lease_has_run_out():
            _, ends = own_redis.command("ZRANGE", "{turnkeeper}:replicas", 0, 0, "WITHSCORES")
            return own_redis.command("TIME")[0] * 1e6 > float(ends)

        gateway.send_signal(signal.SIGSTOP)
        proxy.forget_connections()
        await eventually(lease_has_run_out)
        agent.release()
        gateway.send_signal(signal.SIGCONT)

        await replies.until(replies.answers)
        assert (len(agent.requests), replies.notices()) == (1, [])


async def test_dropped_scripts_are_loaded_again(embed, own_redis):
    gateway = await embed(store=own_redis.url)
    await gateway.ask("m1")
    own_redis.command("SCRIPT", "FLUSH")
    assert await gateway.ask("m2") == ("answered", ["re: hello"])


async def test_a_gateway_that_starts_before_redis_waits_for_it(embed, own_redis):
    own_redis.kill()
    gateway = await embed(store=own_redis.url)
    assert (await gateway.status_of("/livez"), await gateway.status_of("/readyz")) == (200, 503)

    await asyncio.to_thread(own_redis.start)
    await gateway.until_status("/readyz", 200)
    assert await gateway.ask("m1") == ("answered", ["re: hello"])


async def test_a_lost_reply_to_an_accept_leaves_no_session_owned_but_idle(embed, own_redis, agent):
    async with Proxy(own_redis.port) as proxy:
        gateway = await embed(store=f"redis://127.0.0.1:{proxy.port}")
        await gateway.ask("warm-up", chat="elsewhere")
        lost = proxy.lose_next_reply(b"unlucky")
        await gateway.post("unlucky")
        assert lost.is_set()

        assert await gateway.outcome("unlucky") == "answered"
        assert (await gateway.post("unlucky")).data == {"status": "duplicate"}
        assert len(agent.requests) == 2
        await gateway.stop()


async def test_a_lost_reply_to_a_commit_is_repeated_to_no_effect(embed, own_redis, agent, replies):
    agent.behaviour = held
    async with Proxy(own_redis.port) as proxy:
        gateway = await embed(store=f"redis://127.0.0.1:{proxy.port}")
        await gateway.post("unlucky")
        await agent.until(lambda: agent.running)
        lost = proxy.lose_next_reply(b"unlucky")
        agent.release()
        await lost.wait()

        await gateway.outcome("unlucky")
        events = [entry.event for entry in await gateway.timeline("unlucky")]
        assert events == ["received", "dispatched", "completed", "sent", "closed"]
        assert (len(agent.requests), len(replies.requests)) == (1, 1)
        await gateway.stop()


async def rewrite_record(gateway, session, change):
    """Change a stored record as a bad disk, or a later release, would."""
    async with gateway.store() as store:
        await store.join("vandal", 60)
        [claim] = (await store.claim("vandal", {"api": 1})).claims
        assert claim.session == session
        commit = Commit(
            session=session,
            token=claim.token,
            revision=claim.revision,
            seen=claim.seen,
            record=change(claim.record),
            held=claim.held,
        )
        await store.commit(commit)
        await store.retire("vandal", clean=True)
        return commit.record


async def test_a_corrupt_record_is_set_aside_its_user_is_told_and_the_rest_run(
    either_store, embed, agent, replies
):
    agent.behaviour = held
    gateway = await embed()
    await gateway.post("lost", chat="damaged")
    await gateway.post("behind it", "next", "damaged")
    await gateway.post("unharmed", chat="other")
    await agent.until(lambda: len(agent.running) == 2)
    await gateway.stop()
    garbage = await rewrite_record(gateway, "api/damaged", lambda record: record[:40] + b"\xff")

    agent.behaviour = reply
    await gateway.start()

    assert await gateway.ask("lost", chat="damaged") == ("failed", [NOTICES["unreadable"]])
    assert await gateway.outcome("behind it") == "answered"
    assert await gateway.outcome("unharmed") == "answered"
    assert replies.of_kind("notice", "damaged")[0]["reply_to"] == "lost"
    async with gateway.store() as store:
        assert list((await store.set_aside_records()).values()) == [garbage]


async def test_a_corrupt_message_fails_alone(either_store, embed):
    gateway = await embed()
    async with gateway.store() as store:
        item = Item(key="api//c1/bad", body=b"{", entry=b"", session="api/c1", inbox_limit=9)
        await store.accept("", [item], claim=False)

    assert await gateway.ask("good") == ("answered", ["re: hello"])
    assert await gateway.ask("bad") == ("failed", [NOTICES["unreadable"]])


async def test_a_record_of_a_newer_format_is_left_untouched(either_store, embed, agent, caplog):
    agent.behaviour = held_at_first
    gateway = await embed()
    await gateway.post("m1")
    await agent.until(lambda: agent.running)
    await gateway.stop()

    async def has_left_it():
        return "left for a newer release" in caplog.text

    def upgrade(record):
        return json.dumps({**json.loads(record), "format": 999}).encode()

    written = await rewrite_record(gateway, "api/c1", upgrade)
    await gateway.start()
    await eventually(has_left_it)
    await gateway.stop()

    async with gateway.store() as store:
        await store.join("newer", 60)
        item = Item(key="k", body=b"", entry=b"", session="api/c1", inbox_limit=9)
        [claim] = (await store.accept("newer", [item], claim=True)).claims
    assert claim.record == written
    assert len(agent.requests) == 1
