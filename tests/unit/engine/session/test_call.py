"""One call of an agent: what it is sent, how it can end, and how long it may be quiet."""

import time

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import (
    AgentError,
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    Ask,
    Bound,
    File,
    HistoryEntry,
    Silent,
    Text,
    Tool,
    Work,
)
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


async def test_a_request_carries_the_conversation_until_new(rig, agent):
    await rig.start()
    await rig.say("one")
    await agent.call.emits(Bound("theirs"), Text("1"), None)
    await rig.say("two")
    await rig.say("/new")
    await rig.say("three")

    first, second, third = (call.request for call in agent.calls)
    assert second.history == (HistoryEntry("user", "one"), HistoryEntry("assistant", "1"))
    assert (second.session_id, second.binding) == (first.session_id, "theirs")
    assert (third.history, third.binding) == ((), None)
    assert third.session_id != first.session_id


@pytest.mark.parametrize(
    ("steps", "outcome", "reason"),
    [
        ([Silent(), None], "silent", "chose to say nothing"),
        ([Text(" \u200b"), None], "failed", "was empty"),
        ([Text("x" * 101)], "failed", "limits.answer"),
        ([File("a", "x/y", b"1")] * 2, "failed", "more than 1 files"),
        ([Text("half"), AgentError("it broke")], "failed", "it broke"),
        ([KeyError("what the user wrote")], "failed", "the agent raised KeyError"),
        ([SystemExit(2)], "failed", "the agent raised SystemExit"),
    ],
)
async def test_a_call_that_gives_no_answer(rig, agent, chat, steps, outcome, reason):
    await rig.start(limits={"answer": 100, "attachments": 1})
    message = await rig.say()
    await agent.call.emits(*steps)

    told = await rig.why(message)
    assert (told.outcome, reason in told.reason) == (outcome, True)
    assert chat.texts == [NOTICES["failed"]] * (outcome == "failed")
    assert "what the user wrote" not in str(rig.log.entries)


async def test_an_error_that_is_safe_to_retry_is_retried_twice(rig, agent):
    await rig.start()
    agent.refusals += [AgentError("broke", retry=True)] * 3
    message = await rig.say()
    await passes(3)

    assert [call.request.attempt for call in agent.calls] == [1, 2, 3]
    assert await rig.outcome(message) == "failed"


async def test_an_unavailable_agent_is_waited_for_as_it_asks_at_no_cost(rig, agent, chat):
    gateway = (await rig.start()).gateway
    agent.refusals.append(AgentUnavailable("busy", retry_after=8))
    await rig.say()
    await passes(7)
    assert (len(agent.calls), chat.texts) == (1, [NOTICES["agent_unavailable"]])
    assert (await gateway.health())["causes"] == ["agent default: busy"]

    await passes(2)
    assert (len(agent.calls), agent.call.request.attempt) == (2, 1)
    await agent.call.answers()
    assert (await gateway.health())["status"] == "ok"


async def test_an_agent_whose_process_dies_is_recovered_as_after_a_crash(rig, agent):
    await rig.start()
    message = await rig.say()
    await agent.call.emits(AgentInterrupted("it exited"))
    await passes(1)

    assert (agent.call.request.mode, agent.call.request.attempt) == ("replay", 2)
    assert "agent_died" in [step.cause for step in (await rig.why(message)).timeline]


@pytest.mark.parametrize(
    ("sign", "patience"),
    [(Alive(), 4), (Text("so far"), 4), (Tool("t", "a tool"), 9), (Work("w", "a build"), 9)],
)
async def test_a_quiet_agent_is_given_up_after(rig, agent, chat, sign, patience):
    await rig.start(turns={"idle_timeout": 4, "work_timeout": 9})
    await rig.say()
    await passes(3)
    await agent.call.emits(sign)
    await passes(patience - 0.5)
    assert agent.running

    await passes(5)
    assert (agent.running, chat.texts) == ([], [NOTICES["timed_out"]])
    assert agent.cancelled == [agent.call.request.turn_id]


