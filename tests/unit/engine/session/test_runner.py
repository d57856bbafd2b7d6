"""Nothing is done in the world before the write that allows it, however long that takes."""

from tests.unit.engine.clock import passes
from turnkeeper import Ask, Bound, Committed, Handle, Tool
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


async def test_a_turn_is_four_writes(rig, agent, chat):
    store = (await rig.start()).store
    message = await rig.say("hello")
    await agent.call.answers("hi")

    assert (agent.prompts, chat.texts) == (["hello"], ["hi"])
    assert (store.calls["accept"], store.calls["commit"]) == (1, 3)
    assert await rig.outcome(message) == "answered"


async def test_the_agent_is_called_only_once_the_mark_is_stored(rig, agent):
    store = (await rig.start()).store
    release = store.hold("commit")
    message = await rig.say()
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
