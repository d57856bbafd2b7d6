"""An open message says what it waits for."""

import time
from types import SimpleNamespace

import pytest

from tests.unit.engine.clock import passes
from tests.unit.engine.scripted import HANG
from turnkeeper import AgentError, AgentUnavailable, Alive, Ask, Tool, TryLater
from turnkeeper.operator.lookup import explained, search
from turnkeeper.operator.site import Site

LIMITS = {"idle_timeout": 100, "work_timeout": 1000}


async def wait_of(rig, message):
    """Its times are seconds from now."""
    store, site = rig.replica.store, Site(rig.replica.gateway.config, ())
    [report] = await explained(store, await search(store, message.id, 1), site.waits)
    fields = dict(report.waiting)
    for name in ("last_sign_at", "deadline", "next_try_at"):
        fields[name] = fields[name] and pytest.approx(fields[name] - time.time(), abs=1)
    return SimpleNamespace(**fields, key=report.key)


async def test_a_silent_agent_ends_at_the_deadline_that_was_given(rig):
    await rig.start(turns=LIMITS)
    message = await rig.say()
    await passes(40)
    await rig.agent.call.emits(Alive())
    await passes(10)
    wait = await wait_of(rig, message)
    assert (wait.on, wait.last_sign_at, wait.deadline) == ("agent", -10, 90)

    await passes(88)
    assert await rig.outcome(message) is None
    await passes(4)
    assert await rig.outcome(message) == "failed"


async def test_a_tool_is_named_also_to_those_behind_it(rig):
    await rig.start(turns=LIMITS)
    first, second = await rig.say(), await rig.say()
    await rig.agent.call.emits(Tool("t1", "make release"))
    ahead, behind = await wait_of(rig, first), await wait_of(rig, second)

    assert (ahead.on, ahead.tools, ahead.deadline) == ("tool", ["make release"], 1000)
    assert (behind.on, behind.behind, behind.deadline) == ("turn", ahead.key, 1000)
    assert "make release" in behind.summary


async def test_a_resumed_turn_has_its_whole_time_again(rig):
    await rig.start(turns=LIMITS)
    message = await rig.say()
    await passes(60)
    await rig.crash()
    assert (await wait_of(rig, message)).deadline == 100


async def test_an_approval(rig):
    await rig.start(agents={"default": {"approvals": "ask", "approval_timeout": 50}})
    message = await rig.say()
    await rig.agent.call.emits(Ask("q1", "May I?"))
    wait = await wait_of(rig, message)
    assert (wait.on, wait.deadline) == ("approval", 50)


async def test_an_agent_that_is_out_is_tried_again_until_the_turn_is_parked(rig):
    rig.agent.refusals.append(AgentUnavailable("HTTP 503", retry_after=30))
    await rig.start(recovery={"max_age": 600})
    wait = await wait_of(rig, await rig.say())
    assert (wait.on, wait.next_try_at, wait.deadline) == ("outage", 30, 600)


async def test_a_pause_after_an_error_and_a_lack_of_slots(rig):
    await rig.start(turns={"max_concurrent": 1})
    first, second = await rig.say(), await rig.say(chat="c2")
    assert (await wait_of(rig, second)).on == "slot"
    await rig.agent.call.emits(AgentError("HTTP 500", retry=True))
    assert (await wait_of(rig, first)).on == "pause"


async def test_failing_sends_and_the_answer_behind_them(rig):
    rig.chat.before_send.extend([TryLater("HTTP 429", retry_after=60), HANG])
    await rig.start()
    first = await rig.say()
    await rig.agent.call.answers()
    second = await rig.say()
    await rig.agent.call.answers()
    ahead, behind = await wait_of(rig, first), await wait_of(rig, second)

    assert (ahead.on, ahead.next_try_at, ahead.deadline) == ("platform", 60, 24 * 3600)
    assert (behind.on, behind.behind, behind.next_try_at) == ("platform", ahead.key, 60)


async def test_with_no_gateway_nothing_else_is_blamed(rig):
    await rig.start()
    message = await rig.say()
    await rig.replica.store.retire((await rig.replica.store.replicas())[0], clean=False)
    assert (await wait_of(rig, message)).on == "gateway"
