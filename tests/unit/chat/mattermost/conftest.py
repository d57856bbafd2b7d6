import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.fakes import chat_host
from tests.fakes.mattermost import FakeMattermost
from turnkeeper_adapters.chat.mattermost import MattermostAdapter, posts

host, heard = chat_host.host, chat_host.heard


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not pass for a slow Mattermost."""
    monkeypatch.setattr(posts, "_GLANCE_DEADLINE", 60)


@pytest.fixture
async def fake():
    async with FakeMattermost() as fake:
        yield fake


@pytest.fixture
def world(fake):
    return fake.world


@pytest.fixture
def boot(fake, host):
    """Makes an adapter that shares nothing with earlier ones but the store."""

    def boot(**settings):
        settings = {"token": fake.token, "base_url": fake.base_url, "heartbeat": 0.05, **settings}
        return MattermostAdapter(MattermostAdapter.Settings(**settings), host)

    return boot


@pytest.fixture
def adapter(boot):
    return boot()


@pytest.fixture
def pulse(world, host):
    """Waits until the cursor has reached the present, by the answer to a ping."""

    async def pulse():
        now, key = world.now(), f"reached/{world.bot['id']}"
        await host.until(lambda: int(host.state[key].split()[1]) > now)

    return pulse


@pytest.fixture
def listening(boot, fake, host):
    """One run of a new adapter, from when it has caught up. If it fails, so does the test."""

    @asynccontextmanager
    async def listening(**settings):
        caught_up = fake.sockets.pings + 2
        async with asyncio.TaskGroup() as tasks:
            listener = tasks.create_task(boot(**settings).listen())
            await fake.until(lambda: fake.sockets.pings >= caught_up)
            yield
            listener.cancel()
        await fake.until(lambda: not fake.sockets.links)

    return listening


@pytest.fixture
def catch_up(host, listening):
    """Starts, catches up and stops. Returns the texts of all that is stored."""

    async def catch_up():
        async with listening():
            return [message.text for message in host.messages]

    return catch_up


@pytest.fixture
def stored(world, host, listening, heard):
    """What is stored for whatever `act` does."""

    async def stored(act):
        async with listening():
            act()
            world.say(world.dm(), "the end")
            await heard("the end")
        return host.items[:-1]

    return stored
