"""One socket to Discord's gateway: its greeting, its heartbeats and its ways of ending."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum
from time import monotonic
from typing import NamedTuple

from turnkeeper import ChatHost, PlatformError, TryLater
from turnkeeper_adapters.chat.discord.api import BAD_TOKEN, VERSION
from turnkeeper_adapters.kit import (
    MB,
    Interrupted,
    Json,
    Socket,
    Unreachable,
    child,
    field,
    number,
    open_socket,
    string,
)

NEEDS_INTENT = "switch on Message Content Intent on the Bot page of the Developer Portal"

_GREETING_DEADLINE = 15
_MAX_FRAME = 64 * MB  # A large server arrives as one event.
_MAX_WAITING = 1000
_KEEP_SESSION = 4000  # Closing with 1000, as aiohttp does by itself, would end the session.
_SESSION_ENDED = (4003, 4007, 4009)
_FATAL_PAUSE = 300  # Each try costs a login.
_FATAL = {
    4010: "Discord refused the shard (4010); check base_url and any proxy",
    4011: "the bot is in too many servers for one connection (4011); use a bot in fewer servers",
    4012: "Discord has retired this version of its API (4012); upgrade Turnkeeper",
    4013: "Discord does not know the intents that were asked for (4013); upgrade Turnkeeper",
    4014: f"the bot may not read messages (4014); {NEEDS_INTENT}",
}


class Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


class Event(NamedTuple):
    kind: str
    seq: int
    data: Json


PULSE = Event("", 0, {})
"""Discord answered a heartbeat."""


class SessionEnded(Interrupted):
    """Only a new login will do, and Discord will not replay what was missed."""


class Connection:
    """Reads and beats in a task of its own, so that slow storing is not taken for a dead socket."""

    def __init__(self, socket: Socket) -> None:
        self.stored_seq: int | None = None
        """What heartbeats report: Discord must not take us to have more than is stored."""
        self._socket = socket
        self._events: asyncio.Queue[Event | Exception] = asyncio.Queue(_MAX_WAITING)

    async def send(self, op: Op, data: object) -> None:
        await self._socket.send({"op": op, "d": data})

    async def next(self, timeout: float | None) -> Event | None:
        """The next event, or None if time runs out. The end is raised after all that came first."""
        try:
            async with asyncio.timeout(timeout):
                event = await self._events.get()
        except TimeoutError:
            return None
        if isinstance(event, Exception):
            raise event
        return event

    async def await_greeting(self) -> float:
        """Returns the seconds between heartbeats."""
        hello = await self._receive(_GREETING_DEADLINE)
        interval = number(child(hello, "d"), "heartbeat_interval") or 0
        if number(hello, "op") != Op.HELLO or interval <= 0:
            raise Unreachable("Discord's gateway sent no greeting; check the network and any proxy")
        return interval / 1000

    async def pump(self, interval: float) -> None:
        try:
            await self._read_and_beat(interval)
        except Exception as end:  # noqa: BLE001 - raised again by `next`, in its turn
            await self._events.put(end)

    async def _read_and_beat(self, interval: float) -> None:
        due, answered = monotonic() + interval * random.random(), True
        while True:
            if monotonic() >= due:
                if not answered:
                    raise PlatformError("Discord stopped answering heartbeats")
                await self.send(Op.HEARTBEAT, self.stored_seq)
                due, answered = monotonic() + interval, False
            frame = await self._receive(max(due - monotonic(), 0.001))
            answered = answered or number(frame, "op") == Op.HEARTBEAT_ACK
            await self._on_frame(frame)

    async def _on_frame(self, frame: object) -> None:
        match number(frame, "op"):
            case Op.DISPATCH:
                kind = string(frame, "t") or "UNNAMED"
                await self._events.put(Event(kind, number(frame, "s") or 0, child(frame, "d")))
            case Op.HEARTBEAT_ACK:
                await self._events.put(PULSE)
            case Op.HEARTBEAT:
                await self.send(Op.HEARTBEAT, self.stored_seq)
            case Op.INVALID_SESSION if not field(frame, "d", bool):
                raise SessionEnded("Discord refused the session")
            case Op.RECONNECT | Op.INVALID_SESSION:
                raise Interrupted("Discord asked for a new connection")

    async def _receive(self, timeout: float) -> Json | None:
        try:
            return await self._socket.receive(timeout)
        except Interrupted as end:
            raise _meaning_of(end) from None


@asynccontextmanager
async def connect(host: ChatHost, url: str, user_agent: str) -> AsyncIterator[Connection]:
    async with open_socket(
        host,
        "Discord",
        url,
        close_code=_KEEP_SESSION,
        params={"v": VERSION, "encoding": "json"},
        headers={"User-Agent": user_agent},
        max_msg_size=_MAX_FRAME,
    ) as socket:
        connection = Connection(socket)
        pump = asyncio.create_task(connection.pump(await connection.await_greeting()))
        try:
            yield connection
        finally:
            pump.cancel()
            await asyncio.wait([pump])


def _meaning_of(end: Interrupted) -> PlatformError:
    if end.code == 4004:  # No pause: the REST API refuses it too, before another login is spent.
        return TryLater(f"Discord refused the token (4004); {BAD_TOKEN}")
    if end.code in _FATAL:
        return TryLater(_FATAL[end.code], retry_after=_FATAL_PAUSE)
    return SessionEnded(end.reason) if end.code in _SESSION_ENDED else end
