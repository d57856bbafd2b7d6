import asyncio
import traceback

import pytest
from pydantic import ValidationError

from tests.fakes.http_agent import FakeHttpAgent, reply
from tests.unit.agents.helpers import events_of, failure_of, text_of, turn
from turnkeeper import (
    AgentUnavailable,
    Alive,
    Committed,
    File,
    HistoryEntry,
    Limits,
    Quote,
    Sender,
    SetupError,
    Silent,
    Text,
    Tool,
)
from turnkeeper_adapters.agents.http import HttpAgent

FILE = {"name": "a.png", "media_type": "image/png", "data": "AP8="}
PNG = File("a.png", "image/png", b"\x00\xff")
HALF = {"type": "text", "text": "half"}
DONE = {"type": "done"}


async def test_posts_the_documented_request(agent, server):
    fields = {"mode": "continue", "note": "n", "original_text": "o", "user": "u", "quoted": "q"}
    fields |= {"adapter": "a", "chat": "c", "thread": None}
    fields |= {"platform": "slack", "chat_kind": "group", "message_id": "7", "sent_at": 1.5}
    fields |= {"metadata": {"order": [7]}, "pressed": "s"}
    quote = {"kind": "reply", "text": "q", "author": "Bo", "by_bot": False, "sent_at": None}
    quote |= {"message_id": "6", "file_names": ["big.zip"]}
    request = turn(
        "go on",
        attachments=(PNG,),
        history=(HistoryEntry("user", "é"),),
        sender=Sender("u", "Ada", "ada", "es"),
        context=(Quote(**quote, files=(PNG,)),),
        **fields,
    )
    assert await events_of(agent, request) == [Text("re: o")]
    assert server.requests == [
        {
            "turn_id": "t1",
            "session_id": "s1",
            "attempt": 1,
            "text": "go on",
            "attachments": [FILE],
            "history": [{"role": "user", "text": "é"}],
            "sender": {"id": "u", "name": "Ada", "handle": "ada", "language": "es"},
            "context": [{**quote, "files": [FILE]}],
            **fields,
        }
    ]
    assert server.calls[0].headers["Content-Type"] == "application/json"
    assert "Authorization" not in server.calls[0].headers


async def test_sends_its_key_and_headers(host, server):
    await events_of(host.build(HttpAgent, url=server.url, api_key="k", headers={"X-Org": "o"}))
    headers = server.calls[0].headers
    assert (headers["Authorization"], headers["X-Org"]) == ("Bearer k", "o")


def test_refuses_settings_that_no_request_could_carry(host, server):
    with pytest.raises(ValidationError, match="no space or colon"):
        host.build(HttpAgent, url=server.url, headers={"X-Org:": "o"})
    with pytest.raises(SetupError, match="only one of"):
        host.build(HttpAgent, url=server.url, api_key="k", headers={"Authorization": "x"})
    with pytest.raises(SetupError, match="only one of"):
        host.build(HttpAgent, url=server.url.replace("//", "//me:pw@"), api_key="k")


async def test_a_json_answer_may_hold_files_and_half_an_emoji(agent, server):
    server.behaviour = lambda call: call.answer("a\ud83d", attachments=[FILE])
    assert await events_of(agent) == [Text("a\ufffd"), PNG]


async def test_reuses_its_connection(agent, server):
    await events_of(agent)
    await events_of(agent)
    assert server.calls[0].connection is server.calls[1].connection


async def test_no_content_is_silence(agent, server):
    server.behaviour = lambda call: call.status(204)
    assert await events_of(agent) == [Silent()]


async def test_translates_each_event_and_stops_at_done(agent, server):
    async def behaviour(call):
        await call.write(b": ping\n\n")
        await call.stream(
            {"type": "committed"},
            {"type": "tool", "id": 7, "title": "ls"},
            {"type": "tool", "id": "7", "status": "done"},
            {"type": "thought"},
            HALF,
            {"type": "file", **FILE, "data": "AP\n8="},
            {"type": "silent"},
            DONE,
            HALF,
        )
        await call.hang()

    server.behaviour = behaviour
    tools = [Tool("7", "ls"), Tool("7", "", "done")]
    expected = [Alive(), Committed(), *tools, Alive(), Text("half"), PNG, Silent()]
    assert await events_of(agent) == expected


async def test_a_connection_that_drops_after_done_loses_nothing(agent, server):
    async def behaviour(call):
        await call.stream(HALF, DONE)
        await call.hang()
        await call.cut()

    server.behaviour = behaviour
    run = agent.run(turn())
    assert await anext(run) == Text("half")
    server.release()
    assert [event async for event in run] == []


async def drops_at_once(call):
    await call.cut()


async def drops_mid_stream(call):
    await call.stream(HALF)
    await call.cut()


async def drops_mid_json(call):
    await call.write(b'{"text": "ha', content_type="application/json")
    await call.cut()


async def ends_without_done(call):
    await call.stream(HALF)
    await call.write(b'data: {"type": "do')


