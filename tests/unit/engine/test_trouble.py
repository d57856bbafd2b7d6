"""Health follows outcomes: it leaves `ok` while messages fail or stick, and comes back."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.unit.engine.clock import passes
from tests.unit.engine.scripted import HANG, Checking
from turnkeeper import (
    AgentError,
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    Ask,
    ChatClosed,
    Rejected,
    RemoteFile,
    Silent,
    Text,
    Tool,
    Traits,
    TryLater,
    Unconfirmed,
)
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES
from turnkeeper.engine.trouble import Trouble, keep_probing

AGENT, ADAPTER = "agent default", "adapter chat"
BRIEF = {"idle_timeout": 4, "work_timeout": 12}


async def fail(rig, times, error=None, chat="c1"):
    for _ in range(times):
        await rig.say(chat=chat)
        await rig.agent.call.emits(error or AgentError("HTTP 500"))


async def succeed(rig, chat="c1"):
    await rig.say(chat=chat)
    await rig.agent.call.answers()


async def test_failing_turns_show_until_one_succeeds(rig):
    await rig.start()
    await fail(rig, 2)
    assert await rig.problems() == {}

    await fail(rig, 1)
    await passes(70)
    assert await rig.problems() == {AGENT: "HTTP 500"}

    await succeed(rig)
    assert await rig.problems() == {}


async def test_the_retries_of_one_turn_are_one_failure(rig, agent):
    await rig.start()
    agent.refusals += [AgentError("broke", retry=True)] * 3
    message = await rig.say()
    await passes(3)
    assert (await rig.outcome(message), await rig.problems()) == ("failed", {})


async def test_half_answers_do_not_hide_that_every_turn_fails(rig, agent):
    await rig.start()
    await fail(rig, 3)
    await rig.say()
    await agent.call.emits(Text("half"))
    assert AGENT in await rig.problems()


@pytest.mark.parametrize("end", [HANG, AgentInterrupted("it exited")])
async def test_turns_that_hang_or_kill_their_agent_show(rig, agent, end):
    await rig.start(turns=BRIEF, recovery={"max_attempts": 1})
    for chat in "abc":
        await fail(rig, 1, end, chat)
    await passes(5)
    assert list(await rig.problems()) == [AGENT]


async def test_an_outage_shows_long_after_its_turns_were_parked(rig, agent):
    await rig.start(recovery={"max_age": 2})
    agent.refusals += [AgentUnavailable("no connection")] * 9
    message = await rig.say()
    await passes(70)
    assert (await rig.outcome(message), await rig.problems()) == (
        "parked",
        {AGENT: "no connection"},
    )


async def test_an_outage_ends_when_the_agent_takes_the_turn(rig, agent):
    await rig.start()
    agent.refusals.append(AgentUnavailable("busy"))
    await rig.say()
    await passes(1)
    await agent.call.emits(Text("at last"))
    assert await rig.problems() == {}


async def calls_listed(rig, message):
    timeline = (await rig.why(message)).timeline
    return [it.event for it in timeline if it.event in ("dispatched", "deferred")]


async def next_call(agent):
    before = len(agent.calls)
    while len(agent.calls) == before:
        await passes(0.1)


async def refused_by_the_agent(rig, times, **settings):
    """A message whose call after those refusals has just begun."""
    await rig.start(**settings)
    rig.agent.refusals += [AgentUnavailable("HTTP 503")] * times
    message = await rig.say()
    while len(rig.agent.calls) <= times:
        await next_call(rig.agent)
    return message


@pytest.mark.parametrize("refusals", [1, 3, 12])
@pytest.mark.parametrize(("output", "within"), [([], 2), ([Alive()], 2), ([Text("so")], 0)])
async def test_timeline_and_health_show_that_the_turn_was_taken(rig, refusals, output, within):
    message = await refused_by_the_agent(rig, refusals)
    assert await rig.problems() == {AGENT: "HTTP 503"}

    await rig.agent.call.emits(*output)
    await passes(within)
    listed = [*["dispatched", "deferred"] * min(refusals, 3), "dispatched"]
    assert (await calls_listed(rig, message), await rig.problems()) == (listed, {})

    await rig.agent.call.answers()
    assert await calls_listed(rig, message) == listed


async def test_an_answer_that_comes_at_once_after_an_outage_has_its_attempt_listed(rig, agent):
    message = await refused_by_the_agent(rig, 5)
    await agent.call.emits(Silent(), None)
    assert (await calls_listed(rig, message))[-1] == "dispatched"


async def test_slow_refusals_never_pass_for_work(rig, agent):
    await rig.start()
    message = await rig.say()
    for number in range(10):
        for _ in range(4):
            await passes(5)
            assert not number or AGENT in await rig.problems()
        await agent.call.emits(AgentUnavailable("HTTP 504"))
        await next_call(agent)
    assert await calls_listed(rig, message) == ["dispatched", "deferred"] * 3


async def test_wrong_guesses_are_taken_back_and_become_rare(rig, agent):
    message = await refused_by_the_agent(rig, 3)
    for _ in range(15):
        await passes(10)
        await agent.call.emits(AgentUnavailable("HTTP 504"))
        rig.replica.gateway._engine.agents["default"].answering.clear()  # As on another replica.
        await next_call(agent)
    assert await calls_listed(rig, message) == ["dispatched", "deferred"] * 6


async def test_a_guess_does_not_keep_a_turn_past_max_age(rig, agent):
    message = await refused_by_the_agent(rig, 3, recovery={"max_age": 30})
    await passes(30)
    await agent.call.emits(AgentUnavailable("HTTP 504"))
    assert await rig.outcome(message) == "parked"


async def test_a_silent_call_does_not_hide_that_later_ones_are_refused(rig, agent):
    await refused_by_the_agent(rig, 3)
    agent.refusals += [AgentUnavailable("HTTP 429", retry_after=60)]
    await rig.say(chat="other")
    await passes(5)
    assert await rig.problems() == {AGENT: "HTTP 429"}


async def test_an_outage_is_back_when_the_silence_turns_out_to_be_a_hang(rig):
    await refused_by_the_agent(rig, 3, turns=BRIEF)
    await passes(5)
    assert "no sign of life" in (await rig.problems())[AGENT]


@pytest.mark.parametrize("failure", [None, AgentUnavailable("HTTP 503")])
async def test_after_a_failed_probe_it_is_the_probe_that_judges_a_silent_call(rig, agent, failure):
    agent.abilities, agent.check_failure = [Checking], AgentUnavailable("HTTP 503")
    await refused_by_the_agent(rig, 3)
    agent.check_failure, checks = failure, agent.checks
    await passes(2.1)
    assert (bool(await rig.problems()), agent.checks) == (bool(failure), checks + 1)


async def test_one_chat_that_always_fails_is_not_the_agents_trouble(rig):
    await rig.start()
    await fail(rig, 1, chat="poisoned")
    await succeed(rig, "other")
    await fail(rig, 5, chat="poisoned")
    assert await rig.problems() == {}

    await passes(61)
    await fail(rig, 3, chat="poisoned")
    assert AGENT in await rig.problems(), "nothing shows any more that the agent works"


async def test_messages_that_the_model_declines_are_told_why_and_are_no_trouble(rig, chat):
    await rig.start()
    await fail(rig, 3, AgentError("blocked", declined="filtered"))
    assert (chat.texts, await rig.problems()) == ([NOTICES["filtered"]] * 3, {})

    for other in "ab":
        await fail(rig, 1, AgentError("too large", declined="too_large"), other)
    assert await rig.problems() == {AGENT: "too large"}, "unless it declines everybody"


async def test_a_probe_confirms_one_failure_and_sees_the_recovery(rig, agent):
    agent.abilities, agent.check_failure = [Checking], AgentError("HTTP 401")
    await rig.start()
    await passes(15)
    assert agent.checks == 0

    await fail(rig, 1, AgentError("HTTP 401"))
    await passes(2)
    assert await rig.problems() == {AGENT: "HTTP 401"}

    agent.check_failure = None
    await passes(40)
    assert (await rig.problems(), agent.checks) == ({}, 2)


@pytest.mark.usefixtures("rig")
async def test_a_probe_that_passes_while_turns_fail_is_believed_only_much_later():
    trouble = Trouble()
    probing = asyncio.create_task(keep_probing(SimpleNamespace(check=AsyncMock()), trouble))
    for turn in "123":
        trouble.failed("c1", turn, "HTTP 500")
    await passes(880)
    assert trouble.reason == "HTTP 500"

    await passes(40)
    assert trouble.reason is None
    probing.cancel()


@pytest.mark.parametrize("ping", [Alive(), Text("")])
async def test_pings_alone_are_named_and_keep_no_turn_past_work_timeout(rig, agent, chat, ping):
    await rig.start(turns=BRIEF)
    message = await rig.say()
    seen = []
    for _ in range(5):
        await agent.call.emits(ping)
        await passes(2.5)
        seen.append("stuck turns" in await rig.problems())

    assert seen == [False, True, True, True, False]
    assert (chat.texts, agent.running) == ([NOTICES["timed_out"]], [])
    assert "nothing but pings" in (await rig.why(message)).reason


@pytest.mark.parametrize("work", [Tool("t", "a build"), Ask("q", "may I?")])
async def test_a_turn_that_waits_for_a_tool_or_a_user_is_not_stuck(rig, agent, work):
    await rig.start(turns=BRIEF)
    await rig.say()
    await agent.call.emits(work)
    await passes(9)
    assert (agent.running, await rig.problems()) == (["hello"], {})


async def test_a_turn_that_gets_no_slot_is_named(rig, agent):
    await rig.start(turns=BRIEF | {"max_concurrent": 1})
    await rig.say(chat="a")
    await agent.call.emits(Tool("t", "a build"))
    await rig.say(chat="b")
    await passes(5)
    assert "waited to be sent to the agent default" in (await rig.problems())["stuck turns"]

    await agent.call.answers()
    assert await rig.problems() == {}


async def test_a_long_rate_limit_shows_throughout_and_then_as_a_stuck_answer(rig, chat):
    await rig.start()
    chat.before_send.append(TryLater("slow down", retry_after=920))
    await succeed(rig)
    await passes(100)
    assert await rig.problems() == {ADAPTER: "sends are failing: slow down"}

    await succeed(rig, "other")
    assert await rig.problems() == {}
    await rig.replica.kill()
    await passes(810)
    await rig.start()
    assert list(await rig.problems()) == ["stuck answers"]
    await passes(15)
    assert await rig.problems() == {}


async def test_one_chat_that_is_held_back_is_not_the_platforms_trouble(rig, chat):
    await rig.start()
    chat.before_send += [TryLater("slow mode", retry_after=2), None, TryLater("slow mode")]
    await succeed(rig, "slow")
    await succeed(rig, "other")
    await passes(2)
    assert (chat.sends, await rig.problems()) == (3, {})


@pytest.mark.parametrize("refusal", [Rejected("HTTP 400"), ChatClosed("no such chat")])
async def test_answers_that_are_all_refused_show(rig, chat, refusal):
    await rig.start()
    chat.before_send += [refusal] * 20
    for name in "abc":
        await succeed(rig, name)
    assert await rig.problems() == {ADAPTER: f"sends are failing: {refusal.reason}"}

    chat.before_send.clear()
    await succeed(rig, "d")
    assert await rig.problems() == {}


async def test_a_download_that_must_wait_shows(rig, agent, chat):
    await rig.start()
    chat.before_download.append(TryLater("temporarily unavailable"))
    await rig.say(attachments=(RemoteFile("a", "x/y", "ref"),))
    assert await rig.problems() == {ADAPTER: "downloads are failing: temporarily unavailable"}

    await passes(1)
    assert (len(agent.call.request.attachments), await rig.problems()) == (1, {})


async def test_a_conversation_that_crashes_the_gateways_own_code_shows(rig, agent, chat):
    def measure(text):
        return len(text) // ("boom" not in text)

    chat.traits = Traits(max_text=400, measure=measure)
    await rig.start()
    await rig.say()
    await agent.call.emits(Ask("q", "boom"))
    assert "internal error" in (await rig.problems())["stuck turns"]
    rig.log.entries.clear()


async def test_a_platform_that_never_responds_shows_between_the_tries(rig, chat):
    await rig.start()
    chat.before_send += [Unconfirmed("it hung up")] * 9
    message = await rig.say()
    await rig.agent.call.answers()
    while not await rig.outcome(message):
        await passes(20)
        assert ADAPTER in await rig.problems()


async def test_a_platform_that_hangs_shows_during_the_next_try(rig, chat):
    await rig.start()
    chat.before_send += [HANG] * 9
    await succeed(rig)
    await passes(chat.traits.send_deadline)
    for _ in range(20):
        await passes(30)
        assert ADAPTER in await rig.problems()


async def test_a_probe_that_saw_an_earlier_fault_does_not_pass_off_the_next(rig, agent):
    agent.abilities, agent.check_failure = [Checking], AgentError("HTTP 401")
    await rig.start()
    await fail(rig, 1)
    await passes(2)
    agent.check_failure = None
    await succeed(rig)
    await fail(rig, 3)
    await passes(30)
    assert await rig.problems() == {AGENT: "HTTP 500"}
