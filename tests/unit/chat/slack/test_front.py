"""What the adapter tells the gateway about a bot's calls and updates."""

import asyncio
import json
import subprocess
import sys

import pytest
from slack_sdk import WebClient

from tests.fakes.chat_host import AdapterServer
from tests.fakes.slack import BOT_TOKEN
from tests.unit.chat.slack.support import both_ways
from turnkeeper import BotReply, BotRequest, Rejected, StoreUnavailable, TryLater, Unconfirmed
from turnkeeper_adapters.chat.slack.front import responses
from turnkeeper_adapters.chat.slack.front.methods import RECEIVING, SHOWING


@pytest.fixture
def front(app):
    return app.adapter.front()


def read(front, method, **params):
    return front.read_call(BotRequest("POST", method, params))


async def receive(slack, app):
    """As `app.start`, for the adapter that stands in front of a bot."""
    app.server = await AdapterServer(app.adapter).__aenter__()
    app.listening = asyncio.create_task(app.adapter.listen())
    if app.adapter._signing_secret:
        slack.deliveries.request_url = app.server.url
        slack.changes.announce()


@pytest.mark.parametrize(
    ("effect", "names"),
    [
        ("creates", "chat.postMessage chat.delete chat.appendStream views.open reactions.add"),
        ("creates", "slackLists.items.create files.completeUploadExternal not.inventedYet"),
        ("sets", "chat.update views.publish assistant.threads.setStatus users.profile.set"),
        ("none", "users.info conversations.replies users.lookupByEmail search.messages"),
        ("none", "files.getUploadURLExternal oauth.v2.exchange apps.manifest.create"),
    ],
)
def test_what_each_method_does(front, effect, names):
    assert {read(front, name).effect for name in names.split()} == {effect}


def test_the_methods_that_are_named_exist_in_the_sdk():
    known = {name.lower().replace("_", ".") for name in dir(WebClient)}
    assert known >= RECEIVING | SHOWING


def test_a_call_is_the_same_as_json_and_as_a_form(front):
    def identity(**params):
        return read(front, "chat.postMessage", **params).identity

    as_json = identity(text="1", blocks=[{"a": 1, "b": 2}], mrkdwn=True, at=5, thread_ts=None)
    for flag in ("1", "true"):
        form = {"at": "5", "mrkdwn": flag, "blocks": '[{"b":2,"a":1}]', "token": BOT_TOKEN}
        assert identity(text="1", **form) == as_json
        assert identity(text="true", **form) != as_json


@pytest.mark.parametrize(
    ("status", "error", "verdict"),
    [
        (429, "ratelimited", TryLater),
        (200, "token_revoked", TryLater),
        (502, None, Unconfirmed),
        (200, "service_unavailable", Unconfirmed),
        (200, "missing_scope", Rejected),
        (200, "unknown_method", Rejected),
        (200, "not_allowed_token_type", Rejected),
        (200, "internal_error", Rejected),
        (404, None, Rejected),
    ],
)
def test_a_call_waits_only_for_what_will_pass(front, status, error, verdict):
    body = json.dumps({"ok": False, "error": error}).encode() if error else b"<html>"
    with pytest.raises(verdict) as raised:
        front.judge(read(front, "chat.postMessage"), BotReply(status, body, {"retry-after": "7"}))
    assert status != 429 or raised.value.retry_after == 7


def test_a_repeat_that_finds_its_work_done_is_a_success(front):
    call = read(front, "chat.delete")
    assert front.as_repeat(call, BotReply(200, b'{"ok": false, "error": "message_not_found"}'))
    assert not front.as_repeat(call, BotReply(200, b'{"ok": false, "error": "is_archived"}'))


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("turnkeeper_adapters.chat.slack", "turnkeeper_adapters.chat.slack.front"),
        ("turnkeeper.bots.bolt", "turnkeeper.engine"),
    ],
)
def test_neither_side_imports_what_it_does_not_need(module, unwanted):
    code = f"import sys, {module}; sys.exit({unwanted!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_doctor_asks_a_bot_for_no_scope(slack, app, front):
    slack.methods.scopes = {"commands"}
    assert (await app.adapter.check()).endswith("without chat:write, nobody gets a notice")


@both_ways
async def test_a_response_taken_by_another_replica_is_in_the_acknowledgement_and_only_there(
    slack, host, app, front, ann, dm, monkeypatch
):
    monkeypatch.setattr(responses, "_PATIENCE", 60)
    await receive(slack, app)
    command = slack.workspace.slash(dm, ann, "it")
    await host.until(lambda: host.messages)
    for _ in range(2):  # As after a restart.
        other = app.build().front()
        await other.take_response(host.messages[0].update, BotReply(200, b"Noted.", {}), {})
    await slack.settled()
    assert command.reply == {"text": "Noted."}
    assert not slack.workspace.from_bot(dm)


async def test_what_could_not_be_stored_is_not_acknowledged(slack, host, app, front, ann):
    host.failure = StoreUnavailable("down")
    sent = slack.workspace.shortcut(ann, "form")
    await receive(slack, app)
    with pytest.raises(StoreUnavailable):
        await app.listening
    assert not sent.acknowledged
