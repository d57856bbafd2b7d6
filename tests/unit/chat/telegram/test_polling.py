import asyncio
import json
from types import SimpleNamespace

import pytest

from turnkeeper import (
    Checks,
    Downloads,
    Edits,
    Listens,
    PlatformError,
    ShowsTyping,
    StoreUnavailable,
    Unreadable,
)
from turnkeeper_adapters.kit import polling


def texts(host):
    return [message.text for message in host.messages]


async def test_it_offers_the_optional_protocols(adapter):
    assert all(
        isinstance(adapter, kind) for kind in (Checks, Downloads, Edits, Listens, ShowsTyping)
    )


async def test_a_backlog_of_several_batches_arrives_in_order(telegram, host, received):
    said = [telegram.user_says(7, f"message {n}").text for n in range(250)]
    await received()
    assert texts(host) == said


async def test_nothing_is_confirmed_while_the_store_is_down(telegram, host, listen, received):
    telegram.user_says(7, "hello")
    host.failure = StoreUnavailable("down")
    with pytest.raises(StoreUnavailable):
        await listen()
    assert (len(telegram.unconfirmed), host.beats) == (1, 0)
    host.failure = None
    await received()
    assert texts(host) == ["hello"]


async def test_a_batch_stored_but_not_confirmed_comes_again_under_the_same_ids(
    telegram, host, listen, received
):
    telegram.user_says(7, "hello")
    telegram.drop("getUpdates", when=lambda params: "offset" in params)
    with pytest.raises(PlatformError):
        await listen()
    assert len(telegram.unconfirmed) == 1
    await received()
    assert texts(host) == ["hello"]


async def test_no_message_is_skipped_when_update_ids_restart_lower(telegram, host, received):
    telegram.user_says(7, "before")
    await received()
    await telegram.until(lambda: telegram.open_poll)
    await telegram.restart_update_ids()
    telegram.user_says(7, "after")
    await telegram.until(lambda: not telegram.unconfirmed)
    assert texts(host) == ["before", "after"]


async def test_another_bot_with_the_same_ids_is_not_a_repeat(telegram, host, listen, received):
    other = telegram.add_bot()
    assert telegram.user_says(7, "first").id == other.user_says(7, "second").id
    await received()
    listen(token=other.token)
    await other.until(lambda: not other.unconfirmed)
    assert texts(host) == ["first", "second"]


async def test_it_beats_before_the_first_long_poll(telegram, host, listen):
    telegram.allowed_updates = {"callback_query"}
    listen()
    await telegram.until(lambda: telegram.open_poll)
    assert host.beats == 1
    kinds = ["message", "edited_message", "callback_query", "stopped_message_generation"]
    assert telegram.calls_to("getUpdates") == [
        {"timeout": 0, "allowed_updates": kinds},
        {"timeout": 25, "allowed_updates": kinds},
    ]


@pytest.mark.parametrize("result", [[], [{"update_id": 1}], [{"update_id": "x"}]])
async def test_it_rests_when_polls_return_at_once_and_get_nowhere(
    telegram, listen, monkeypatch, result
):
    rest = asyncio.get_running_loop().create_future()

    async def sleep(seconds):
        rest.set_result(seconds)
        await asyncio.Event().wait()

    monkeypatch.setattr(polling, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(polling, "monotonic", lambda: 0)
    telegram.answer("getUpdates", {"ok": True, "result": result}, times=None)
    listen()
    assert await asyncio.wait_for(rest, 30) == 1
    assert len(telegram.calls_to("getUpdates")) == 2


@pytest.mark.slow
async def test_a_hung_poll_ends_with_its_cause(telegram, host, listen):
    telegram.hang_polls()
    with pytest.raises(PlatformError, match="did not answer within 4 s"):
        await listen(poll_timeout="200ms")
    assert host.beats == 0


async def test_a_second_poller_is_named(telegram, listen):
    first = listen()
    await telegram.until(lambda: telegram.open_poll)
    listen()
    with pytest.raises(PlatformError, match=r"another program is polling.*409.*stop it"):
        await first


async def test_a_webhook_is_named_and_left_alone_with_its_backlog(telegram, listen):
    telegram.user_says(7, "hello")
    telegram.webhook = f"{telegram.url}/hook"
    with pytest.raises(PlatformError, match=r"has a webhook.*deleteWebhook"):
        await listen()
    assert [call.method for call in telegram.calls] == ["getMe", "getMyCommands", "getUpdates"]
    assert len(telegram.unconfirmed) == 1


@pytest.mark.parametrize(
    ("token", "fix"),
    [("1:wrong", "BotFather"), ("no token/at?all#", "check the token")],
)
async def test_a_bad_token_is_named(listen, token, fix):
    with pytest.raises(PlatformError, match=fix):
        await listen(token=token)


@pytest.mark.parametrize("method", ["getMe", "getUpdates"])
@pytest.mark.parametrize(
    "body", [b"<html>", b"[" * 5000, [], {"ok": True, "result": 1}], ids=range(4)
)
async def test_a_server_that_is_not_telegram_is_named(telegram, listen, method, body):
    telegram.answer(method, body)
    with pytest.raises(PlatformError, match="check base_url"):
        await listen()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b'"cut \\ud83d"', "cut \ufffd"),
        (b'"not \xff UTF-8"', "not \ufffd UTF-8"),
        (b'"deep ]", "extra": ' + b'[{"a":' * 5000 + b'"]\\""' + b"}]" * 5000, "deep ]"),
        (b'"long", "date": ' + b"9" * 5000, "long"),
    ],
    ids=["surrogate", "bytes", "depth", "digits"],
)
async def test_json_that_a_parser_would_refuse_is_repaired(telegram, host, received, value, text):
    for said in ("before", "BAD", "after"):
        telegram.user_says(7, said)
    batch = json.dumps({"ok": True, "result": telegram.unconfirmed}).encode()
    telegram.answer("getUpdates", batch.replace(b'"BAD"', value))
    await received()
    assert texts(host) == ["before", text, "after"]


async def test_unreadable_updates_are_recorded_and_block_nobody(telegram, host, received):
    first = telegram.user_says(7, "before")
    for update in (
        {"edited_message": first.raw | {"text": "private words"}},
        {"something_new": {"text": "private words"}},
        {"message": "private words"},
        {"message": first.raw | {"chat": {"id": True}}},
        {"message": first.raw | {"message_id": 90, "from": None}},
        {"message": first.raw | {"message_id": 91, "text": ["private words"]}},
        {"update_id": None},
        {"stopped_message_generation": {"chat": {"id": 7}, "draft_id": "private words"}},
        {"callback_query": {"id": "1", "from": {"id": 7}, "data": "private words"}},
    ):
        telegram.push(update)
    telegram.user_says(-5, new_chat_title="private words")
    telegram.user_says(7, "after")
    unreadable = [item for item in await received() if isinstance(item, Unreadable)]
    # A user's message that cannot be read is blank, which earns a notice.
    assert texts(host) == ["before", "", "after"]
    assert len(unreadable) == 9
    assert "private" not in repr(unreadable)
