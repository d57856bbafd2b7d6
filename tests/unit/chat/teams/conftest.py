import pytest

from tests.fakes import chat_host
from tests.fakes.teams import FakeTeams
from turnkeeper_adapters.chat.teams import TeamsAdapter

host = chat_host.host


@pytest.fixture
async def fake():
    async with FakeTeams() as fake:
        yield fake


@pytest.fixture
def build(fake, host):
    """Adapters from here share one store, as replicas do."""
    return lambda **table: TeamsAdapter(TeamsAdapter.Settings(**fake.table | table), host)


@pytest.fixture
async def server(fake, build):
    async with chat_host.AdapterServer(build()) as server:
        fake.endpoint = server.url
        yield server


@pytest.fixture
def ann(fake, server):
    return fake.open()
