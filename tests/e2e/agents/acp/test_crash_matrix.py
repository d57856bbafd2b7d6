"""Every way to be cut off, at every point of a turn, with real processes and real signals."""

import sys

import pytest

from tests.e2e.agents.acp import pausing
from tests.e2e.agents.acp.points import POINTS
from tests.e2e.harness import GatewayProcess, eventually
from tests.fakes.acp_agent import is_alive, reply

IDLE_CHAT = 99


class PausingGateway(GatewayProcess):
    def command(self):
        return [sys.executable, pausing.__file__, *super().command()[1:]]


async def ended(process):
    async def probe():
        return not is_alive(process)

    await eventually(probe, "the agent to end")


async def sigkill(gateway, agent):
    await gateway.kill()
    assert is_alive(agent), "the test is to leave an orphan"


async def sigterm(gateway, agent):
    assert await gateway.terminate() == 0


async def agent_signalled_first(gateway, agent):
    agent.terminate()
    await ended(agent)
    await sigterm(gateway, agent)


async def agent_alone_dies(gateway, agent):
    agent.kill()
    await ended(agent)


STRIKES = (sigkill, sigterm, agent_signalled_first, agent_alone_dies)


def cells():
    """Each start costs seconds, so `make test` takes all the points of a strike at once."""
    for strike in STRIKES:
        yield pytest.param(strike, POINTS * 2, id=f"{strike.__name__}-many at once")
        for point in POINTS:
            id = f"{strike.__name__}-{point.name}"
            yield pytest.param(strike, [point], id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(("strike", "points"), list(cells()))
async def test_nothing_is_lost_doubled_or_left_behind(gateways, fake, telegram, strike, points):
    gateway = await gateways(PausingGateway, {"agents": {"default": {"max_concurrent": 50}}}, "it")
    first_chat = 1 + STRIKES.index(strike)
    chats = [point(at, gateway, fake, telegram) for at, point in enumerate(points, first_chat)]

    def behave(prompt):
        return next((chat.behave for chat in chats if chat.owns(prompt)), reply)(prompt)

    fake.behaviour, fake.outlives_its_input = behave, True
    telegram.user_says(IDLE_CHAT, "hello")
    await telegram.until(lambda: telegram.texts(IDLE_CHAT))
    for chat in chats:
        await chat.reach()

    for chat in chats:
        chat.is_struck = True
    await strike(gateway, fake.processes[0].body)
    for chat in chats:
        chat.release()
    if gateway.process.returncode is not None:
        await gateway.start()
    for chat in chats:
        await chat.answered()
    await gateway.idle()

    for chat in chats:
        chat.check()
    assert [prompt.subject for prompt in fake.prompts].count("hello") == 1, "woke an idle session"
    assert not any("Sorry" in text or "lost its memory" in text for text in telegram.texts())
    assert not any(process.survivors for process in fake.processes), "resumed beside an orphan"
    assert await gateway.terminate() == 0
    assert not fake.alive(), "orphan"
