"""What a reload applies, and what becomes of the agents and adapters that it replaces."""

import asyncio

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import AgentUnavailable, Attachable, TryLater, Work


async def test_access_changes_without_anything_being_built_or_connected(fleet, rig, agent, chat):
    await fleet.start(adapters={"chat": {"allow": ["ann"]}})
    await fleet.say("from ann")
    behind_her = await fleet.say("again")
    refused = await fleet.say("too soon", user="bob", chat="c2")

    await fleet.reload(adapters={"chat": {"allow": ["bob"]}})
    await fleet.say("from bob", user="bob", chat="c2")
    await agent.calls[0].answers("for ann")
    await passes(10)

    assert (agent.prompts, chat.answers) == (["from ann", "from bob"], ["for ann"])
    assert [await rig.outcome(each) for each in (refused, behind_her)] == ["refused"] * 2
    assert (fleet.noted("open"), fleet.noted("close"), chat.connections) == ([], [], 1)
    assert [(mark, settings.allow) for mark, settings in fleet.told] == [("c1", {"bob"})]


async def test_notices_limits_and_routes_apply_to_the_next_message(fleet, agent, chat):
    await fleet.start()
    await fleet.reload(
        notices={"too_long": "At most {limit}."},
        limits={"text": 5},
        turns={"work_timeout": 77},
        agents={"coder": fleet.agent("coder")},
        adapters={"chat": {"routes": {"c2": "coder"}}},
    )
    await fleet.say("far too long")
    await fleet.say("short", chat="c2")
    await agent.call.answers()

    assert chat.texts == ["At most 5.", "the answer"]
    assert fleet.noted("run") == fleet.noted("open") == ["coder"]
    assert (fleet.hosts["c1"].limits.text, fleet.hosts["a1"].work_timeout) == (5, 77)


@pytest.mark.parametrize("table", ["turns", "agent"])
async def test_slots_follow_at_once_and_count_the_turns_that_are_running(fleet, agent, table):
    def slots(count):
        if table == "turns":
            return {"turns": {"max_concurrent": count}}
        return {"agents": {"default": {"max_concurrent": count, "mark": f"for {count}"}}}

    await fleet.start(**slots(2))
    for text in "abcd":
        await fleet.say(text, chat=text)
    await fleet.reload(**slots(3))
    assert agent.running == ["a", "b", "c"]

    await fleet.reload(**slots(1))
    await fleet.say("e", chat="e")
    await agent.calls[0].answers()
    await agent.calls[1].answers()
    assert agent.running == ["c"]
    await agent.calls[2].answers()
    assert agent.running == ["d"]
    assert fleet.noted("run")[-1] == ("a1" if table == "turns" else "for 1")


async def test_a_turn_ends_on_the_agent_that_it_began_with_which_is_then_closed(fleet, agent, chat):
    await fleet.start()
    await fleet.say("first")
    await agent.call.emits(Attachable())
    await fleet.say("second")

    await fleet.reload(agents={"default": {"mark": "a2"}})
    await passes(30)
    assert (agent.running, fleet.noted("close")) == (["first"], [])
    await agent.call.answers()
    await passes(10)

    assert fleet.noted("run") == ["a1", "a2"]
    assert fleet.events[-2:] == ["release a1", "close a1"]
    assert (chat.texts, [call.request.attempt for call in agent.calls]) == (["the answer"], [1, 1])


async def test_a_stop_reaches_the_agent_that_has_the_work(fleet, agent):
    await fleet.start()
    await fleet.say()
    await agent.call.emits(Attachable())
    await fleet.reload(agents={"default": {"mark": "a2"}})
    await fleet.say("/stop")
    await passes(2)
    assert (fleet.noted("cancel"), fleet.noted("close")) == (["a1"], ["a1"])


async def test_a_turn_that_waits_for_a_broken_agent_gets_the_mended_one(fleet, rig, agent):
    await fleet.start()
    agent.refusals.append(AgentUnavailable("wrong address", retry_after=3))
    await fleet.say()
    assert await rig.problems() == {"agent default": "wrong address"}

    await fleet.reload(agents={"default": {"mark": "a2"}})
    assert await rig.problems() == {}
    await passes(5)
    assert fleet.noted("run") == ["a1", "a2"]


async def test_an_earlier_process_keeps_only_the_conversations_that_it_works_in(fleet, agent):
    await fleet.start()
    revoked, holds = [], {}
    for name in ("idle", "working"):
        await fleet.say(chat=name)
        call = agent.call
        holds[name] = call.host.hold(call.request, lambda name=name: revoked.append(name))
        await call.emits(*([Work("build")] if name == "working" else []))
        await call.answers()

    await fleet.reload(agents={"default": {"mark": "a2"}})
    await passes(60)
    assert (revoked, fleet.noted("close")) == (["idle"], [])
    await fleet.say("how is it going?", chat="working")
    await agent.call.answers()
    holds["working"].stir()
    await passes(1)
    await agent.call.emits(Work("build", status="done"))
    await passes(5)
    await agent.call.answers("built")
    await passes(2)
    await fleet.say(chat="working")

    assert fleet.noted("run") == ["a1"] * 4 + ["a2"]
    assert (revoked, fleet.noted("close")) == (["idle", "working"], ["a1"])


