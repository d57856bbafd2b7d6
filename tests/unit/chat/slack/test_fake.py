"""slack-sdk's clients work against the fake, so it speaks Slack's protocol and not only ours."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import Block, TableBlock
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from tests.fakes.slack import APP_TOKEN, BOT, BOT_TOKEN, SIGNING_SECRET
from tests.fakes.slack.workspace import TEAM
from tests.unit.chat.slack.support import MENTION, TABLE, part
from turnkeeper import Button


@pytest.fixture
def client(slack, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)  # slack-sdk would send loopback calls there.
    return AsyncWebClient(BOT_TOKEN, base_url=f"{slack.base_url}/", retry_handlers=[])


async def test_the_web_client_posts_edits_pages_and_deletes(client, channel):
    assert (await client.auth_test())["user_id"] == BOT
    metadata = {"event_type": "note", "event_payload": {"n": 1}}
    stamps = [
        (await client.chat_postMessage(channel=channel, text=text, metadata=metadata))["ts"]
        for text in "abcd"
    ]
    await client.chat_postMessage(channel=channel, text="reply", thread_ts=stamps[0])
    await client.chat_update(channel=channel, ts=stamps[1], text="B")
    await client.chat_delete(channel=channel, ts=stamps[2])

    pages = await client.conversations_history(channel=channel, limit=2)
    assert [[m["text"] for m in page["messages"]] async for page in pages] == [["d", "B"], ["a"]]
    thread = await client.conversations_replies(
        channel=channel, ts=stamps[0], include_all_metadata=True
    )
    assert [m["text"] for m in thread["messages"]] == ["a", "reply"]
    assert thread["messages"][0]["metadata"] == metadata
    with pytest.raises(SlackApiError, match="channel_not_found"):
        await client.chat_postMessage(channel="C404", text="x")


async def test_the_web_client_uploads(slack, client, channel):
    await client.files_upload_v2(channel=channel, filename="a.txt", content=b"bytes")
    [message] = slack.workspace.from_bot(channel)
    assert slack.workspace.contents[message["files"][0]["id"]] == b"bytes"


async def test_the_socket_mode_client_receives_and_acknowledges(slack, client, channel, ann):
    socket, kinds = SocketModeClient(APP_TOKEN, web_client=client), []

    async def listener(socket, request):
        kinds.append(request.payload.get("event", {}).get("type", request.type))
        await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    socket.socket_mode_request_listeners.append(listener)
    slack.workspace.write(channel, ann, f"{MENTION} hi")
    slack.workspace.slash(channel, ann, "help")
    try:
        async with asyncio.timeout(60):
            await socket.connect()
        await slack.settled()
    finally:
        await socket.close()
    assert sorted(kinds) == ["app_mention", "message", "slash_commands"]


async def test_pushed_events_pass_the_signature_verifier(slack, dm, ann):
    verdicts = []

    async def receive(request):
        verifier = SignatureVerifier(SIGNING_SECRET)
        verdicts.append(verifier.is_valid_request(await request.read(), request.headers))
        return web.Response()

    async with RawTestServer(receive, host="127.0.0.1") as server:
        slack.deliveries.request_url = server.make_url("/")
        slack.workspace.write(dm, ann, "Grüße")
        await slack.settled()
    assert verdicts == [True]


@pytest.mark.parametrize(
    ("rich", "kind"), [(None, "rich_text"), ("*x*", "section"), ("<markdown>**x**", "markdown")]
)
async def test_the_adapters_blocks_pass_the_sdks_validation(slack, app, dm, rich, kind):
    buttons = tuple(Button("y" * 99, f"/retry {n}") for n in range(app.adapter.traits.buttons))
    await app.adapter.send(part(dm, "x" * 12_000, rich=rich, buttons=buttons))
    [message] = slack.workspace.from_bot(dm)
    blocks = [block.to_dict() for block in Block.parse_all(message["blocks"])]
    assert [block["type"] for block in blocks] == [kind, "actions"]
    assert blocks == message["blocks"]


def test_the_pasted_table_passes_the_sdks_validation():
    assert TableBlock(rows=TABLE["rows"]).to_dict() == TABLE


async def test_the_sdks_streamer_starts_appends_and_stops(slack, client, channel, ann):
    thread = slack.workspace.write(channel, ann, "topic")
    with pytest.raises(SlackApiError, match="missing_recipient_user_id"):
        await client.chat_startStream(channel=channel, thread_ts=thread)
    to = {"recipient_user_id": ann, "recipient_team_id": TEAM}
    stream = await client.chat_stream(channel=channel, thread_ts=thread, buffer_size=1, **to)
    ts = (await stream.append(markdown_text="one "))["ts"]
    await stream.append(markdown_text="two ")
    with pytest.raises(SlackApiError, match="streaming_state_conflict"):
        await client.chat_update(channel=channel, ts=ts, text="other")
    await stream.stop(markdown_text="three")
    assert [message["text"] for message in slack.workspace.from_bot(channel)] == ["one two three"]
    with pytest.raises(SlackApiError, match="message_not_in_streaming_state"):
        await client.chat_appendStream(channel=channel, ts=ts, markdown_text="four")


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_the_web_client_shows_work_and_asks_for_names(slack, client, channel, ann):
    ts, there = slack.workspace.write(channel, ann, "topic"), slack.workspace.conversations[channel]
    await client.assistant_threads_setStatus(channel_id=channel, thread_ts=ts, status="is busy")
    await client.agents_sessions_setStatus(channel_id=channel, thread_ts=ts, status="active")
    await client.reactions_add(channel=channel, timestamp=ts, name="eyes")
    assert (there.status, there.sessions) == ({ts: "is busy"}, {ts: "active"})
    assert there.messages[ts]["reactions"][0]["name"] == "eyes"
    assert (await client.users_info(user=ann, include_locale=True))["user"]["locale"] == "en-GB"
    assert (await client.conversations_info(channel=channel))["channel"]["name"] == "general"


async def test_bolt_finds_the_listener_the_chat_and_the_user_of_each_act(slack, client, dm, ann):
    workspace, heard = slack.workspace, []
    slack.deliveries.subscriptions.add("agent_session_stopped")
    bolt = AsyncApp(client=client, signing_secret=SIGNING_SECRET, process_before_response=True)

    def listener(name):
        async def listen(ack, context):
            await ack()
            heard.append((name, context.channel_id, context.user_id))

        return listen

    for subtype in ("message_changed", "message_deleted"):
        bolt.event({"type": "message", "subtype": subtype})(listener(subtype))
    bolt.event("agent_session_stopped")(listener("stop"))
    bolt.action("size")(listener("press"))

    thread = workspace.write(dm, ann, "topic")
    asked = workspace.write(dm, ann, "a shirt", thread)
    button = {"type": "button", "action_id": "size", "value": "s"}
    offer = workspace.write(dm, BOT, "which?", blocks=[{"type": "actions", "elements": [button]}])
    slack.deliveries.give_up()
    workspace.edit(dm, asked, "two shirts")
    workspace.delete(dm, asked)
    workspace.press_stop(dm, ann, thread)
    workspace.press(dm, ann, offer, "s")
    for delivery in slack.deliveries.pending:
        await bolt.async_dispatch(AsyncBoltRequest(body=delivery.payload, mode="socket_mode"))
    names = ("message_changed", "message_deleted", "stop", "press")
    assert heard == [(name, dm, ann) for name in names]
