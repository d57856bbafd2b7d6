import secrets
from contextlib import AsyncExitStack

import pytest

from tests.e2e.harness import WEBHOOK, EmbeddedGateway, GatewayProcess, merged
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.receiver import Receiver
from tests.fakes.redis.server import RedisServer
from tests.fakes.telegram import FakeTelegram


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def own_redis(tmp_path):
    """For tests that kill or reconfigure it."""
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def either_store(request):
    """Runs the test on each store. The gateway fixtures take it up."""
    if request.param == "sqlite":
        return {}
    return {"store": request.getfixturevalue("shared_redis").url, "namespace": secrets.token_hex(6)}


@pytest.fixture
async def agent():
    async with FakeHttpAgent() as fake:
        yield fake


@pytest.fixture
async def replies():
    async with Receiver() as fake:
        yield fake


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture
def settings(request, agent, replies):
    """An http agent and a webhook adapter, with Telegram and a store if the test asks for them."""
    base = {
        "agents": {"default": {"type": "http", "url": agent.url}},
        "adapters": {"api": {**WEBHOOK, "reply_url": replies.url}},
    }
    if "telegram" in request.fixturenames:
        fake = request.getfixturevalue("telegram")
        table = {"token": fake.token, "base_url": fake.url, "allow": ["*"], "stream": False}
        base["adapters"]["telegram"] = table | {"comment_wait": 0}
    if "either_store" in request.fixturenames:
        base |= request.getfixturevalue("either_store")
    return base


@pytest.fixture
async def gateways(tmp_path, settings):
    async with AsyncExitStack() as stack:

        async def start(kind, changes, name, **options):
            gateway = kind(tmp_path / name, merged(settings, changes), **options)
            return await stack.enter_async_context(gateway)

        yield start


@pytest.fixture
def run(gateways):
    """Start the real `turnkeeper run`, with changes to the settings."""

    def start(name="gateway", env=None, **changes):
        return gateways(GatewayProcess, changes, name, env=env)

    return start


@pytest.fixture
def embed(gateways):
    """Start a gateway inside the test's loop, with changes to the settings."""

    def start(name="gateway", wrap_store=lambda store: store, **changes):
        return gateways(EmbeddedGateway, changes, name, wrap_store=wrap_store)

    return start