async def test_a_removed_agent_finishes_the_turns_that_were_opened_for_it(fleet, agent, chat):
    await fleet.start(
        agents={"old": fleet.agent("old", max_concurrent=1)}, adapters={"chat": {"agent": "old"}}
    )
    agent.refusals.append(AgentUnavailable("busy", retry_after=4))
    await fleet.say("put off", chat="c3")
    await fleet.say("running")
    await fleet.say("lacks a slot", chat="c2")
    await fleet.say("queued")

    await fleet.reload(agents={"old": None}, adapters={"chat": {"agent": None}})
    for _ in range(14):
        for call in [each for each in agent.calls if each.is_running]:
            await call.answers()
        await passes(0.5)

    assert dict(zip(agent.prompts, fleet.noted("run"), strict=True)) == {
        "put off": "old",
        "running": "old",
        "lacks a slot": "old",
        "queued": "a1",
    }
    assert (len(chat.answers), fleet.noted("close")) == (4, ["old"])
    assert list((await fleet.gateway.health())["agents"]) == ["default"]


async def test_a_rebuilt_adapter_delivers_what_runs_and_the_earlier_ends_its_send(
    fleet, rig, agent, chat
):
    await fleet.start()
    await fleet.say(chat="sending")
    chat.before_send.append(taken := asyncio.Event())
    await agent.call.answers("first")
    await fleet.say(chat="running")

    await fleet.reload(adapters={"chat": {"mark": "c2"}})
    assert chat.listeners == [fleet.hosts["c2"]]
    await agent.call.answers("second")
    await passes(10)
    assert fleet.noted("close") == []
    taken.set()
    await passes(2)

    assert fleet.events[-3:] == ["sent by c2", "sent by c1", "close c1"]
    assert (chat.texts, await rig.problems()) == (["second", "first"], {})


async def test_a_removed_adapter_stops_receiving_and_answers_all_that_it_has(
    fleet, rig, agent, chat
):
    await fleet.start(
        turns={"max_concurrent": 1},
        agents={"its": fleet.agent("its")},
        adapters={"chat": {"agent": "its"}, "other": fleet.chat("other")},
    )
    crowd = [rig.message(chat=str(number)) for number in range(80)]  # More than there are seats.
    await fleet.hosts["c1"].accept(crowd)
    await fleet.say("behind another", chat="0")

    await fleet.reload(agents={"its": None}, adapters={"chat": None})
    assert chat.listeners == [fleet.hosts["other"]]
    await passes(10)
    while agent.running:
        await agent.call.answers()
    await passes(5)

    assert (len(chat.answers), set(fleet.noted("run"))) == (81, {"its"})
    assert (fleet.noted("close"), await rig.problems()) == (["c1", "its"], {})
    assert list((await fleet.gateway.health())["adapters"]) == ["other"]


async def test_what_a_removed_adapter_cannot_finish_is_named_and_waits_for_its_return(
    fleet, rig, agent, chat
):
    await fleet.start(adapters={"other": fleet.chat("other")})
    await fleet.say()
    chat.before_send.append(TryLater("rate limit", retry_after=60))
    await agent.call.answers()

    await fleet.reload(adapters={"chat": None})
    await passes(3)
    assert (await rig.problems())["stranded messages"].startswith("1 open for the adapter chat")

    await fleet.reload(adapters={"chat": fleet.chat("back")})
    assert await rig.problems() == {}
    await passes(60)
    assert (fleet.noted("sent by"), chat.answers) == (["back"], ["the answer"])


async def test_what_is_brought_back_before_it_has_gone_stays(fleet, agent, chat):
    await fleet.start(agents={"spare": fleet.agent("spare")}, adapters={"b": fleet.chat("b")})
    whole = fleet.settings
    await fleet.reload(agents={"spare": None}, adapters={"chat": None})
    await fleet.reload(**whole)
    await passes(30)
    await fleet.say()
    await agent.call.answers()

    assert (len(chat.listeners), chat.answers, fleet.noted("close")) == (2, ["the answer"], [])


async def test_a_peer_takes_over_the_poller_that_is_removed_here(fleet, rig, chat):
    await fleet.start(adapters={"other": fleet.chat("other")})
    await rig.start("b", adapters={"chat": {"mark": "peer"}, "other": None})
    assert fleet.hosts["peer"] not in chat.listeners

    await fleet.reload(adapters={"chat": None})
    await passes(1)
    assert chat.listeners == [fleet.hosts["other"], fleet.hosts["peer"]]


async def test_a_change_of_route_leaves_no_seat_behind(fleet, agent):
    await fleet.start(agents={"coder": fleet.agent("coder")})
    await fleet.say()
    hold = agent.call.host.hold(agent.call.request, lambda: None)
    await agent.call.answers()
    await fleet.reload(adapters={"chat": {"agent": "coder"}})
    hold.release()
    await passes(1)
    assert set(fleet.gateway._engine.capacity.resting.values()) == {0}
