"""Slots and seats go round the senders and the agents, however long the backlog."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from turnkeeper import RemoteFile, TryLater

SIFTED = 5


async def flood(rig, count, user=None):
    """Each in a chat of its own, from one user or from as many."""
    for start in range(0, count, 50):
        numbers = range(start, min(start + 50, count))
        batch = [rig.message(str(n), chat=f"t{n}", user=user or f"u{n}") for n in numbers]
        await rig.replica.host.accept(batch)
    await settle()


async def start_with_an_idle_agent(rig, *, busy_slots):
    """The chat "vip" is routed to it."""
    plain = await rig.start(turns={"max_concurrent": 20})
    kind = plain.gateway.config.agents["default"].factory
    await plain.stop()
    await rig.start(
        agents={"default": {"max_concurrent": busy_slots}, "idle": {"type": kind}},
        adapters={"chat": {"routes": {"vip": "idle"}}},
    )


async def answer_oldest(agent, times):
    for _ in range(times):
        await next(call for call in agent.calls if call.is_running).answers()


def seated(rig):
    return len(rig.replica.gateway._engine.scheduler.runners)


@pytest.mark.parametrize(
    "settings",
    [{"agents": {"default": {"max_concurrent": 16}}}, {"turns": {"max_concurrent": 16}}],
    ids=["the agent's slots", "the replica's slots and seats"],
)
async def test_slots_go_round_the_senders(rig, agent, settings):
    await rig.start(**settings)
    await flood(rig, 200, user="ann")
    await rig.say("from bob", chat="bob", user="bob")

    await answer_oldest(agent, 2)
    assert "from bob" in agent.running


async def test_a_sender_who_waits_in_the_store_is_found_behind_anothers_backlog(rig, agent):
    await rig.start(turns={"max_concurrent": 2})
    await flood(rig, 300, user="ann")
    rig.replica.gateway.request_stop()
    await rig.say("from bob", chat="bob", user="bob")
    await rig.crash()
    await passes(SIFTED)

    await answer_oldest(agent, 3)
    assert "from bob" in agent.prompts


async def test_a_chat_of_an_idle_agent_is_served_while_hundreds_wait_for_another(rig, agent):
    await start_with_an_idle_agent(rig, busy_slots=1)
    await flood(rig, 600)
    await rig.say("urgent", chat="vip")

    assert agent.running == ["0", "urgent"]
    await passes(SIFTED)
    assert seated(rig) <= 2 * (20 + 64) + 1


async def test_it_is_also_served_from_behind_them_in_the_store(rig, agent):
    await start_with_an_idle_agent(rig, busy_slots=1)
    await flood(rig, 600)
    rig.replica.gateway.request_stop()
    await rig.say("urgent", chat="vip")
    await rig.crash()
    await passes(SIFTED)

    assert "urgent" in agent.running
    assert seated(rig) <= 2 * (20 + 64) + 1


async def test_the_replicas_slots_go_round_the_agents(rig, agent):
    await start_with_an_idle_agent(rig, busy_slots=1000)
    await flood(rig, 100)
    await rig.say("takes the last slot", chat="vip", thread="t")
    await rig.say("urgent", chat="vip")
    assert "urgent" not in agent.running

    await answer_oldest(agent, 2)
    assert "urgent" in agent.running


async def test_a_backlog_that_is_looked_through_keeps_its_order_and_its_timelines(rig, agent):
    await rig.start(turns={"max_concurrent": 1})
    last = None
    for n in range(340):
        last = rig.message(str(n), chat=f"t{n}")
        await rig.replica.host.accept([last])
    commits = rig.replica.store.calls["commit"]
    await passes(2 * SIFTED)
    assert rig.replica.store.calls["commit"] > commits + 300, "it was looked through"
    assert len((await rig.why(last)).timeline) == 1

    await answer_oldest(agent, 90)
    assert agent.prompts == [str(n) for n in range(91)]


async def test_a_backlog_moves_while_newcomers_take_each_seat_that_comes_free(rig, agent):
    await rig.start(turns={"max_concurrent": 1})
    await flood(rig, 140)
    for n in range(280):
        await answer_oldest(agent, 1)
        await rig.say("new", chat=f"n{n}", user=f"n{n}")
        await passes(0.1)

    assert {str(n) for n in range(140)} <= set(agent.prompts)
    assert seated(rig) <= 2 * (1 + 64)


async def test_a_reply_that_is_due_does_not_wait_behind_turns(rig, agent, chat):
    await rig.start(turns={"max_concurrent": 1})
    await rig.say(chat="first")
    chat.before_send.append(TryLater("not now", retry_after=20))
    await agent.call.answers("late")
    await flood(rig, 200)

    await passes(20 + SIFTED)
    assert chat.answers == ["late"]


async def test_a_command_that_comes_while_its_session_is_put_back_still_acts(rig):
    await rig.start(turns={"max_concurrent": 1})
    await flood(rig, 100, user="ann")
    commits, release = rig.replica.store.calls["commit"], rig.replica.store.hold("commit")
    await passes(SIFTED)
    assert rig.replica.store.calls["commit"] > commits, "it is being put back"
    stop = await rig.say("/stop", chat="t99")
    await release()

    assert await rig.outcome(stop) == "handled"


async def test_downloads_go_round_the_senders(rig, agent, chat):
    await rig.start()
    photo = (RemoteFile("photo.png", "image/png", ref="p1", size=11),)
    chat.before_download.extend(slow := [asyncio.Event() for _ in range(9)])
    chat.before_download.extend([None, *(asyncio.Event() for _ in range(20))])
    for n in range(20):
        await rig.say(chat=f"t{n}", attachments=photo)
    await rig.say("from bob", chat="bob", user="bob", attachments=photo)

    for download in slow[:2]:
        download.set()
    await settle()
    assert "from bob" in agent.running


async def test_an_agent_with_no_limit_of_its_own_leaves_a_slot_to_the_others(rig, agent):
    await start_with_an_idle_agent(rig, busy_slots=1000)
    await flood(rig, 200)
    await rig.say("urgent", chat="vip")
    assert (len(agent.running), agent.running[-1]) == (20, "urgent")
