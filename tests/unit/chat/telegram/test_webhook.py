import asyncio
import json

import pytest

from tests.fakes.chat_host import AdapterServer
from turnkeeper import SetupError, StoreUnavailable, TryLater, Unreadable

SECRET = "s3cret"


@pytest.fixture
async def server(make_adapter):
    async with AdapterServer() as server:
        settings = {"webhook_url": server.url, "webhook_secret": SECRET, "poll_timeout": 0.02}
        server.adapter = make_adapter(**settings)
        server.adapter._source._deadline = 60  # So short a poll_timeout leaves a call only 3 s.
        yield server


@pytest.fixture
def post(telegram, host, server):
    async def post(body=None, secret=SECRET):
        body = body or json.dumps({"update_id": 1, "message": telegram.user_says(7, "hi").raw})
        headers = {} if secret is None else {"X-Telegram-Bot-Api-Secret-Token": secret}
        async with host.http.post(server.url, data=body, headers=headers) as response:
            return response.status

    return post


@pytest.mark.parametrize("secret", [None, "", "s3cre", "s3cret2", "sécret"])
async def test_a_wrong_secret_gets_401_and_stores_nothing(host, post, secret):
    assert (await post(secret=secret), host.items) == (401, [])


async def test_a_polling_adapter_takes_no_requests(host, server, adapter, post):
    server.adapter = adapter
    assert (await post(), host.items) == (404, [])


async def test_a_replica_that_never_listened_acknowledges_only_what_it_stored(telegram, host, post):
    telegram.fail("getMe", 502)
    assert await post() == 503
    host.failure = StoreUnavailable("down")
    assert await post() == 503
    host.failure = None
    assert (await post(), len(host.messages)) == (200, 1)


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"update_id": 1, "something_new": {}}'])
async def test_what_cannot_be_read_is_recorded_and_acknowledged(host, post, body):
    assert await post(body) == 200
    assert [type(item) for item in host.items] == [Unreadable]


async def test_the_backlog_is_kept_and_a_failing_delivery_is_named(telegram, host, server):
    telegram.user_says(7, "hello")
    assert await server.adapter.check() == "@keeper_bot, whose webhook will be set at start"
    host.failure = StoreUnavailable("down")
    for call in (server.adapter.listen, server.adapter.check):
        with pytest.raises(TryLater, match=r"cannot deliver to webhook_url.*503"):
            await call()
    host.failure = None
    await telegram.until(lambda: not telegram.unconfirmed)
    assert [message.text for message in host.messages] == ["hello"]
    assert await server.adapter.check() == "@keeper_bot, whose webhook is set"


async def test_a_webhook_that_was_taken_away_is_named(telegram, host, server):
    listening = asyncio.create_task(server.adapter.listen())
    await host.until(lambda: host.beats)
    telegram.webhook = None
    with pytest.raises(TryLater, match="another program changed"):
        await listening


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"webhook_url": "http://127.0.0.1:1"}, "webhook_secret"),
        ({"webhook_url": "http://127.0.0.1:1", "webhook_secret": "a+b="}, "webhook_secret"),
        ({"webhook_secret": SECRET}, "webhook_url"),
    ],
)
async def test_half_a_webhook_is_a_setup_error(make_adapter, settings, key):
    with pytest.raises(SetupError) as caught:
        make_adapter(**settings)
    assert caught.value.key == key
