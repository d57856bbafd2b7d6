import pytest

from tests.fakes.acp_agent import FakeAcpAgent


@pytest.fixture
async def fake(tmp_path):
    async with FakeAcpAgent(tmp_path / "agent") as agent:
        yield agent


@pytest.fixture
def settings(fake, settings):
    table = {"type": "acp", "command": fake.command, "quiet_after": 0.1}
    return settings | {"agents": {"default": table}, "recovery": {"drain": 0}}
