"""A turn across a kill, and across a clean stop."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from turnkeeper import AgentUnavailable, Committed, Evidence, File, Handle, Tool, Work
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


async def test_a_killed_turn_is_replayed_at_once_before_what_waited(rig, agent, chat):
    await rig.start()
    await rig.say("one")
    await rig.say("two")
    await rig.crash()
    await agent.call.answers("1")

    cut, replay, _ = (call.request for call in agent.calls)
    assert agent.prompts == ["one", "one", "two"]
    assert (replay.turn_id, replay.mode, replay.attempt) == (cut.turn_id, "replay", 2)
    assert chat.texts == [NOTICES["resumed"], "1"]


async def test_an_agent_that_had_committed_is_told_to_continue(rig, agent):
    await rig.start()
    await rig.say("deploy it")
    await agent.call.emits(Committed(), Handle("h1"), Tool("t", "kubectl apply"))
    await rig.crash()

    request = agent.call.request
    assert (request.mode, request.original_text, request.handle) == ("continue", "deploy it", "h1")
    assert "kubectl apply" in request.text


@pytest.mark.parametrize(
    ("evidence", "mode", "files"),
    [
        (Evidence.RUNNING, "attach", 0),
        (Evidence.HAS_PROMPT, "continue", 0),
        (Evidence.HAS_TEXT_ONLY, "continue", 1),
        (Evidence.LACKS_PROMPT, "replay", 1),
    ],
)
async def test_the_agents_own_word_decides(rig, agent, evidence, mode, files):
    await rig.start()
    await rig.say(attachments=(File("a", "x/y", b"1"),))
    await agent.call.emits(Committed())
    agent.evidence = evidence
    await rig.crash()
    assert (agent.call.request.mode, len(agent.call.request.attachments)) == (mode, files)


async def test_an_agent_that_cannot_be_asked_is_asked_again(rig, agent):
    await rig.start()
    await rig.say()
    agent.evidence = AgentUnavailable("away")
    await rig.crash()
    await passes(2)
    assert len(agent.calls) == 1

    agent.evidence = Evidence.LACKS_PROMPT
    await passes(3)
    assert [call.request.attempt for call in agent.calls] == [1, 2]


async def test_kills_spend_attempts_and_a_parked_turn_can_be_retried(rig, agent, chat):
    await rig.start(recovery={"max_attempts": 2, "announce": False})
    message = await rig.say()
    await rig.crash()
    await rig.crash()
    assert (await rig.outcome(message), chat.texts) == ("parked", [NOTICES["parked_attempts"]])

    await rig.say("/retry")
    await agent.call.answers()
    assert (len(agent.calls), await rig.outcome(message)) == (3, "answered")


async def test_a_clean_stop_spends_no_attempt(rig, agent):
    await rig.start(recovery={"max_attempts": 1})
    message = await rig.say()
    await rig.replica.stop(hurry=True)
    await rig.start()
    await agent.call.answers()
    assert (len(agent.calls), await rig.outcome(message)) == (2, "answered")


async def test_a_turn_that_was_cut_too_long_ago_is_parked(rig, agent, chat):
    await rig.start()
    await rig.say()
    await rig.replica.kill()
    await passes(3601)
    await rig.start()
    assert (len(agent.calls), chat.texts) == (1, [NOTICES["parked_old"]])


async def test_a_sender_who_has_lost_access_is_not_resumed(rig, agent):
    await rig.start()
    message = await rig.say()
    await rig.crash(adapters={"chat": {"allow": ["bob"]}})
    assert (len(agent.calls), await rig.outcome(message)) == (1, "refused")


async def test_background_work_is_checked_on(rig, agent):
    await rig.start()
    await rig.say()
    await agent.call.emits(Work("w", "a build"))
    await agent.call.answers()
    await rig.crash()
    assert (agent.call.request.mode, "a build" in agent.call.request.text) == ("continue", True)


async def test_a_drain_finishes_what_runs_and_stores_but_starts_nothing_new(rig, agent, chat):
    replica = await rig.start()
    await rig.say("one")
    stopping = asyncio.create_task(replica.stop())
    await settle()
    await rig.say("two")
    await rig.say("three", chat="c2")
    await agent.call.answers("1")
    await settle()
    assert (stopping.done(), agent.prompts, chat.texts) == (True, ["one"], ["1"])

    await rig.start()
    assert sorted(agent.running) == ["three", "two"]


async def test_a_turn_that_outlasts_the_drain_is_handed_over_in_one_write(rig, agent):
    first = await rig.start("a", recovery={"drain": 2})
    for name in "xy":
        await rig.say(name, chat=name)
    await rig.start("b")
    first.store.calls.clear()
    await first.stop()
    await passes(1.1)

    assert (first.store.calls["commit"], first.store.calls["retire"]) == (0, 1)
    assert (agent.running, agent.cancelled) == (["x", "y"], [])


async def test_a_send_under_way_may_return_so_that_it_is_not_repeated(rig, agent, chat):
    replica = await rig.start()
    await rig.say()
    chat.after_send.append(slow := asyncio.Event())
    await agent.call.answers("hi")
    asyncio.get_running_loop().call_later(2, slow.set)
    await replica.stop(hurry=True)

    await rig.start()
    assert chat.texts == ["hi"]
