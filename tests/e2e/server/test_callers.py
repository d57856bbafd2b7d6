"""What callers can hold: room for their bodies, connections while unknown, and waits."""

import asyncio
import gc
import gzip
import json
import tracemalloc
from base64 import b64encode
from contextlib import suppress
from functools import partial
from io import BytesIO

import pytest

from tests.e2e.behaviours import held, python
from tests.e2e.harness import ADMIN_TOKEN, PATIENCE, SECRET, eventually
from tests.fakes.whatsapp import APP_SECRET, NUMBER_ID, signed
from turnkeeper import AgentError
from turnkeeper.ports import web as reading
from turnkeeper.server import callers, connections

KB = 1024
# Transfers have room for one body with a file of `LARGE` bytes, and not for two.
SMALL_BUDGET = {"memory": "3MB"}
LARGE = 200 * KB
SIGNED = {
    "whatsapp": {
        "token": "token-for-tests",
        "app_secret": APP_SECRET,
        "verify_token": "verify-for-tests",
        "phone_number_id": NUMBER_ID,
        "base_url": "http://127.0.0.1:9",
    },
    "slack": {
        "bot_token": "xoxb-for-tests",
        "signing_secret": "signing-for-tests",
        "base_url": "http://127.0.0.1:9",
    },
}
FALSE_SIGNATURES = {"X-Hub-Signature-256": "sha256=00", "X-Slack-Signature": "v0=00"}
BEARER = {"Authorization": f"Bearer {SECRET}"}


def upload(size=LARGE):
    return {"name": "a.bin", "data": b64encode(bytes(size)).decode()}


def message(id, size=LARGE, **fields):
    body = {"id": id, "chat": id, "text": "hello", "attachments": [upload(size)], **fields}
    return json.dumps(body).encode()


class Wire:
    """A connection that sends exactly what it is told to."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def head(self, path, length, headers=BEARER, method="POST"):
        lines = [f"{method} {path} HTTP/1.1", "Host: x"]
        lines += [] if length is None else [f"Content-Length: {length}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return self.send("\r\n".join([*lines, "", ""]).encode())

    def send(self, data):
        self.writer.write(data)
        return self

    async def status(self):
        async with asyncio.timeout(PATIENCE):
            return int((await self.reader.readuntil(b"\r\n\r\n")).split()[1])

    async def closed(self):
        with suppress(ConnectionError):
            async with asyncio.timeout(PATIENCE):
                await self.reader.read()

    @property
    def is_open(self):
        return not self.reader.at_eof() and not self.reader.exception()


@pytest.fixture
async def connect():
    wires = []

    async def connect(gateway):
        wires.append(Wire(*await asyncio.open_connection("127.0.0.1", gateway.port)))
        return wires[-1]

    yield connect
    for wire in wires:
        wire.writer.transport.abort()


@pytest.fixture
def no_patience(monkeypatch):
    monkeypatch.setattr(callers, "WAIT_FOR_ROOM", 0.01)


async def until_room_is(gateway, *, taken):
    async def probe():
        return bool(gateway.gateway._engine.capacity.memory.transfers.used) == taken

    await eventually(probe, "room to be taken or freed")


async def stalled_upload(gateway, connect):
    wire = (await connect(gateway)).head("/adapters/api", len(message("slow")))
    await until_room_is(gateway, taken=True)
    return wire


@pytest.mark.parametrize(
    ("path", "token"),
    [("/adapters/api", SECRET), ("/adapters/web", ADMIN_TOKEN), ("/v1/turns", ADMIN_TOKEN)],
)
async def test_past_the_budget_a_caller_is_refused_unread(embed, connect, no_patience, path, token):
    gateway = await embed(limits=SMALL_BUDGET, adapters={"web": {}})
    await stalled_upload(gateway, connect)

    late = (await connect(gateway)).head(path, 300 * KB, {"Authorization": f"Bearer {token}"})
    assert await late.status() == 429
    assert await gateway.ask("m1") == ("answered", ["re: hello"])


async def test_a_caller_waits_briefly_for_room_and_only_so_many_do(embed, connect, monkeypatch):
    monkeypatch.setattr(callers, "WAIT_FOR_ROOM", PATIENCE)
    monkeypatch.setattr(callers, "MOST_WAITING_FOR_ROOM", 1)
    gateway = await embed(limits=SMALL_BUDGET)
    slow = await stalled_upload(gateway, connect)
    posts = [gateway.post(id, attachments=[upload()]) for id in ("m1", "m2")]
    answers = asyncio.as_completed(posts)
    assert (await next(answers)).status == 429

    assert await slow.send(message("slow")).status() == 202
    assert (await next(answers)).status == 202


async def test_a_body_that_hides_its_size_is_refused_before_its_end(embed, connect, no_patience):
    gateway, body = await embed(limits=SMALL_BUDGET), message("m1")
    await stalled_upload(gateway, connect)

    headers = {**BEARER, "Transfer-Encoding": "chunked"}
    chunked = (await connect(gateway)).head("/adapters/api", None, headers)
    assert await chunked.send(b"%x\r\n%s\r\n" % (len(body), body)).status() == 429

    headers = {**BEARER, "Content-Encoding": "gzip"}
    compressed = (await connect(gateway)).head("/adapters/api", 10 * KB, headers)
    assert await compressed.send(gzip.compress(body)[:-8]).status() == 429


async def test_room_is_freed_when_a_caller_hangs_up_or_is_refused(embed, connect):
    gateway = await embed(limits=SMALL_BUDGET)
    (await stalled_upload(gateway, connect)).writer.close()
    await until_room_is(gateway, taken=False)

    assert (await gateway.post("", attachments=[upload()])).status == 400
    await until_room_is(gateway, taken=False)


@pytest.fixture
def traced():
    """Bytes that wait for the collector are as good as held, so it is off."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


