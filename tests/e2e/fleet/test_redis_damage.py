"""A real Redis that is full, capped, flushed, tampered with, or denies a command."""

import asyncio
import random
from base64 import b64encode

import pytest

from tests.e2e.behaviours import NOTICES, held, reply
from tests.fakes.redis.server import RedisServer
from turnkeeper.ports.store import Item, StoreOptions
from turnkeeper.store import open_store


@pytest.mark.parametrize("command", ["lrange", "rpush"])
async def test_a_denied_command_stops_acknowledgements_and_loses_nothing(embed, own_redis, command):
    gateway = await embed(store=own_redis.url)
    own_redis.command("ACL", "SETUSER", "default", f"-{command}")
    await gateway.post("first")
    await gateway.health(lambda it: command.upper() in (it["store"]["cause"] or ""))
    assert {(await gateway.post(f"m{n}", chat=f"c{n}")).status for n in range(20)} == {503}

    own_redis.command("ACL", "SETUSER", "default", f"+{command}")
    await gateway.health(lambda it: it["status"] == "ok")
    assert await gateway.ask("first") == ("answered", ["re: hello"])
    await gateway.stop()


async def test_an_overwritten_session_costs_its_running_turn_alone_and_says_so(
    embed, own_redis, agent
):
    agent.behaviour = held
    gateway = await embed(store=own_redis.url)
    await gateway.post("running")
    await gateway.post("waiting")
    await agent.until(lambda: agent.running)
    own_redis.command("SET", "{turnkeeper}:session:api/c1", "foreign")
    agent.behaviour = reply
    assert (await gateway.post("next")).status == 202

    assert await gateway.ask("running") == ("failed", [NOTICES["unreadable"]])
    assert [await gateway.outcome(each) for each in ("waiting", "next")] == ["answered"] * 2
    assert (await gateway.health())["status"] == "ok"
    await gateway.stop()


@pytest.mark.parametrize("restarts", [False, True], ids=["past the lease", "at a start"])
async def test_a_full_redis_is_swept_and_the_gateway_goes_on(embed, own_redis, tmp_path, restarts):
    gateway = await embed(store=own_redis.url, recovery={"lease": 0.3})
    if restarts:
        await gateway.stop()
    room = own_redis.command("INFO", "memory")["used_memory"] + 2_000_000
    filler = open_store(own_redis.url, tmp_path, "turnkeeper", StoreOptions(retention=1.5))
    records = [Item(key=str(n), body=bytes(10_000), entry=b"") for n in range(500)]
    await filler.accept("", records, claim=False)
    await filler.close()
    own_redis.command("CONFIG", "SET", "maxmemory", room)
    if restarts:
        await gateway.start()

    await gateway.health(lambda it: "OOM" in (it["store"]["cause"] or ""))
    await gateway.health(lambda it: it["status"] == "ok")
    assert await gateway.ask("m1") == ("answered", ["re: hello"])
    await gateway.stop()


def flush(redis):
    redis.command("FLUSHALL")


def restart(redis):
    redis.kill()
    redis.start()


@pytest.mark.parametrize("lose", [flush, restart])
async def test_lost_writes_show_and_whoever_was_waiting_is_answered_or_told(
    embed, tmp_path, agent, replies, lose
):
    with RedisServer(tmp_path / "redis", "--appendonly", "no") as redis:
        gateway = await embed(store=redis.url)
        take, replies.behaviour = replies.behaviour, lambda call: call.hang()
        await gateway.post("sending", "sent", "c2")
        await replies.until(lambda: replies.running)
        agent.behaviour = held
        await gateway.post("running")
        await gateway.post("waiting", "next")
        await agent.until(lambda: agent.running)
        assert "turnkeeper_lost_writes_total 0.0" in (await gateway.request("GET", "/metrics")).data

        agent.behaviour, replies.behaviour = reply, take
        await asyncio.to_thread(lose, redis)
        report = await gateway.health(lambda it: it["status"] == "degraded")
        assert [problem["kind"] for problem in report["problems"]] == ["lost"]
        outcomes = [await gateway.outcome(each) for each in ("sending", "running", "waiting")]
        assert outcomes == ["answered", "failed", "answered"]
        assert replies.answers() == ["re: sent", "re: next"]
        assert replies.notices() == [NOTICES["unreadable"]]
        assert "turnkeeper_lost_writes_total 1.0" in (await gateway.request("GET", "/metrics")).data

        await gateway.restart()
        assert (await gateway.health())["problems"] == report["problems"]
        [seconds, _] = redis.command("TIME")
        redis.command("HSET", "{turnkeeper}:counters", "lost_at", (seconds - 901) * 10**6)
        await gateway.health(lambda it: it["status"] == "ok")
        await gateway.stop()


async def test_a_file_and_an_answer_past_the_cap_on_requests_arrive_whole(embed, tmp_path, agent):
    file = {"name": "a", "media_type": "x/y"}
    file["data"] = b64encode(random.Random(0).randbytes(3_000_000)).decode()
    agent.behaviour = lambda call: call.answer("é" * 600_000)
    with RedisServer(tmp_path / "redis", "--proto-max-bulk-len", "1mb") as redis:
        gateway = await embed(store=redis.url)
        assert await gateway.ask("m1", attachments=[file]) == ("answered", ["é" * 600_000])
        assert agent.requests[0]["attachments"] == [file]
        await gateway.stop()


async def test_a_file_past_the_cap_on_replies_arrives_whole(embed, tmp_path, agent):
    data = b64encode(random.Random(0).randbytes(2_700_000)).decode()
    file = {"name": "a", "media_type": "x/y", "data": data}
    with RedisServer(tmp_path / "redis") as redis:
        redis.command("CONFIG", "SET", "client-output-buffer-limit", "normal 2mb 0 0")
        gateway = await embed(store=redis.url)
        await gateway.post("m1", attachments=[file])
        report = await gateway.health(lambda it: agent.requests or it["status"] != "ok")
        assert report["causes"] == []
        assert agent.requests[0]["attachments"] == [file]
        await gateway.stop()
