"""Several replicas on one namespace of a real Redis."""

import asyncio
import re
import secrets
import signal

import pytest

from tests.e2e.behaviours import NOTICES, held, held_at_first, python, reply
from tests.e2e.harness import STALL
from tests.fakes.proxy import Proxy
from turnkeeper import Alive, Ask

# It is renewed each second, so only a stall longer than `STALL` ends it unasked.
SHORT_LEASE = {"lease": STALL + 1}


@pytest.fixture
def settings(settings, shared_redis):
    return {**settings, "store": shared_redis.url, "namespace": secrets.token_hex(6)}


async def acquainted(*gateways):
    for gateway in gateways:
        await gateway.health(lambda report: report["peers"] == len(gateways) - 1)


@pytest.mark.slow
async def test_a_turn_that_outlives_many_leases_is_taken_by_nobody(embed):
    attempts = []

    async def slow(request):
        attempts.append(request.attempt)
        for _ in range(3 * SHORT_LEASE["lease"]):
            await asyncio.sleep(1)
            yield Alive()
        yield "done"

    one, two = [await embed(n, agents=python(slow), recovery=SHORT_LEASE) for n in ("one", "two")]
    await one.post("m1")

    assert await two.ask("m1") == ("answered", ["done"])
    assert attempts == [1]


async def test_stop_approvals_and_wait_reach_a_turn_from_another_replica(embed, replies):
    async def asks(request):
        approved = yield Ask("a", "delete it?")
        yield f"approved: {approved}"

    one, two = [await embed(name, agents=python(asks)) for name in ("one", "two")]
    await one.post("m1")
    [question] = await replies.until(replies.notices)
    waiting = asyncio.create_task(two.ask("m1"))
    # Without its code, the answer's time would be compared across two replicas' clocks.
    await two.post("m2", re.search(r"/approve \w+", question)[0])
    assert (await waiting)[1][-1] == "approved: True"

    await one.post("m3", chat="c2")
    await replies.until(lambda: replies.notices("c2"))
    assert await two.ask("m4", "/stop", "c2") == ("handled", [NOTICES["stopped"]])
    assert await two.outcome("m3") == "stopped"


async def test_the_others_finish_a_dead_replicas_turns_and_take_over_its_poller(
    run, agent, telegram
):
    agent.behaviour = held_at_first
    recovery = {**SHORT_LEASE, "announce": False}
    doomed = await run("doomed", recovery=recovery)
    before = telegram.user_says(7, "before")
    await agent.until(lambda: agent.running)
    heir = await run("heir", recovery=recovery)
    await heir.health(lambda report: report["adapters"]["telegram"]["status"] == "standby")

    await doomed.kill()
    agent.behaviour = reply
    after = telegram.user_says(7, "after")

    assert [await heir.outcome(each.id) for each in (before, after)] == ["answered"] * 2
    assert telegram.texts(7) == ["re: before", "re: after"]
    await heir.health(lambda report: report["adapters"]["telegram"]["status"] == "ok")


async def test_a_frozen_replica_that_wakes_after_a_takeover_sends_nothing(run, agent, replies):
    async def names_its_attempt(call):
        if call.body["attempt"] == 1 and call.body["text"] == "hello":
            await call.hang()
        await call.answer(f"attempt {call.body['attempt']}")

    agent.behaviour = names_its_attempt
    frozen, heir = [await run(name, recovery=SHORT_LEASE) for name in ("frozen", "heir")]
    await acquainted(frozen, heir)
    old_id = (await frozen.health())["replica"]
    await frozen.post("m1")
    await agent.until(lambda: agent.running)

    frozen.send_signal(signal.SIGSTOP)
    agent.release()
    assert await heir.outcome("m1") == "answered"
    frozen.send_signal(signal.SIGCONT)

    await frozen.health(lambda report: report["replica"] not in (old_id, ""))
    assert (await frozen.ask("m2", "again"))[0] == "answered"
    await frozen.idle()
    sent = [each["text"] for each in replies.requests if each["reply_to"] == "m1"]
    assert sent == [NOTICES["resumed"], "attempt 2"]


@pytest.mark.slow
async def test_a_cut_off_replica_cancels_its_calls_when_its_lease_runs_out(
    embed, shared_redis, agent, replies
):
    agent.behaviour = held_at_first
    async with Proxy(shared_redis.port) as proxy:
        cut = await embed("cut", store=f"redis://127.0.0.1:{proxy.port}", recovery=SHORT_LEASE)
        heir = await embed("heir")
        await acquainted(cut, heir)
        await cut.post("m1")
        await agent.until(lambda: agent.running)

        proxy.cut()
        await agent.until(lambda: agent.calls[0].disconnected)
        assert await heir.outcome("m1") == "answered"
        proxy.restore()
        await cut.until_status("/readyz", 200)
        assert await cut.ask("m1") == ("answered", [NOTICES["resumed"], "re: hello"])
        await cut.stop()
    assert replies.answers() == ["re: hello"]


async def test_a_drain_hands_over_waiting_work_and_the_poller_before_it_ends(
    embed, agent, telegram
):
    agent.behaviour = held
    leaving = await embed("leaving", recovery={"drain": "1h", "lease": "1h"})
    await leaving.health(lambda report: report["status"] == "ok")
    staying = await embed("staying")
    await acquainted(leaving, staying)
    await leaving.post("running")
    await leaving.post("queued")
    await agent.until(lambda: agent.running)

    agent.behaviour = reply
    stopping = asyncio.create_task(leaving.stop())
    await leaving.until_status("/readyz", 503)
    await leaving.post("pushed", chat="c2")
    polled = telegram.user_says(7, "polled")
    assert [await staying.outcome(each) for each in ("pushed", polled.id)] == ["answered"] * 2
    assert not stopping.done()

    agent.release()
    await stopping
    assert await staying.outcome("queued") == "answered"
    assert {turn["mode"] for turn in agent.requests} == {"new"}


async def test_work_goes_to_the_replica_that_has_room(embed, agent):
    agent.behaviour = held
    limit = {"default": {"max_concurrent": 3}}
    one, two = [await embed(name, agents=limit) for name in ("one", "two")]
    await acquainted(one, two)

    await asyncio.gather(*(one.post("m", chat=n) for n in range(10)))
    await agent.until(lambda: len(agent.running) == 6)

    agent.behaviour = reply
    agent.release()
    await one.idle()
    assert [turn["mode"] for turn in agent.requests] == ["new"] * 10