@pytest.mark.parametrize("ending", ["answers", "fails", "is stopped"])
async def test_a_files_bytes_go_with_its_turn_though_its_caller_waits(
    embed, connect, traced, ending
):
    started = asyncio.Event()

    async def agent(request):
        started.set()
        if ending == "is stopped":
            await asyncio.Event().wait()
        if ending == "fails":
            raise AgentError("no")
        return "done"

    gateway, body = await embed(agents=python(agent)), message("m1", 3000 * KB)
    before = traced()

    async def holds_less_than(copies):
        return traced() - before < copies * 3000 * KB

    (await connect(gateway)).head("/adapters/api?wait=60", len(body)).send(body)
    await started.wait()
    await eventually(partial(holds_less_than, 1.5), "the body to be freed")
    await gateway.post("m2", "/stop" if ending == "is stopped" else "/status", chat="m1")
    await gateway.outcome("m1")
    await eventually(partial(holds_less_than, 0.5), "the file to be freed")


async def test_a_waiting_caller_holds_no_room_and_its_reply_takes_some(embed, agent, connect):
    async def answers_with_a_file(call):
        await call.hang()
        await call.answer("here", attachments=[upload(12_000 * KB)])

    agent.behaviour = answers_with_a_file
    gateway = await embed(limits=SMALL_BUDGET, adapters={"api": {"reply_url": None}})
    body = message("m1")
    wire = (await connect(gateway)).head("/adapters/api?wait=60", len(body)).send(body)
    await agent.until(lambda: agent.running)
    await until_room_is(gateway, taken=False)

    agent.release()
    assert await wire.status() == 202
    await gateway.outcome("m1")
    await until_room_is(gateway, taken=True)  # It is too large for the socket's buffers.
    assert json.loads(await wire.reader.read())["outcome"] == "answered"
    await until_room_is(gateway, taken=False)


async def test_a_reply_waits_for_room_as_long_as_its_caller_does(
    embed, agent, connect, no_patience
):
    agent.behaviour = lambda call: call.answer("here", attachments=[upload()])
    gateway = await embed(limits=SMALL_BUDGET, adapters={"api": {"reply_url": None}})
    await gateway.ask("m1")
    await gateway.outcome("m1")
    slow = await stalled_upload(gateway, connect)
    patient = asyncio.create_task(gateway.ask("m1"))
    assert (await gateway.post("m1", wait=0.3)).data["outcome"] is None

    slow.writer.close()
    assert await patient == ("answered", ["here"])


async def test_a_caller_who_does_not_read_its_reply_loses_the_room(
    embed, agent, connect, monkeypatch
):
    monkeypatch.setattr(callers, "WRITE_DEADLINE", 0.05)
    agent.behaviour = lambda call: call.answer("here", attachments=[upload(12_000 * KB)])
    gateway, body = await embed(adapters={"api": {"reply_url": None}}), message("m1", 1)
    wire = (await connect(gateway)).head("/adapters/api?wait=60", len(body)).send(body)
    assert await wire.status() == 202
    await until_room_is(gateway, taken=False)


async def test_the_waits_of_callers_who_hang_up_end_and_their_turns_do_not(embed, agent, connect):
    agent.behaviour = held
    gateway, wires = await embed(), []
    for body in (message(f"m{n}", 1) for n in range(5)):
        wires.append((await connect(gateway)).head("/adapters/api?wait=3600", len(body)).send(body))
    await agent.until(lambda: len(agent.running) == 5)
    for wire in wires:
        wire.writer.close()

    async def nobody_waits():
        return not gateway.gateway._engine.channels["api"].watchers._events

    await eventually(nobody_waits, "the polling to end")
    agent.release()
    assert [await gateway.outcome(f"m{n}") for n in range(5)] == ["answered"] * 5
    assert len(agent.requests) == 5


