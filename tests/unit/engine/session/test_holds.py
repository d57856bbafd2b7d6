"""A conversation that a local agent process has loaded, and what it does between turns."""

import pytest

from tests.unit.engine.clock import passes, settle
from turnkeeper import AgentInterrupted, Work


@pytest.fixture
def revocations():
    return []


@pytest.fixture
async def hold(rig, agent, revocations):
    await rig.start()
    await rig.say()
    hold = agent.call.host.hold(agent.call.request, lambda: revocations.append(True))
    await agent.call.emits(Work("w", "a build"))
    await agent.call.answers("started")
    return hold


async def test_a_stir_is_one_turn_of_the_agents_own(hold, agent, chat):
    hold.stir()
    hold.stir()
    await settle()
    await agent.call.answers("done")

    assert [call.request.mode for call in agent.calls] == ["new", "attach"]
    assert chat.texts == ["started", "done"]


async def test_new_revokes_it(hold, rig, agent, revocations):
    await passes(6)
    assert revocations == []

    await rig.say("/new")
    hold.stir()
    await settle()
    assert (revocations, len(agent.calls)) == ([True], 1)


async def test_work_that_died_with_its_process_is_checked_on(hold, agent):
    hold.release(died=True)
    await settle()
    assert (agent.call.request.mode, "a build" in agent.call.request.text) == ("continue", True)


async def test_a_turn_that_is_over_cannot_take_one(hold, agent):
    with pytest.raises(AgentInterrupted):
        agent.call.host.hold(agent.call.request, lambda: None)
