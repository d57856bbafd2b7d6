import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.fakes import chat_host
from tests.fakes.discord import FakeDiscord
from turnkeeper_adapters.chat.discord import DiscordAdapter, api, events

host, heard = chat_host.host, chat_host.heard


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not pass for a slow Discord."""
    monkeypatch.setattr(events, "_PRESS_DEADLINE", 60)
    monkeypatch.setattr(api, "_GLANCE_DEADLINE", 60)


@pytest.fixture
async def fake():
    async with FakeDiscord() as fake:
        yield fake


@pytest.fixture
def world(fake):
    return fake.world


@pytest.fixture
def boot(fake, host):
    """Makes an adapter that shares nothing with earlier ones but the store."""

    def boot(**settings):
        settings = {"token": fake.token, "base_url": fake.base_url, **settings}
        return DiscordAdapter(DiscordAdapter.Settings(**settings), host)

    return boot


@pytest.fixture
def adapter(boot):
    return boot()


@pytest.fixture
def listening(boot, fake, host):
    """One run of a new adapter, from when it receives. If it fails, so does the test."""

    @asynccontextmanager
    async def listening():
        beats = host.beats
        async with asyncio.TaskGroup() as tasks:
            listener = tasks.create_task(boot().listen())
            await host.until(lambda: host.beats > beats)
            yield
            listener.cancel()
        await fake.until(lambda: not fake.gateway.links)

    return listening


@pytest.fixture
def stored(world, host, listening, heard):
    """What is stored for whatever `act` does."""

    async def stored(act):
        async with listening():
            act()
            world.say(world.channel(), "the end")
            await heard("the end")
        return host.items[:-1]

    return stored