async def test_past_the_limit_on_waiters_a_message_is_stored_and_not_waited_for(embed, agent):
    agent.behaviour = held
    gateway = await embed(limits={"waiters": 1})
    asks = asyncio.as_completed([gateway.ask(id, chat=id) for id in ("m1", "m2")])
    assert await next(asks) == (None, [])

    await agent.until(lambda: len(agent.running) == 2)
    agent.release()
    assert await next(asks) == ("answered", ["re: hello"])


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\nHost: x\r\n"])
async def test_a_connection_that_makes_no_request_is_closed(embed, connect, monkeypatch, sent):
    monkeypatch.setattr(connections, "FIRST_REQUEST_DEADLINE", 0.05)
    await (await connect(await embed())).send(sent).closed()


async def test_an_idle_connection_is_closed_and_a_waiting_one_is_not(embed, agent, connect):
    agent.behaviour = held
    gateway, body = await embed(server={"keep_alive": "500ms"}), message("m1", 1)
    waiting = (await connect(gateway)).head("/adapters/api?wait=60", len(body)).send(body)
    idle = (await connect(gateway)).head("/livez", 0, method="GET")
    assert await idle.status() == 200
    await idle.closed()

    await agent.until(lambda: agent.running)
    agent.release()
    assert await waiting.status() == 202


async def test_a_crowd_of_unknown_connections_keeps_nobody_out(embed, agent, connect, monkeypatch):
    monkeypatch.setattr(connections, "MOST_UNKNOWN", 4)
    monkeypatch.setattr(connections, "FIRST_REQUEST_DEADLINE", 2 * PATIENCE)
    agent.behaviour = held
    gateway = await embed()
    asking = asyncio.create_task(gateway.ask("m1"))
    await agent.until(lambda: agent.running)
    refused = (await connect(gateway)).head("/adapters/api", 0, {})
    assert await refused.status() == 401
    crowd = [refused, *[await connect(gateway) for _ in range(9)]]

    for wire in crowd[:6]:
        await wire.closed()
    assert await gateway.status_of("/health") == 200
    agent.release()
    assert (await asking)[0] == "answered"


@pytest.mark.parametrize(("platform", "megabytes"), [("whatsapp", 4), ("slack", 2)])
async def test_a_signed_body_is_small_and_quick(embed, connect, monkeypatch, platform, megabytes):
    monkeypatch.setattr(reading, "UNKNOWN_BODY_DEADLINE", 0.05)
    gateway = await embed(adapters={platform: SIGNED[platform]})
    for length, status in ((megabytes * KB * KB + 1, 413), (megabytes * KB * KB, 408)):
        wire = (await connect(gateway)).head(f"/adapters/{platform}", length, FALSE_SIGNATURES)
        assert await wire.status() == status


@pytest.mark.parametrize("how", ["body", "compressed body", "headers"])
async def test_unknown_callers_hold_few_bytes_together(embed, connect, monkeypatch, how):
    monkeypatch.setattr(connections, "MOST_UNKNOWN_BYTES", 1000 * KB)
    monkeypatch.setattr(connections, "FIRST_REQUEST_DEADLINE", 2 * PATIENCE)
    monkeypatch.setattr(reading, "UNKNOWN_BODY_DEADLINE", 2 * PATIENCE)
    gateway = await embed(adapters={"whatsapp": SIGNED["whatsapp"]}, limits={"body": "400KB"})
    path, crowd = "/adapters/whatsapp", [await connect(gateway) for _ in range(8)]
    for wire in crowd:
        if how == "headers":
            wire.send(b"GET / HTTP/1.1\r\n" + b"X-Filler: %s\r\n" % (b"x" * 8000) * 40)
        elif how == "body":
            wire.head(path, 400 * KB, FALSE_SIGNATURES).send(bytes(320 * KB))
        else:
            headers = {**FALSE_SIGNATURES, "Content-Encoding": "gzip"}
            wire.head(path, 400 * KB, headers).send(gzip.compress(bytes(320 * KB))[:-8])

    async def most_are_dropped():
        return sum(wire.is_open for wire in crowd) <= 3

    await eventually(most_are_dropped, "the oldest to be dropped")
    body = b'{"entry": []}' + b" " * 300 * KB
    delivery = await gateway.request("POST", path, data=BytesIO(body), headers=signed(body))
    assert delivery.status == 200
