import pytest

from tests.unit.agents.ag_ui.helpers import Chat, Server
from turnkeeper_adapters.agents.ag_ui import AgUiAgent


@pytest.fixture
async def server():
    async with Server() as fake:
        yield fake


@pytest.fixture
def chat(host, server):
    return Chat(host.build(AgUiAgent, url=server.origin, history=3))
