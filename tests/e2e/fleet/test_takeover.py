"""Takeover ahead of the lease, which here lasts longer than any test."""

import asyncio

import pytest

from tests.e2e.behaviours import held, held_at_first
from tests.e2e.cli.conftest import turnkeeper  # noqa: F401
from tests.e2e.harness import STALL, eventually
from tests.fakes.proxy import Proxy
from tests.fakes.redis.acl import add_user


@pytest.fixture
def settings(settings, own_redis):
    return {**settings, "store": own_redis.url, "recovery": {"lease": "1h", "announce": False}}


async def watching(redis, count):
    """Until each has subscribed, and several looks have been made since."""

    def looks():
        return redis.command("INFO", "commandstats")["cmdstat_pubsub|numsub"]["calls"]

    async def have_subscribed():
        return len(redis.command("PUBSUB CHANNELS", "*:alive:*")) >= count

    async def have_looked():
        return looks() >= before + 15 * count

    await eventually(have_subscribed)
    before = looks()
    await eventually(have_looked)


async def test_a_killed_replicas_turn_goes_on_without_waiting_for_its_lease(run, agent, own_redis):
    agent.behaviour = held_at_first
    doomed, heir = await run("doomed"), await run("heir")
    await doomed.post("m1")
    await agent.until(lambda: agent.running)
    await watching(own_redis, 2)
    await doomed.kill()

    assert await heir.outcome("m1") == "answered"
    assert [each["attempt"] for each in agent.requests] == [1, 2]
    await heir.logged("a peer is gone")


async def test_a_restart_of_redis_cuts_no_turn(embed, agent, own_redis):
    agent.behaviour = held
    gateways = [await embed(name) for name in ("one", "two")]
    for number, gateway in enumerate(gateways):
        await gateway.post(f"m{number}", chat=f"c{number}")
    await watching(own_redis, 2)
    own_redis.kill()
    await asyncio.to_thread(own_redis.start)
    await watching(own_redis, 2)

    agent.release()
    assert [await gateways[0].outcome(name) for name in ("m0", "m1")] == ["answered"] * 2
    assert [each["attempt"] for each in agent.requests] == [1, 1]


async def test_a_replica_that_was_only_cut_off_costs_its_turn_no_attempt(run, agent, own_redis):
    agent.behaviour = held_at_first
    last_attempt = {"max_attempts": 1}
    async with Proxy(own_redis.port) as link:
        away = await run("away", store=f"redis://127.0.0.1:{link.port}", recovery=last_attempt)
        heir = await run("heir", recovery=last_attempt)
        await away.post("m1")
        await agent.until(lambda: agent.running)
        await watching(own_redis, 2)
        link.cut()
        await heir.logged("interrupted")
        link.restore()

        assert await heir.outcome("m1") == "answered"
        [line] = await away.logged("taken over while alive")
        assert (line["cause"], line["turns"]) == ("connection lost", 1)
        await away.kill()


@pytest.mark.slow
async def test_with_the_releases_acl_the_lease_does_it_and_doctor_says_so(
    run,
    agent,
    own_redis,
    turnkeeper,  # noqa: F811
):
    store = own_redis.url_for(add_user([own_redis]))
    own_redis.command(
        "ACL", "SETUSER", "turnkeeper", "-pubsub", "resetchannels", "&{turnkeeper}:wake"
    )
    agent.behaviour = held_at_first
    short = {"store": store, "recovery": {"lease": STALL + 1}}
    doomed, heir = await run("doomed", **short), await run(**short)
    await doomed.post("m1")
    await agent.until(lambda: agent.running)
    await doomed.kill()

    result = await turnkeeper("doctor")
    assert (result.code, "! fast takeover Redis does not let" in result.words) == (0, True)
    assert await heir.outcome("m1") == "answered"
    await heir.logged("no fast takeover")
