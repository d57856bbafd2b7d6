"""Limits on connections whose callers are not known: their number, their bytes and their time.

Past a limit the oldest is dropped, and never the newest refused, so that a crowd which only holds
on cannot keep out a caller who gets on with it.
"""

import asyncio
import resource
from typing import cast

from aiohttp import web

FIRST_REQUEST_DEADLINE = 10
MOST_UNKNOWN = 2048
MOST_UNKNOWN_BYTES = 64 * 1024**2
# aiohttp stops reading once twice this much waits for a handler.
_READ_BUFFER = 32 * 1024
_BACKLOG = 2048


async def listen(server: web.Server, host: str, port: int, keep_alive: float) -> asyncio.Server:
    strangers, handle = Strangers(), server.request_handler

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.clear_deadline()  # From here on, `keep_alive` is the deadline.
        try:
            response = await handle(request)
        except web.HTTPException as refusal:
            refusal.force_close()
            raise
        if connection in strangers and connection.received > strangers.allowance:
            response.force_close()  # So that its count starts afresh.
        return response

    server.request_handler = answer
    return await asyncio.get_running_loop().create_server(
        lambda: Connection(server, strangers, keep_alive), host, port, backlog=_BACKLOG
    )


class Strangers:
    def __init__(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = MOST_UNKNOWN if files < 0 else min(MOST_UNKNOWN, files // 2)
        self.allowance = MOST_UNKNOWN_BYTES // MOST_UNKNOWN
        """Whoever has sent no more than this is never dropped for what others have sent."""
        self._bytes = 0
        self._counted: dict[Connection, int] = {}
        self._heavy: dict[Connection, None] = {}

    def __contains__(self, connection: "Connection") -> bool:
        return connection in self._counted

    def count(self, connection: "Connection") -> None:
        """Add a connection, or take note of what it has sent since."""
        self._bytes += connection.received - self._counted.get(connection, 0)
        self._counted[connection] = connection.received
        if connection.received > self.allowance:
            self._heavy[connection] = None
        while len(self._counted) > self._most:
            next(iter(self._counted)).drop()
        while self._bytes > MOST_UNKNOWN_BYTES:
            next(iter(self._heavy)).drop()

    def forget(self, connection: "Connection") -> None:
        self._bytes -= self._counted.pop(connection, 0)
        self._heavy.pop(connection, None)


class Connection(web.RequestHandler):
    """aiohttp's own protocol, with a count of what comes in."""

    def __init__(self, server: web.Server, strangers: Strangers, keep_alive: float) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            server,
            loop=loop,
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=keep_alive,
            read_bufsize=_READ_BUFFER,
        )
        self.received = 0
        """Since a known caller was last answered."""
        self._strangers = strangers
        self._deadline: asyncio.TimerHandle | None = loop.call_later(
            FIRST_REQUEST_DEADLINE, self.drop
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.distrust()

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        super().data_received(data)
        if self in self._strangers:
            self._strangers.count(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.clear_deadline()
        self.trust()
        super().connection_lost(exc)

    def clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def trust(self) -> None:
        self._strangers.forget(self)

    def distrust(self) -> None:
        if self.transport:
            self._strangers.count(self)

    def drop(self) -> None:
        self._strangers.forget(self)
        if self.transport:
            self.transport.abort()
