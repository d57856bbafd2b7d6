"""Work that goes on while the gateway is away."""

import pytest

from tests.unit.engine.clock import passes
from tests.unit.engine.scripted import Releasing
from turnkeeper import (
    AgentError,
    AgentInterrupted,
    AgentUnavailable,
    Ask,
    Attachable,
    Evidence,
    Say,
    Step,
)
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

QUESTION = Ask("1", "May I?")


@pytest.fixture
async def message(rig, agent):
    agent.abilities, agent.evidence = [Releasing], Evidence.RUNNING
    await rig.start()
    message = await rig.say()
    await agent.call.emits(Attachable())
    return message


def approval(chat, number=0):
    return [part for part in chat.messages.values() if part.buttons][number].buttons[0].command


async def test_the_user_sees_only_the_answer_and_the_agent_is_told_of_it(rig, agent, chat, message):
    events = (Step("a", once=True, done=False), Step("a", 1, once=True), Say("Soon"))
    await agent.call.emits(*events)
    await rig.crash()
    await agent.call.emits(Attachable(), events[0])
    assert [step.done for step in (await rig.why(message)).steps] == [True, True]
    await agent.call.emits(*events[1:])
    assert not agent.released
    await agent.call.answers()

    assert (agent.call.request.mode, chat.texts) == ("attach", ["Soon", "the answer"])
    assert (agent.released, agent.cancelled) == ([agent.call.request.turn_id], [])


@pytest.mark.parametrize("answered", ["before the kill", "before it is asked again", "after"])
async def test_a_question_keeps_its_code_and_its_answer(rig, agent, chat, message, answered):
    await agent.call.emits(QUESTION)
    if answered == "before the kill":
        await rig.say(approval(chat))
        agent.decisions.clear()  # As if it had not arrived.
    await rig.crash()
    if answered == "before it is asked again":
        await rig.say(approval(chat))
    assert not agent.decisions
    await agent.call.emits(QUESTION)
    if answered == "after":
        await rig.say("/approve")

    assert (agent.decisions, chat.texts[1:]) == ([("1", True)], [NOTICES["approved"]])


async def test_an_answer_counts_for_one_asking_of_one_question(rig, agent, chat, message):
    await agent.call.emits(QUESTION)
    await rig.say(approval(chat))
    await rig.crash()
    agent.decisions.clear()
    await agent.call.emits(Ask("1", "May I do worse?"), Ask("2", QUESTION.text))
    assert not agent.decisions
    await agent.call.emits(QUESTION, QUESTION)

    assert agent.decisions == [("1", True)]
    assert len({approval(chat, number) for number in range(4)}) == 4


@pytest.mark.parametrize("is_answered", [False, True])
@pytest.mark.parametrize("lasting", [False, True])
async def test_only_a_lasting_question_outlives_the_work_that_asked_it(
    rig, agent, chat, message, lasting, is_answered
):
    question = Ask("1", "May I?", lasting)
    await agent.call.emits(question)
    if is_answered:
        await rig.say(approval(chat))
    agent.evidence, agent.decisions = Evidence.LACKS_PROMPT, []
    await rig.crash()
    await agent.call.emits(question)
    await rig.say(approval(chat))

    assert agent.decisions == [("1", True)] * lasting
    assert sum(bool(part.buttons) for part in chat.messages.values()) == 2 - lasting


async def test_work_that_turns_out_to_be_gone_is_replayed_at_no_further_cost(
    rig, agent, chat, message
):
    await rig.crash(recovery={"max_attempts": 2})
    agent.evidence = Evidence.CANNOT_TELL
    await agent.call.emits(AgentInterrupted("gone"))
    await passes(6)
    await agent.call.answers()

    requests = [(call.request.mode, call.request.attempt) for call in agent.calls]
    assert requests == [("new", 1), ("attach", 2), ("replay", 2)]
    assert chat.texts == [NOTICES["resumed"], "the answer"]


async def test_an_agent_that_always_says_running_and_then_gone_is_parked(rig, agent, message):
    agent.refusals.extend([AgentInterrupted("gone")] * 20)
    await rig.crash()
    await passes(60)
    assert (await rig.outcome(message), len(agent.calls)) == ("parked", 4)


@pytest.mark.parametrize(("lives", "outcome"), [(31, None), (1, "parked")])
async def test_restarts_that_the_work_outlives_are_not_held_against_it(
    rig, agent, message, lives, outcome
):
    for _ in range(12):
        await rig.crash()
        await passes(lives)
    assert await rig.outcome(message) == outcome
    assert len(agent.cancelled) == bool(outcome)


async def test_saying_attachable_before_each_refusal_keeps_no_turn_waiting(rig, agent):
    await rig.start(recovery={"max_age": 60})
    message = await rig.say()
    for _ in range(20):
        await agent.call.emits(Attachable(), Attachable(still=False), AgentUnavailable("busy"))
        await passes(10)
    assert await rig.outcome(message) == "parked"


async def test_a_cancel_is_stored_until_the_agent_has_taken_it(rig, agent, chat, message):
    agent.cancel_failures.extend([AgentUnavailable("away")] * 99)
    await rig.say("/new")
    await rig.crash()
    await passes(60)
    await rig.say("meanwhile")
    await agent.call.answers()
    assert (agent.cancelled, chat.answers) == ([], ["the answer"])
    await rig.crash()
    await passes(60)
    agent.cancel_failures.clear()
    await passes(31)  # The longest wait between two tries.
    assert agent.cancelled == [agent.calls[0].request.turn_id]
    await rig.crash()
    await passes(31)
    assert len(agent.cancelled) == 1


@pytest.mark.parametrize(
    ("failure", "is_repeated"),
    [(AgentUnavailable("away"), True), (AgentError("no"), False), (KeyError(), False)],
)
async def test_a_cancel_that_is_never_taken_is_given_up(rig, agent, message, failure, is_repeated):
    agent.cancel_failures.extend([failure] * 100)
    await rig.crash(turns={"work_timeout": 10})
    await rig.say("/stop")
    await passes(45)
    left = len(agent.cancel_failures)
    await passes(45)
    assert (len(agent.cancel_failures), left < 99) == (left, is_repeated)


async def test_work_that_ends_with_its_call_is_neither_cancelled_nor_released(rig, agent):
    agent.abilities = [Releasing]
    await rig.start()
    for text in ("one", "/stop", "two"):
        await rig.say(text)
    await agent.call.answers()
    assert (agent.cancelled, agent.released) == ([], [])