async def test_a_wait_for_the_user_or_the_store_is_not_the_agents_silence(rig, agent, chat):
    store = (await rig.start(turns={"idle_timeout": 2})).store
    await rig.say()
    await agent.call.emits(Ask("q", "may I?"))
    await passes(5)
    await rig.say("/approve")
    await passes(1.5)
    release = store.hold("commit")
    await agent.call.emits(Bound("theirs"))
    await passes(3)
    await release()

    await agent.call.answers("hi")
    assert (agent.decisions, chat.answers) == ([("q", True)], ["hi"])


async def test_a_question_that_nobody_answers_is_denied_in_time(rig, agent):
    await rig.start(agents={"default": {"approval_timeout": 5}})
    await rig.say()
    await agent.call.emits(Ask("q", "may I?"))
    await passes(4.5)
    assert agent.decisions == []

    await passes(1)
    assert agent.decisions == [("q", False)]


async def test_a_stop_reaches_an_agent_that_was_away_at_first(rig, agent):
    await rig.start()
    await rig.say()
    agent.cancel_failures += [AgentUnavailable("away")] * 2
    await rig.say("/stop")
    await passes(3)
    assert agent.cancelled == [agent.call.request.turn_id]


async def test_a_queue_is_parked_together_in_an_outage_and_retried_in_order(rig, agent, chat):
    await rig.start(recovery={"max_age": 8})
    agent.refusals += [AgentUnavailable("away")] * 99
    messages = [await rig.say(text) for text in "abcd"]
    await passes(9)
    assert chat.texts == [NOTICES["agent_unavailable"], *[NOTICES["parked_unreachable"]] * 4]
    assert NOTICES["agent_unavailable"] in [s.text for s in (await rig.why(messages[3])).timeline]

    agent.refusals.clear()
    for _ in messages:
        await rig.say("/retry")
    for _ in messages:
        await agent.call.answers(agent.call.request.text)
    assert chat.answers == list("abcd")


async def test_a_message_written_late_in_an_outage_keeps_the_rest_of_its_wait(rig, agent):
    await rig.start(recovery={"max_age": 8})
    agent.refusals += [AgentUnavailable("away")] * 99
    early = await rig.say()
    await passes(6)
    late = await rig.say()
    await passes(7)
    assert (await rig.outcome(early), await rig.outcome(late)) == ("parked", None)

    await passes(2)
    assert await rig.outcome(late) == "parked"


async def test_an_agent_that_may_have_begun_is_waited_for_and_then_told_so(rig, agent):
    await rig.start()
    agent.refusals += [AgentUnavailable("HTTP 502", taken=True)] * 4
    await rig.say()
    await passes(8)
    assert (agent.running, agent.call.request.mode) == (["hello"], "replay")
    assert "partly done" in agent.call.request.note


@pytest.mark.parametrize("ping", [Alive(), Text("")])
async def test_pings_before_each_refusal_do_not_keep_an_outage_from_its_end(rig, agent, chat, ping):
    await rig.start(recovery={"max_age": 120})
    message = await rig.say()
    for _ in range(8):
        await passes(45)
        await agent.call.emits(ping, AgentUnavailable("overloaded"))
    assert chat.texts == [NOTICES["agent_unavailable"], NOTICES["parked_unreachable"]]
    assert await rig.outcome(message) == "parked"


async def test_an_answer_counts_while_the_stores_clock_is_ahead_of_the_hosts(
    rig, agent, monkeypatch
):
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 3600)
    await rig.start()
    await rig.say()
    monkeypatch.setattr(time, "time", true_time)
    early = time.time()
    await passes(30)
    await agent.call.emits(Ask("q", "may I?"))
    await passes(5)
    await rig.say("/approve", sent_at=early)
    assert agent.decisions == []

    await rig.say("/approve", sent_at=time.time())
    assert agent.decisions == [("q", True)]
