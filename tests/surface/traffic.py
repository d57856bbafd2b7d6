"""Routes, JSON and metrics, as seen from outside a running gateway.

Whatever is sent to it starts with "the-", so the record shows which field each value comes out of.
"""

import asyncio
import json
import os
import re
import subprocess
from base64 import b64encode
from contextlib import chdir, redirect_stdout
from io import StringIO
from tempfile import TemporaryDirectory
from unittest.mock import patch

from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.harness import (
    ADMIN_TOKEN,
    PATIENCE,
    SECRET,
    TURNKEEPER,
    WEBHOOK,
    EmbeddedGateway,
    eventually,
    to_toml,
)
from tests.surface import schemas
from tests.surface.values import shown
from turnkeeper import AdapterSettings, Inbound, Traits
from turnkeeper.cli import main

_DATA = b64encode(b"the-bytes").decode()
_FILE = {"name": "the-name", "media_type": "the-type/x", "data": _DATA}
_DONE = {"type": "done"}
_STREAMS = {
    "text": [{"type": "text", "text": "the-piece"}, _DONE],
    "file": [{"type": "file", **_FILE}, _DONE],
    "silent": [{"type": "silent"}, _DONE],
    "error": [{"type": "error", "message": "the-error"}],
    "approval": [{"type": "approval", "id": "the-ask", "text": "the-question"}],
    "cut": [
        {"type": "committed"},
        {"type": "tool", "id": 1, "title": "the-running-tool"},
        {"type": "tool", "id": 2, "title": "the-finished-tool", "status": "running"},
        {"type": "tool", "id": 2, "status": "done"},
        {"type": "work", "id": 3, "status": "done"},
    ],
}
# These depend on the machine's speed or settings. `status` repeats /health, which is recorded.
_VARYING = re.compile(r"drill .*(notices\[]|(recovery|at_kill) is)|mend is|output\.health\.")
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number"}


def facts():
    with TemporaryDirectory() as folder:
        return [fact for fact in asyncio.run(_observe(folder)) if not _VARYING.search(fact)]


def shape(subject, value, words=()):
    """Each field with its type. Values are kept if we sent them, or their key is in `words`."""
    if value is None:  # It says nothing of the type, and many fields are null only at times.
        yield subject
        return
    yield from (subject, f"{subject} is {_TYPES.get(type(value), 'number')}")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from shape(f"{subject}.{key}", item, words)
    elif isinstance(value, list):
        for item in value:
            yield from shape(f"{subject}[]", item, words)
    elif str(value).startswith(("the-", _DATA)) or subject.rpartition(".")[2] in words:
        yield f"{subject} = {shown(value)}"


class Outside:
    """The http agent, and the webhook's `reply_url`."""

    def __init__(self):
        self.turns, self.replies, self.decision = [], asyncio.Queue(), asyncio.Future()
        self.app = web.Application()
        self.app.add_routes([web.post("/turn", self._turn), web.post("/reply", self._reply)])

    async def _turn(self, request):
        body = await request.json()
        if body.get("type") == "decision":
            self.decision.set_result(body)
            return web.Response(status=204)
        self.turns.append(body)
        if body["text"] == "nothing":
            return web.Response(status=204)
        if body["text"] not in _STREAMS:
            return web.json_response({"text": "the-answer", "attachments": [_FILE]})
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        for event in _STREAMS[body["text"]]:
            await stream.write(f"data: {json.dumps(event)}\n\n".encode())
        if body["text"] == "approval":
            await self.decision
            await stream.write(b'data: {"type": "silent"}\n\ndata: {"type": "done"}\n\n')
        return stream

    async def _reply(self, request):
        self.replies.put_nowait((request.headers, await request.json()))
        return web.Response(status=204)


class Listening:
    """Some fields and metrics have a value only for an adapter that listens, or a stranger."""

    Settings, traits, beat_within = AdapterSettings, Traits(), 3600

    def __init__(self, settings, host):
        self._host = host

    async def listen(self):
        await self._host.accept([Inbound(id="1", chat="1", user="the-stranger", text="hello")])
        self._host.beat()
        await asyncio.Future()

    async def send(self, part):
        return None


async def _observe(folder):
    outside = Outside()
    async with asyncio.timeout(2.5 * PATIENCE), Server(outside.app, host="127.0.0.1") as server:
        settings = {
            "agents": {"AGENT": {"type": "http", "url": str(server.make_url("/turn"))}},
            "adapters": {
                "api": WEBHOOK | {"reply_url": str(server.make_url("/reply"))},
                "listening": WEBHOOK,  # A stand-in for the commands: a file cannot name a class.
                "web": {},
            },
        }
        gateway = EmbeddedGateway(folder, settings)
        (gateway.folder / "turnkeeper.toml").write_text(to_toml(gateway.settings))
        gateway.configure(
            adapters={"listening": {"type": Listening, "secret": None, "pairing": True}}
        )
        async with gateway:
            steps = (_webhook, _agent, _console, _admin, _monitoring, _commands)
            return [fact for step in steps for fact in await step(gateway, outside)]


def _answer(subject, response, words=("status", "outcome", "kind")):
    yield f"{subject} answers {response.status} {response.content_type}"
    if response.content_type == "application/json":
        yield from shape(f"{subject} response", response.data, words)


