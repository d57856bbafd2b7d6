"""Nothing is done in the world before the write that allows it, however long that takes."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from tests.unit.engine.scripted import HANG, AgentPort
from turnkeeper import Ask, Bound, Committed, File, Handle, StoreUnavailable, Tool
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


@pytest.mark.parametrize(("seconds", "commits"), [(0, 2), (1, 3)])
async def test_a_turn_is_three_writes_and_a_slow_one_four(rig, agent, chat, seconds, commits):
    store = (await rig.start()).store
    message = await rig.say("hello")
    await passes(seconds)
    assert [each.event for each in (await rig.why(message)).timeline] == ["received", "dispatched"]
    await agent.call.answers("hi")

    assert (agent.prompts, chat.texts) == (["hello"], ["hi"])
    assert (store.calls["accept"], store.calls["commit"]) == (1, commits)
    events = [each.event for each in (await rig.why(message)).timeline]
    assert events == ["received", "dispatched", "completed", "sent", "closed"]


async def test_a_session_that_has_long_been_idle_needs_one_write_and_no_read(rig, agent):
    await rig.start()
    await rig.say("one")
    await agent.call.answers("first")
    await rig.replica.stop()
    await passes(86400)
    store = (await rig.start()).store
    store.hold("commit"), store.hold("history")

    message = await rig.say("two")
    assert [each.text for each in agent.call.request.history] == ["one", "first"]
    assert (agent.running, (await rig.why(message)).state) == (["two"], "in_flight")


@pytest.mark.parametrize("has_spoken", [False, True])
async def test_a_mark_that_only_the_accept_stored_is_recovered_like_any(rig, agent, has_spoken):
    await rig.start()
    if has_spoken:
        await rig.say("earlier")
        await agent.call.answers()
    rig.replica.store.hold("commit")
    message = await rig.say("hello")
    await rig.say("behind")
    rig.replica.store.is_cut = True
    await rig.crash()

    first, again = (call.request for call in agent.calls[-2:])
    assert (again.turn_id, again.session_id) == (first.turn_id, first.session_id)
    assert (again.text, again.attempt, again.mode) == ("hello", 2, "replay")
    events = [each.event for each in (await rig.why(message)).timeline]
    assert events[:3] == ["received", "dispatched", "interrupted"]


async def test_such_a_mark_stands_though_its_sender_has_lost_access_since(rig, agent):
    await rig.start()
    rig.replica.store.hold("commit")
    message = await rig.say()
    await rig.crash(adapters={"chat": {"allow": ["bob"]}})
    events = [each.event for each in (await rig.why(message)).timeline]
    assert (events[1:3], await rig.outcome(message)) == (["dispatched", "interrupted"], "refused")


async def test_a_crowd_resumes_at_once_and_is_told_a_few_at_a_time(rig, agent, chat, monkeypatch):
    monkeypatch.delattr(AgentPort, "examine")
    await rig.start()
    await asyncio.gather(*(rig.say(chat=f"c{number}") for number in range(40)))
    chat.before_send.extend([HANG] * 32)
    store = (await rig.crash()).store
    await passes(1)
    assert (len(agent.running), chat.sends, store.calls["commit"]) == (40, 32, 40)
    await passes(5)
    assert chat.texts == [NOTICES["resumed"]] * 8


async def test_a_mark_whose_reply_was_lost_costs_no_attempt(rig, agent, chat):
    (await rig.start()).store.lose_reply("accept")
    with pytest.raises(StoreUnavailable):
        await rig.say()
    await passes(5)
    assert (agent.call.request.attempt, agent.call.request.mode, chat.texts) == (1, "new", [])


async def test_a_turn_that_cannot_start_after_all_is_queued_and_not_charged(rig, agent):
    await rig.start()
    release = rig.replica.store.hold("accept")
    saying = asyncio.create_task(rig.say())
    await settle()
    rig.replica.gateway.request_stop()
    await release()
    message = await saying
    assert (agent.calls, (await rig.why(message)).state) == ([], "queued")

    await rig.crash()
    assert (agent.call.request.attempt, agent.call.request.mode) == (1, "new")


async def test_a_crowd_is_marked_only_as_far_as_there_are_slots(rig, agent):
    store = (await rig.start(turns={"max_concurrent": 2})).store
    store.hold("commit")
    await asyncio.gather(*(rig.say(chat=f"c{number}") for number in range(5)))
    tallies = await store.tally(["in_flight", "queued"])
    assert (len(agent.calls), [each.count for each in tallies.values()]) == (2, [2, 3])


async def test_the_agent_is_called_only_once_the_mark_is_stored(rig, agent):
    store = (await rig.start()).store
    release = store.hold("commit")
    message = await rig.say(attachments=(File("a", "x/y", b"x"),))
    await passes(2)
    assert (agent.calls, (await rig.why(message)).state) == ([], "queued")

    await release()
    assert (agent.running, (await rig.why(message)).state) == (["hello"], "in_flight")


async def test_an_answer_is_sent_only_once_it_is_stored(rig, agent, chat):
    store = (await rig.start()).store
    await rig.say()
    release = store.hold("commit")
    await agent.call.answers("hi")
    await passes(2)
    assert chat.sends == 0

    await release()
    assert chat.texts == ["hi"]


async def test_the_next_turn_starts_only_once_the_answer_before_it_is_stored(rig, agent):
    store = (await rig.start()).store
    await rig.say("one")
    await rig.say("two")
    release = store.hold("commit")
    await agent.call.answers()
    assert agent.prompts == ["one"]

    await release()
    assert agent.prompts == ["one", "two"]


async def test_a_decision_reaches_the_agent_only_once_it_is_stored(rig, agent):
    store = (await rig.start()).store
    await rig.say()
    await agent.call.emits(Ask("q", "may I?"))
    release = store.hold("commit")
    await rig.say("/approve")
    assert agent.decisions == []

    await release()
    assert agent.decisions == [("q", True)]


async def test_work_is_cancelled_only_once_the_stop_is_stored(rig, agent):
    store = (await rig.start()).store
    await rig.say()
    release = store.hold("commit")
    await rig.say("/stop")
    assert (agent.running, agent.cancelled) == (["hello"], [])

    await release()
    assert (agent.running, agent.cancelled) == ([], [agent.call.request.turn_id])


async def test_what_recovery_needs_is_stored_before_the_next_event_is_taken(rig, agent):
    store = (await rig.start()).store
    await rig.say()
    for taken, event in enumerate([Committed(), Handle("h"), Tool("t", "a tool"), Bound("b")]):
        release = store.hold("commit")
        await agent.call.emits(event)
        assert agent.call.events_taken == taken
        await release()
        assert agent.call.events_taken == taken + 1


async def test_mail_that_comes_while_the_session_is_being_released_is_answered(rig, agent, chat):
    store = (await rig.start()).store
    release = store.hold("commit")
    await rig.say("/status")
    await rig.say("hello")
    await release()
    await agent.call.answers("hi")

    assert chat.texts == [NOTICES["status_idle"].format(queued=0), "hi"]


async def test_an_idle_chat_costs_nothing(rig, agent, chat):
    await rig.start()
    await rig.say()
    await agent.call.answers()

    store = (await rig.crash()).store
    await passes(5)
    assert (len(agent.calls), chat.sends, store.calls["commit"]) == (1, 1, 0)
