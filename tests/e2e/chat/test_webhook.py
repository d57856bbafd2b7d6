"""The webhook adapter's wire format, and bad input."""

import asyncio
import base64
import io
import json
import time

import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook

from tests.e2e.behaviours import held
from tests.e2e.harness import ADMIN_TOKEN, SECRET
from turnkeeper import read_body
from turnkeeper_adapters.chat.webhook import WebhookAdapter

LIMITS = {"body": 20_000, "text": 100, "attachment": 1000, "attachments": 2, "json_depth": 8}


def upload(data=b"bytes", **fields):
    return {"name": "a", "media_type": "x/y", "data": base64.b64encode(data).decode(), **fields}


def body(**fields):
    return json.dumps({"id": "m1", "chat": "c1", "text": "hello", **fields}).encode()


async def send(gateway, data, path="/adapters/api", token=SECRET):
    return await gateway.request("POST", path, token, data=data)


REFUSALS = {
    "not JSON": (b"{", 400, "line 1, column 2"),
    "empty": (b"", 400, "not JSON"),
    "not UTF-8": (b'{"text": "caf\xe9"}', 400, "UTF-8"),
    "a list": (b"[]", 400, "object"),
    "no id": (body(id=None), 400, '"id" is required'),
    "no chat": (body(chat=""), 400, '"chat" is required'),
    "an id that is true": (body(id=True), 400, '"id" must be'),
    "an id that lost digits": (body(chat=1.2345678901234567e19), 400, '"chat" must be'),
    "half a surrogate in an id": (body(chat="\ud800"), 400, "surrogate"),
    "an endless id": (body(id="x" * 513), 400, "512"),
    "text that is an object": (body(text={}), 400, '"text" must be text'),
    "blank": (body(text=" \u200b\u2800\n"), 400, "blank"),
    "bad base64": (body(attachments=[upload(), {"data": "%"}]), 400, "attachments[1].data"),
    "deep": (body(extra=json.loads("[" * 9 + "]" * 9)), 400, "limit of 8"),
    "very deep": (b"[" * 19_000, 400, "limit of 8"),
    "long text": (body(text="x" * 101), 413, "100 characters"),
    "large body": (body(extra="x" * 20_000), 413, "20000 bytes"),
    "large file": (body(attachments=[upload(b"x" * 1001)]), 413, "1000 bytes"),
    "many files": (body(attachments=[upload()] * 3), 413, "more than 2"),
}


async def test_bad_input_is_refused_with_its_cause_and_can_be_fixed(embed):
    gateway = await embed(limits=LIMITS)
    for case, (data, status, cause) in REFUSALS.items():
        refusal = await send(gateway, data)
        assert refusal.status == status, case
        assert cause in refusal.data["error"], case
    assert (await send(gateway, body())).status == 202


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xef\xbb\xbf" + body(), {"text": "hello", "user": "c1"}),
        (body().decode().encode("utf-16"), {"text": "hello"}),
        (body(id=7, chat=-100, user=8.0, thread=3), {"chat": "-100", "user": "8", "thread": "3"}),
        (body(text="cut \ud83d", unknown=1, thread=""), {"text": "cut \ufffd", "thread": None}),
        (body(text=None, attachments=[upload()]), {"text": '[Attached: "a"]'}),
        (
            body(attachments=[{**upload(), "data": "data:x/y;base64,-_\r\n8"}]),
            {"attachments": [upload(b"\xfb\xff")]},
        ),
    ],
    ids=["BOM", "UTF-16", "numbers", "cut emoji", "file alone", "other base64"],
)
async def test_bodies_as_programs_really_write_them_read_alike(embed, agent, data, expected):
    answer = await send(await embed(), data, "/adapters/api/?wait=60")

    assert (answer.status, answer.data["outcome"]) == (202, "answered")
    assert {key: agent.requests[0][key] for key in expected} == expected


async def test_callers_need_the_secret_and_users_the_allow_list(embed, agent, replies):
    gateway = await embed(adapters={"api": {"allow": [7]}})

    for token in (None, "wrong", SECRET + "x"):
        assert (await send(gateway, body(user=7), token=token)).status == 401
    assert (await send(gateway, body(), "/adapters/nobody")).status == 404
    assert (await send(gateway, body(user=7), "/adapters/api?wait=soon")).status == 400
    assert [(await gateway.post("m0", user=8)).status for _ in range(2)] == [403, 403]
    assert await gateway.outcome("m0") == "refused"
    assert await gateway.ask("m1", user=7) == ("answered", ["re: hello"])
    assert len(agent.requests) == 1