@pytest.mark.parametrize(
    "cut", [drops_at_once, drops_mid_stream, drops_mid_json, ends_without_done]
)
async def test_a_cut_answer_fails_and_may_be_retried(agent, server, cut):
    server.behaviour = cut
    assert (await failure_of(agent)).retry
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "retry"), [(400, False), (401, False), (408, True), (500, True), (504, True)]
)
async def test_the_status_decides_on_a_retry_and_the_body_is_only_detail(
    agent, server, status, retry
):
    server.behaviour = lambda call: call.status(status, b"private words")
    error = await failure_of(agent)
    fix = ": check `api_key` and `headers`" if status == 401 else ""
    assert error.reason == f"the agent answered HTTP {status}{fix}"
    assert (error.retry, error.detail) == (retry, "private words")


@pytest.mark.parametrize("status", [429, 503])
async def test_a_busy_agent_is_unavailable_for_as_long_as_it_says(agent, server, status):
    server.behaviour = lambda call: call.status(status, headers={"Retry-After": "7"})
    with pytest.raises(AgentUnavailable) as caught:
        await events_of(agent)
    assert caught.value.retry_after == 7


@pytest.mark.parametrize("size", [1, 200_000], ids=["cut", "huge"])
async def test_a_bad_error_body_does_not_hide_the_status(agent, server, size):
    async def behaviour(call):
        await call.write(b"x" * size, status=400)
        await (call.cut() if size == 1 else call.hang())

    server.behaviour = behaviour
    error = await failure_of(agent)
    assert (error.reason, error.retry) == ("the agent answered HTTP 400", False)
    assert len(error.detail) <= 2000


async def test_an_agent_that_is_down_is_unavailable_until_it_is_up(host, server):
    agent = host.build(HttpAgent, url=server.url + "?token=hunter2")
    await server.stop()
    with pytest.raises(AgentUnavailable, match="no connection") as caught:
        await events_of(agent)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    await server.start()
    assert await text_of(agent) == "re: hello"


async def test_an_agent_that_goes_down_cuts_its_calls(agent, server):
    server.behaviour = lambda call: call.hang()
    failure = asyncio.create_task(failure_of(agent))
    await server.until(lambda: server.running)
    await server.stop()
    assert (await failure).retry
    assert not server.running


async def test_an_error_event_is_final_and_its_message_is_only_detail(agent, server):
    server.behaviour = lambda call: call.stream({"type": "error", "message": "private"}, DONE)
    error = await failure_of(agent)
    assert (error.retry, error.detail) == (False, "private")
    assert "private" not in error.reason


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("text/html", "<html>", "not JSON"),
        ("application/json", '{"reply": "x"}', 'with "text"'),
        ("application/json", '{"text": 5}', '"text" is not a string'),
        ("application/json", '{"attachments": "x"}', "not a list"),
        ("application/json", '{"attachments": [5]}', "not an object"),
        ("application/json", "[" * 70 + "]" * 70, "nested deeper"),
        ("application/json", '{"text": "' + "x" * 300 + '"}', "limit of 200 bytes"),
        ("text/event-stream", "data: hello", "not JSON"),
        ("text/event-stream", "data: [1]", "not an object"),
        ("text/event-stream", 'data: {"text": "x"}', '"type" is missing'),
        ("text/event-stream", 'data: {"type": "file", "name": "a", "data": "é"}', "not base64"),
        ("text/event-stream", 'data: {"type": "tool", "id": "a", "status": "x"}', '"status"'),
        ("text/event-stream", "data: " + "x" * 300, "limit of 200 bytes"),
    ],
    ids=lambda value: value[:24],
)
async def test_unusable_output_is_final_and_names_the_cause(host, server, kind, body, cause):
    host.limits = Limits(body=200)
    server.behaviour = lambda call: call.write(f"{body}\n\n".encode(), content_type=kind)
    error = await failure_of(host.build(HttpAgent, url=server.url))
    assert cause in error.reason
    assert not error.retry


@pytest.mark.parametrize("ending", ["/", "/?a=b%20c"])
async def test_follows_a_redirect_that_only_drops_the_last_slash(host, server, ending):
    agent = host.build(HttpAgent, url=server.url + ending, api_key="k")
    assert await text_of(agent) == "re: hello"
    assert server.calls[0].headers["Authorization"] == "Bearer k"


async def test_follows_a_redirect_that_adds_the_last_slash_only_once(agent, server):
    server.behaviour = lambda call: call.status(308, headers={"Location": "/turn/"})
    assert "HTTP 307, a redirect" in (await failure_of(agent)).reason
    server.behaviour = reply
    assert await text_of(agent) == "re: hello"


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_follows_no_other_redirect(agent, server, status):
    async with FakeHttpAgent() as other:
        server.behaviour = lambda call: call.status(status, headers={"Location": other.url + "/"})
        error = await failure_of(agent)
        assert f"HTTP {status}, a redirect" in error.reason
        assert (error.retry, error.detail, other.requests) == (False, other.url + "/", [])


async def test_cancelling_or_closing_a_run_hangs_up(agent, server):
    async def behaviour(call):
        await call.stream({"type": "committed"})
        await call.hang()

    server.behaviour = behaviour
    closed = agent.run(turn())
    assert await anext(closed) == Committed()
    cancelled = asyncio.create_task(events_of(agent))
    await server.until(lambda: len(server.running) == 2)
    await closed.aclose()
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    await server.until(lambda: not server.running)
    assert [call.disconnected for call in server.calls] == [True, True]
