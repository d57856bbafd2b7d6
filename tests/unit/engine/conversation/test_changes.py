"""Edits and deletions: the chat as it now stands decides."""

import time

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import AgentError, AgentUnavailable, Deleted, RemoteFile, Step
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


@pytest.fixture(autouse=True)
async def started(rig):
    await rig.start(limits={"text": 100})


async def open_counts(rig):
    turns = (await rig.replica.gateway.health())["turns"]
    return [turns[label] for label in ("queued", "in_flight", "delivering")]


@pytest.mark.parametrize("crashes", [False, True])
async def test_a_waiting_message_runs_as_edited_and_keeps_its_place(rig, agent, crashes):
    await rig.say("first")
    second = await rig.say("order 17")
    await rig.say("last")
    await rig.edit(second, "order 18")
    assert await open_counts(rig) == [2, 1, 0]
    if crashes:
        await rig.crash()
    for _ in range(3):
        await agent.call.answers()
    assert agent.prompts[-2:] == ["order 18", "last"]
    assert agent.call.request.history[-2].text == "order 18"
    assert "edited" in [step.event for step in (await rig.why(second)).timeline]
    assert await open_counts(rig) == [0, 0, 0]


async def test_the_latest_edit_counts_in_whichever_order_they_come(rig, agent):
    await rig.say("first")
    second = await rig.say("v1")
    await rig.edit(second, "v3", at=30)
    await rig.edit(second, "v4", at=30)
    await rig.edit(second, "v2", at=20)
    await agent.call.answers()
    assert agent.prompts == ["first", "v4"]


async def test_a_backlog_with_its_changes_runs_as_the_chat_now_stands(rig, agent):
    one, two = rig.message("one"), rig.message("two")
    await rig.hand_over(one, two, Deleted(id=one.id, chat="c1"), rig.edit_of(two, "two!"))
    await agent.call.answers()
    assert agent.prompts == ["two!"]
    assert await rig.outcome(one) == "stopped"


async def test_a_change_that_overtakes_its_message_still_counts(rig, agent):
    one, two = rig.message("one", sent_at=time.time()), rig.message("two", sent_at=time.time())
    await rig.delete(one)
    await rig.edit(two, "two!")
    await rig.hand_over(one, two)
    await agent.call.answers()
    assert agent.prompts == ["two!"]


async def test_an_edit_of_what_is_answered_or_unknown_and_old_starts_nothing(rig, agent, chat):
    message = await rig.say("helo")
    await agent.call.answers()
    await rig.edit(message, "a secret")
    await rig.edit(rig.message(sent_at=time.time() - 3600), "a secret")
    await rig.delete(message)
    assert (agent.prompts, chat.texts) == (["helo"], ["the answer"])
    assert await rig.outcome(message) == "answered"
    assert b"a secret" not in rig.stored()


async def test_nobody_edits_anothers_message_or_makes_a_command_by_an_edit(rig, agent):
    await rig.say("first")
    second, third = await rig.say("second"), await rig.say("third")
    await rig.edit(second, "forged", user="mallory")
    await rig.edit(third, "/stop")
    assert agent.running == ["first"]
    await agent.call.answers()
    await agent.call.answers()
    assert agent.prompts == ["first", "second", "/stop"]


async def test_a_running_turn_goes_on_as_it_began(rig, agent, chat):
    message = await rig.say("order 17")
    await rig.edit(message, "order 18")
    await agent.call.answers()
    await rig.say("next")
    assert (agent.prompts, chat.texts) == (["order 17", "next"], ["the answer"])
    assert agent.call.request.history[0].text == "order 17"


async def test_a_replay_has_the_new_words_and_says_so(rig, agent):
    await rig.edit(await rig.say("order 17"), "order 18")
    await rig.crash()
    assert agent.prompts == ["order 17", "order 18"]
    assert "as the user has edited it since" in agent.call.request.note


async def test_finished_steps_are_never_replayed_under_other_words(rig, agent):
    message = await rig.say("order 17")
    await agent.call.emits(Step("refund", 17))
    await rig.edit(message, "order 18")
    await rig.crash()
    assert agent.prompts == ["order 17", "order 17"]


async def test_a_turn_that_waits_for_its_agent_takes_the_edit(rig, agent):
    agent.refusals.append(AgentUnavailable("away", retry_after=3))
    await rig.edit(await rig.say("order 17"), "order 18")
    await passes(4)
    assert agent.running == ["order 18"]