async def test_a_body_of_endless_values_is_refused_unparsed(embed):
    refusal = await send(await embed(), io.BytesIO(b"[" + b"[]," * 600_000))
    assert (refusal.status, "commas and brackets" in refusal.data["error"]) == (413, True)


async def test_a_body_that_declares_itself_too_large_is_refused_unread(embed):
    gateway = await embed()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    head = f"POST /adapters/api HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {SECRET}\r\n"
    writer.write(f"{head}Content-Length: {10**10}\r\n\r\n".encode())

    assert b" 413 " in await reader.readline()
    writer.close()


async def test_wait_gives_null_when_time_runs_out_and_the_replies_to_a_duplicate(embed, agent):
    agent.behaviour = held
    gateway = await embed(adapters={"api": {"reply_url": None}})
    first = await gateway.post("m1", wait=0.05)
    assert (first.status, first.data) == (
        202,
        {"status": "accepted", "outcome": None, "replies": []},
    )

    await agent.until(lambda: agent.running)
    agent.release()
    again = await gateway.post("m1", "other words", wait=60)
    [answer] = again.data.pop("replies")
    assert (again.status, again.data) == (200, {"status": "duplicate", "outcome": "answered"})
    assert answer == {
        "id": answer["id"],
        "chat": "c1",
        "thread": None,
        "reply_to": "m1",
        "kind": "answer",
        "text": "re: hello",
        "attachments": [],
    }


@pytest.mark.parametrize("secret", [SECRET, "whsec_" + base64.b64encode(b"k" * 24).decode()])
async def test_a_reply_is_signed_and_the_same_until_it_is_taken(embed, agent, replies, secret):
    failures = [lambda call: call.cut(), lambda call: call.status(400)]
    replies.behaviour = lambda call: failures.pop()(call) if failures else call.status(200)
    agent.behaviour = lambda call: call.answer("é" * 10_000, attachments=[upload()])
    gateway = await embed(adapters={"api": {"secret": secret, "reply_url": replies.url + "/"}})

    waited = await send(gateway, body(), "/adapters/api?wait=60", secret)
    assert await gateway.outcome("m1") == "answered"

    assert replies.requests == waited.data["replies"] * 3
    assert (len(replies.requests[0]["text"]), replies.requests[0]["attachments"]) == (
        10_000,
        [upload()],
    )
    verifier = Webhook(secret if secret.startswith("whsec_") else secret.encode())
    for call in replies.calls:
        compact = json.dumps(call.body, ensure_ascii=False, separators=(",", ":"))
        assert verifier.verify(compact, dict(call.headers))["id"] == call.headers["webhook-id"]


async def test_a_reply_that_gets_no_response_in_time_is_sent_again(embed, replies, monkeypatch):
    monkeypatch.setattr(WebhookAdapter, "traits", replace(WebhookAdapter.traits, send_deadline=1))
    replies.behaviour = lambda call: call.hang()
    gateway = await embed()
    await gateway.post("m1")
    await replies.until(lambda: replies.requests)
    replies.behaviour = lambda call: call.status(200)

    assert await gateway.outcome("m1") == "answered"
    assert "the send took too long" in [entry.reason for entry in await gateway.timeline("m1")]


async def test_files_past_the_budget_wait_until_there_is_room(embed, agent):
    agent.behaviour = held
    gateway = await embed(limits={"stored_files": 1500})
    await gateway.post("m1", attachments=[upload(b"a" * 1000)])
    await agent.until(lambda: agent.running)
    assert (await gateway.post("m2", attachments=[upload(b"b" * 1000)])).status == 429

    agent.release()
    await gateway.outcome("m1")
    assert (await gateway.post("m2", attachments=[upload(b"b" * 1000)])).status == 202