async def _webhook(gateway, outside):
    message = {"user": "the-user", "thread": "the-thread", "attachments": [_FILE], "wait": PATIENCE}
    facts = []
    for case in ("new", "repeated"):
        response = await gateway.post("the-id", "the-text", "the-chat", **message)
        facts += _answer(f"POST /adapters/WEBHOOK?wait ({case})", response)
    headers, reply = await outside.replies.get()
    facts += shape("webhook reply", reply, ["kind"])
    facts += [f"webhook reply has {it.lower()}" for it in headers if "webhook" in it.lower()]
    # Without a file, which the history would name after the text.
    for id, text in (("second", "the-text"), ("third", "the-next-text")):
        await gateway.post(id, text, "the-chat", **message | {"thread": "t", "attachments": []})
    for request in outside.turns:
        facts += shape("http agent request", request, ["mode", "attempt", "role", "adapter"])
    for case, token, body in (
        ("least", SECRET, {"id": 1, "chat": 2, "text": "nothing"}),
        ("blank", SECRET, {"id": 2, "chat": 2}),
        ("no secret", None, {}),
    ):
        response = await gateway.request("POST", "/adapters/api", token, json=body)
        facts += _answer(f"POST /adapters/WEBHOOK ({case})", response)
    return facts


async def _agent(gateway, outside):
    facts = []
    for case in ("text", "file", "silent", "error", "nothing", "cut"):
        data = (await gateway.post(case, case, case, wait=PATIENCE)).data
        answers = [reply for reply in data["replies"] if reply["kind"] == "answer"]
        facts += [f"http agent's {case} ends as {data['outcome']}"]
        facts += [it for it in shape(f"http agent's {case} gives answers", answers) if " = " in it]
    resumed = outside.turns[-1]
    facts += shape("http agent request (after a cut)", resumed, ["mode", "original_text"])
    titles = [event["title"] for event in _STREAMS["cut"] if "title" in event]
    facts += [f"http agent after a cut hears of {it}: {it in resumed['text']}" for it in titles]
    await gateway.post("approval", "approval", "approval")
    while "the-question" not in (await outside.replies.get())[1]["text"]:
        pass
    await gateway.post("yes", "/approve", "approval")
    facts += shape("http agent decision", await outside.decision, ["type", "approved"])
    await gateway.outcome("approval")
    return facts


async def _console(gateway, _):
    body = {"id": "the-id-in-the-console", "chat": "me", "text": "the-text"}
    response = await gateway.request("POST", "/adapters/web", ADMIN_TOKEN, json=body)
    facts = [*_answer("POST /adapters/WEB", response)]
    await gateway.outcome(body["id"])
    for path in ("/", "/console", "/console/", "/console/chats", "/adapters/web?chat=me"):
        facts += _answer(f"GET {path}", await gateway.request("GET", path, ADMIN_TOKEN))
    return facts


async def _admin(gateway, _):
    document = (await gateway.request("GET", "/v1/openapi.json")).data
    facts = ["GET /v1/openapi.json"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            subject = f"{method.upper()} {path}"
            facts += _operation(subject, operation, document)
            facts += _answer(f"{subject} (no token)", await gateway.request(method, path))
    return facts


def _operation(subject, operation, document):
    def schema(part):
        return part["content"]["application/json"]["schema"]

    yield from (subject, f"{subject} has the id {operation['operationId']}")
    if body := operation.get("requestBody"):
        yield from schemas.taken(f"{subject} body", schema(body), document)
    for each in operation.get("parameters", ()):
        yield from schemas.taken(f"{subject} ?{each['name']}", each["schema"], document)
        if each["required"]:
            yield f"{subject} requires ?{each['name']}"
    for status, response in operation["responses"].items():
        yield from schemas.given(f"{subject} {status}", schema(response), document)


async def _monitoring(gateway, _):
    await gateway.idle()
    health = await gateway.health(lambda it: it["adapters"]["listening"]["status"] == "ok")
    facts = [*shape("GET /health response", health, ["status", "kind"])]
    for path in ("/livez", "/readyz"):
        facts += _answer(f"GET {path}", await gateway.request("GET", path))

    async def scrape():
        response = await gateway.request("GET", "/metrics")
        return "turnkeeper_turns{" in response.data and response  # Not while the store is slow.

    response = await eventually(scrape, "the metrics")
    facts += _answer("GET /metrics", response)
    for family in text_string_to_metric_families(response.data):
        for sample in family.samples:
            # A query's result changes with any label, so they are one fact.
            facts.append(f"{sample.name} is a {family.type} by {shown(sorted(sample.labels))}")
            for label, value in sample.labels.items():
                if label not in ("adapter", "agent"):
                    facts.append(f"{sample.name} has {label}={value}")
    return facts


def _run_command(folder, *args):
    """The exit code and the output. A process for each would import everything again."""
    env = {"HOME": str(folder)}
    if args[0] == "drill":  # It handles signals, which only a main thread can.
        done = subprocess.run([TURNKEEPER, *args], cwd=folder, env=env, stdout=subprocess.PIPE)
        return done.returncode, done.stdout
    with (
        chdir(folder),
        patch.dict(os.environ, env, clear=True),
        redirect_stdout(StringIO()) as output,
    ):
        try:
            main(args)
        except SystemExit as end:
            return end.code or 0, output.getvalue()


async def _commands(gateway, _):
    async def printed(subject, *args, words=("status",)):
        command = (subject.split()[0], *args, "--json")
        code, output = await asyncio.to_thread(_run_command, gateway.folder, *command)
        data, subject = json.loads(output), f"turnkeeper {subject} --json"
        facts.append(f"{subject} exits with {code}")
        facts.extend(shape(f"{subject} output", data, words))
        return data

    facts = []
    await printed("status", words=())
    await printed("why", "the-id", words=())
    await printed("doctor", words=())
    waiting = await printed("pair")
    await printed("pair CODE", waiting["pending"][0]["code"])
    await printed("pair")
    await printed("pair --revoke", "--revoke", "the-stranger")
    await printed("retry (several)", "u1")
    await printed("retry", "error")
    await printed("send", "api", "the-chat", "hello")
    await printed("forget", "api", "text", "--yes")
    await printed("drill", words=())
    return facts
