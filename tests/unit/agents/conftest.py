import pytest
from aiohttp import ClientSession

from tests.fakes.http_agent import FakeHttpAgent
from tests.unit.agents.helpers import Host
from turnkeeper_adapters.agents.http import HttpAgent


@pytest.fixture
async def host(tmp_path):
    async with ClientSession() as http:
        yield Host(http, tmp_path)


@pytest.fixture
async def server():
    async with FakeHttpAgent() as server:
        yield server


@pytest.fixture
def agent(host, server):
    return host.build(HttpAgent, url=server.url)
