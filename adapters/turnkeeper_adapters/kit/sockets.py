"""A WebSocket that carries JSON, and the loop that connects it again."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, NoReturn

from aiohttp import ClientWebSocketResponse, ClientWSTimeout, WSMsgType

from turnkeeper import TRANSPORT_ERRORS, BadInput, ChatHost, PlatformError, TryLater, parse_json
from turnkeeper_adapters.kit.fields import Json
from turnkeeper_adapters.kit.polling import IDLE_CYCLE, poll

_DEADLINE = 15
_CLOSING = ClientWSTimeout(ws_close=0.5)
_MAX_DEPTH = 200


class Unreachable(TryLater):
    """No socket answered at that address."""


class Interrupted(PlatformError):
    """The socket broke or, with a `code`, the platform closed it."""

    code: int | None = None


class Socket:
    """Every failure is a `PlatformError`, without the URL, which may hold a credential."""

    def __init__(self, host: ChatHost, platform: str, socket: ClientWebSocketResponse) -> None:
        self._host = host
        self._platform = platform
        self._socket = socket

    async def send(self, value: object) -> None:
        await self._write(self._socket.send_json(value))

    async def ping(self) -> None:
        await self._write(self._socket.ping())

    async def receive(self, timeout: float) -> Json | None:
        """A frame's object, which is empty for a mere sign of life. None if time runs out."""
        try:
            frame = await self._socket.receive(timeout)
        except TimeoutError:
            return None
        match frame.type:
            case WSMsgType.TEXT | WSMsgType.BINARY:
                return self._object_in(frame.data)
            case WSMsgType.PING:
                await self._write(self._socket.pong(frame.data))
            case WSMsgType.CLOSE:
                closed = Interrupted(f"{self._platform} closed the socket ({frame.data})")
                closed.code = frame.data
                raise closed
            case kind if kind is not WSMsgType.PONG:
                raise Interrupted(f"the socket to {self._platform} broke")
        return {}

    def _object_in(self, data: str | bytes) -> Json:
        try:
            value = parse_json(data, _MAX_DEPTH)
        except BadInput as error:  # A new connection might only bring it again.
            self._host.warn("unreadable frame", reason=error.reason)
            return {}
        return value if isinstance(value, dict) else {}

    async def _write(self, writing: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(_DEADLINE):
                await writing
        except (*TRANSPORT_ERRORS, ConnectionError) as error:
            reason = f"the socket to {self._platform} broke ({type(error).__name__})"
            raise Interrupted(reason) from None


@asynccontextmanager
async def open_socket(
    host: ChatHost, platform: str, url: str, *, close_code: int = 1000, **options: Any
) -> AsyncIterator[Socket]:
    """`options` are aiohttp's. With `autoping=False`, pings and pongs show as signs of life."""
    try:
        async with asyncio.timeout(_DEADLINE):
            socket = await host.http.ws_connect(url, timeout=_CLOSING, autoclose=False, **options)
    except (*TRANSPORT_ERRORS, ConnectionError, ValueError) as error:
        kind = type(error).__name__
    else:
        try:
            yield Socket(host, platform, socket)
            return
        finally:
            await socket.close(code=close_code)
    # Raised out here, since even `from None` keeps the cause, which holds the URL.
    raise Unreachable(f"the socket to {platform} broke as it opened ({kind}); check the network")


async def stay_connected(
    connection: Callable[[], Awaitable[None]], *, routine_gap: float | None = None
) -> NoReturn:
    """Run `connection` again whenever it returns. Failures are left to the gateway's backoff.

    Where sockets end as a matter of routine, `Interrupted` is a failure only if it comes within
    `routine_gap` seconds of the last one.
    """
    last_end = -math.inf

    async def cycle() -> float:
        nonlocal last_end
        try:
            await connection()
        except Interrupted:
            if routine_gap is None or monotonic() - last_end < routine_gap:
                raise
            last_end = monotonic()
            return 0
        return IDLE_CYCLE

    await poll(cycle)
