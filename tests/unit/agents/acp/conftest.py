import pytest

from tests.fakes.acp_agent import FakeAcpAgent
from tests.unit.agents.acp.helpers import Chat, Host
from turnkeeper_adapters.agents.acp import AcpAgent


@pytest.fixture
async def fake(tmp_path):
    async with FakeAcpAgent(tmp_path / "agent") as agent:
        yield agent


@pytest.fixture
def host(tmp_path):
    (tmp_path / "state").mkdir()
    return Host(tmp_path, tmp_path / "state")


@pytest.fixture
async def build(fake, host):
    """Make an open adapter for the fake. A second one is the gateway after a restart."""
    built = []

    async def make(on=host, *, open=True, **settings):
        # A loaded machine must not pass for an agent that ignores a cancel.
        settings = {"command": fake.command, "cancel_timeout": 60, **settings}
        built.append(AcpAgent(AcpAgent.Settings(**settings), on))
        if open:
            await built[-1].open()
        return built[-1]

    yield make
    for agent in built:
        await agent.close()


@pytest.fixture
async def chat(build):
    return Chat(await build())
