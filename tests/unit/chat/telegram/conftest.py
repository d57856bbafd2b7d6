import asyncio

import pytest

from tests.fakes import chat_host
from tests.fakes.telegram import FakeTelegram
from turnkeeper_adapters.chat.telegram import TelegramAdapter, menu, receiving

host = chat_host.host


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not pass for a slow Telegram."""
    for module in (menu, receiving):
        monkeypatch.setattr(module, "COURTESY_DEADLINE", 60)


@pytest.fixture
async def telegram():
    async with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
def make_adapter(telegram, host):
    def make(**settings):
        settings = {"token": telegram.token, "base_url": telegram.url} | settings
        return TelegramAdapter(TelegramAdapter.Settings(**settings), host)

    return make


@pytest.fixture
def adapter(make_adapter):
    return make_adapter()


@pytest.fixture
async def listen(make_adapter):
    """Starts an adapter listening, until the test ends."""
    tasks = []

    def start(**settings):
        tasks.append(asyncio.create_task(make_adapter(**settings).listen()))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture
def received(telegram, host, listen):
    """Listens until every update is confirmed, and returns what was stored."""

    async def receive():
        listen()
        await telegram.until(lambda: not telegram.unconfirmed)
        return host.items

    return receive