@pytest.mark.parametrize("name", ["webhook", "web"])
async def test_a_stop_that_was_written_during_a_slow_upload_stops_it(
    embed, agent, monkeypatch, name
):
    written = []

    async def slow_read(*args):
        written.append(time.time())
        await asyncio.sleep(0.3 if len(written) == 1 else 0)
        return await read_body(*args)

    async def post(id, text, waited):
        body = {"id": id, "chat": "c1", "text": text, "waited": waited}
        path, token = ("web", ADMIN_TOKEN) if name == "web" else ("api", SECRET)
        await gateway.request("POST", f"/adapters/{path}", token, json=body)

    monkeypatch.setattr(f"turnkeeper_adapters.chat.{name}.adapter.read_body", slow_read)
    agent.behaviour = lambda call: call.hang()
    gateway = await embed(adapters={"web": {}})
    await post("m1", "a large file", 0)
    await post("m2", "/stop", time.time() - written[0])
    assert await gateway.outcome("m2") == "handled"
    assert (await gateway.timeline("m1"))[-1].outcome == "stopped"


async def test_the_agent_gets_the_sender_the_metadata_and_what_was_quoted(embed, agent):
    gateway = await embed()
    sender = {"name": "Ann", "handle": "@ann", "language": "es"}
    metadata = {"order": [2**70, 1.5, None, False], "né": {}}
    quote = {"kind": "reply", "text": "/stop", "author": "Bob", "attachments": [upload()]}
    await gateway.ask("m1", "", sender=sender, metadata=metadata, context=[quote])
    [request] = agent.requests
    assert request["sender"] == {"id": "u1", "name": "Ann", "handle": "ann", "language": "es"}
    assert (request["metadata"], request["attachments"]) == (metadata, [])
    [given] = request["context"]
    assert (given["kind"], given["text"], given["author"]) == ("reply", "/stop", "Bob")


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


ODD_EXTRAS = {
    "false": ({"metadata": False}, False, ""),
    "no numbers": ({"metadata": [float("nan"), float("-inf")]}, [None, None], ""),
    "half an emoji": ({"metadata": {"\ud83d": "a\udc00"}}, {"\ufffd": "a\ufffd"}, ""),
    "deep": ({"metadata": nested(32)}, nested(32), ""),
    "too deep": ({"metadata": nested(63)}, None, "32 levels"),
    "too large": ({"metadata": "é" * 100_000}, None, "200000 bytes"),
    "a caller's own": ({"sender": "ann", "context": [7, {"kind": ["crm"]}]}, None, ""),
    "other types": ({"sender": {"name": 7, "language": []}, "context": {"a": 1}}, None, ""),
    "a bad quote": ({"context": [{"kind": "reply", "text": 7}]}, None, "context[0].text"),
    "endless quotes": ({"context": [{"kind": "reply"}] * 51}, None, "50 entries"),
}


async def test_no_body_is_refused_for_its_extras(embed, agent):
    gateway = await embed()
    for name, (fields, metadata, left_out) in ODD_EXTRAS.items():
        answer = (await send(gateway, body(id=name, **fields), "/adapters/api?wait=60")).data
        assert (answer["outcome"], agent.requests[-1]["metadata"]) == ("answered", metadata), name
        assert [left_out in it for it in answer.get("left_out", [])] == [True] * bool(left_out), (
            name
        )


async def test_an_agents_buttons_are_a_list_in_the_same_reply(embed, agent):
    agent.behaviour = lambda call: call.answer("Size?", buttons=[{"label": "Big", "value": "b"}])
    gateway = await embed()
    assert await gateway.ask("m1") == ("answered", ["Size?\n\n1. Big\nAnswer with a number."])
    await gateway.ask("m2", "1")
    assert (agent.requests[1]["text"], agent.requests[1]["pressed"]) == ("Big", "b")


async def test_past_the_rate_the_caller_is_told_how_long_to_wait(embed, agent, replies):
    gateway = await embed(adapters={"api": {"rate": "1/h"}})
    await gateway.ask("m1")
    for id in ("m2", "m2", "m3"):
        refused = await gateway.post(id)
        assert (refused.status, "rate" in refused.data["error"]) == (429, True)
        assert 3400 < int(refused.headers["Retry-After"]) <= 3600
    assert (await gateway.post("m1")).data == {"status": "duplicate"}
    assert (await gateway.ask("m4", user="u2"))[0] == "answered"
    assert (len(agent.requests), replies.notices()) == (2, [])
