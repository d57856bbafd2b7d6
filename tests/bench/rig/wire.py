"""Just enough HTTP/1.1 to load a gateway, at a small part of the cost of answering it."""

import asyncio
import re

from msgspec import json

from tests.fakes.redis.server import reserve_port

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_BACKLOG = 4096


class _Framed(asyncio.Protocol):
    """Cuts a stream into heads and bodies. A body must state its length."""

    def connection_made(self, transport):
        self.transport = transport
        self._buffer = b""

    def data_received(self, data):
        self._buffer += data
        while (head_end := self._buffer.find(b"\r\n\r\n")) >= 0:
            head, start = self._buffer[:head_end], head_end + 4
            end = start + (int(length[1]) if (length := _LENGTH.search(head)) else 0)
            if len(self._buffer) < end:
                return
            body, self._buffer = self._buffer[start:end], self._buffer[end:]
            self.received(head, body)


class Caller(_Framed):
    """The server's end of a connection."""

    def __init__(self, handle, callers):
        self._handle = handle
        self._callers = callers

    def connection_made(self, transport):
        super().connection_made(transport)
        self._callers.add(self)

    def connection_lost(self, _):
        self._callers.discard(self)

    def received(self, head, body):
        if head.startswith(b"OPTIONS"):  # A probe of an http agent.
            self.respond(405)
        else:
            self._handle(json.decode(body), self)

    def respond(self, status, body=b"", media_type=b"application/json", withhold=0):
        """Returns the last `withhold` bytes, for `write` to send later."""
        head = b"HTTP/1.1 %d -\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
        now = len(body) - withhold
        self.write(head % (status, media_type, len(body)) + body[:now])
        return body[now:]

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)

    def hang_up(self):
        self.transport.abort()


class Server:
    """Calls `handle(json, caller)` for each request. It keeps its port while it is down."""

    def __init__(self, handle):
        self._handle = handle
        self._callers = set()
        self._port = reserve_port(self)
        self.url = f"http://127.0.0.1:{self._port}/hook"

    async def __aenter__(self):
        await self.come_up()
        return self

    async def __aexit__(self, *_):
        self.go_down()

    async def come_up(self):
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: Caller(self._handle, self._callers), "127.0.0.1", self._port, backlog=_BACKLOG
        )

    def go_down(self):
        self._listener.close()
        for caller in list(self._callers):
            caller.hang_up()


class Client(_Framed):
    """One connection to a webhook, with one request at a time."""

    _status = None

    @classmethod
    async def connect(cls, port, path, secret):
        _, client = await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port)
        client._head = (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {secret}\r\n"
            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        ).encode()
        return client

    def post(self, message):
        """A future of the response's status."""
        body = json.encode(message)
        self._status = asyncio.get_running_loop().create_future()
        self.transport.write(self._head % len(body) + body)
        return self._status

    def received(self, head, _):
        if not self._status.done():
            self._status.set_result(int(head[9:12]))

    def connection_lost(self, _):
        if self._status and not self._status.done():
            self._status.set_exception(ConnectionError("the webhook hung up"))

    def close(self):
        self.transport.abort()