async def test_a_turn_that_waits_for_a_slot_takes_new_words_and_a_new_file(rig, agent):
    await rig.crash(turns={"max_concurrent": 1})
    await rig.say("first", chat="other")
    message = await rig.say("this", attachments=(RemoteFile("a.png", "image/png", "old", 12),))
    await rig.edit(message, "that", attachments=(RemoteFile("a.png", "image/png", "newer", 14),))
    await agent.call.answers()
    request = agent.call.request
    assert (request.text, request.attachments[0].data) == ("that", b"bytes of newer")


@pytest.mark.parametrize("is_open", [False, True])
async def test_an_edit_past_the_limit_is_refused_aloud(rig, agent, chat, is_open):
    if is_open:
        agent.refusals.append(AgentUnavailable("away", retry_after=3))
    else:
        await rig.say("first")
    message = await rig.say("short")
    await rig.edit(message, "x" * 101)
    assert await rig.outcome(message) == "refused"
    assert chat.texts == [NOTICES["too_long"].format(limit=100)]


@pytest.mark.parametrize("by_operator", [False, True])
async def test_a_retry_runs_the_edited_words(rig, agent, by_operator):
    message = await rig.say("order 17")
    await agent.call.emits(AgentError("broke"))
    await rig.edit(message, "order 18")
    if by_operator:
        await rig.operator.retry((await rig.why(message)).key)
        await passes(1)
    else:
        await rig.say("/retry")
    assert agent.prompts == ["order 17", "order 18"]


async def test_a_deletion_stops_its_turn_and_the_next_one_runs(rig, agent, chat):
    first, second = await rig.say("first"), await rig.say("second")
    await rig.say("last")
    await rig.delete(second)
    await rig.delete(first)
    assert (agent.running, len(agent.cancelled), chat.texts) == (["last"], 1, [])
    assert agent.call.request.history == ()
    assert [await rig.outcome(each) for each in (first, second)] == ["stopped", "stopped"]


async def test_a_deletion_that_was_stored_before_a_crash_ends_the_turn_in_silence(rig, agent, chat):
    await rig.crash(recovery={"max_attempts": 1})
    message = await rig.say("first")
    rig.replica.store.hold("commit")
    await rig.delete(message)
    await rig.crash()
    assert (agent.prompts, chat.texts) == (["first"], [])
    assert await rig.outcome(message) == "stopped"


async def test_a_deleted_message_cannot_be_retried(rig, agent, chat):
    message = await rig.say()
    await agent.call.emits(AgentError("broke"))
    await rig.delete(message)
    await rig.say("/retry")
    assert (len(agent.calls), chat.texts[-1]) == (1, NOTICES["nothing_to_retry"])
    assert await rig.outcome(message) == "stopped"


async def test_the_other_senders_of_a_turn_still_get_their_answer(rig, agent, chat):
    await rig.crash(turns={"when_busy": "collect"})
    await rig.say("first")
    mine, yours = await rig.say("mine", user="bob"), await rig.say("yours")
    await agent.call.answers("one")
    await rig.delete(yours)
    assert agent.running == ["mine\n\nyours"]
    await rig.crash()
    await agent.call.answers("two")
    assert (agent.prompts[-1], chat.answers) == ("mine", ["one", "two"])
    assert [await rig.outcome(each) for each in (mine, yours)] == ["answered", "stopped"]


async def test_an_edit_by_somebody_who_has_lost_access_is_refused_in_silence(rig, agent, chat):
    agent.refusals.append(AgentUnavailable("away", retry_after=4))
    message = await rig.say("order 17")
    await rig.start("b", adapters={"chat": {"allow": ["bob"]}})
    await rig.edit(message, "order 18")
    await passes(5)
    assert (await rig.outcome(message), agent.running, chat.texts) == ("refused", [], [])


async def test_deleting_a_new_with_words_stops_their_turn(rig, agent):
    message = await rig.say("/new order 17")
    await rig.delete(message)
    assert (agent.prompts, agent.running) == (["order 17"], [])
    assert await rig.outcome(message) == "stopped"


async def test_an_edit_of_talk_that_is_no_longer_kept_starts_nothing(rig, agent):
    await rig.crash(adapters={"chat": {"group_context": 1}})
    place = {"in_group": True, "thread": "t", "sent_at": time.time()}
    old = await rig.say("lunch at on?", addressed=False, **place)
    await rig.say("yes", addressed=False, **place)
    await rig.say("book a table", **place)
    await agent.call.answers()
    await rig.edit(old, "lunch at one?")
    assert agent.prompts == ["ann: book a table"]


async def test_an_edit_that_overtakes_its_message_makes_no_command(rig, agent):
    await rig.say("first")
    late = rig.message("/stpo", sent_at=time.time())
    await rig.hand_over(rig.edit_of(late, "/stop"), late)
    assert len(agent.running) == 1
