"""What a request holds while it is answered: its standing, and room for its bytes."""

import asyncio
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from turnkeeper.engine.replica.memory import COPIES, Room, Share
from turnkeeper.ports.callers import CALLER, SMALL_BODY
from turnkeeper.ports.web import BadInput
from turnkeeper.server.connections import Connection

WAIT_FOR_ROOM = 5
MOST_WAITING_FOR_ROOM = 64
WRITE_DEADLINE = 120
_NO_ROOM = "there is no room in memory for this just now (limits.memory); send it again"


class Reception:
    def __init__(self, share: Share) -> None:
        self.share = share
        self.waiting = 0

    async def attend(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """For a handler that checks its caller, who counts as known unless it is refused."""
        connection = cast(Connection, request.protocol)
        connection.trust()
        with Room(self.share) as room:
            caller = _Caller(self, connection, room, request.path)
            token = CALLER.set(caller)
            try:
                response = await handler(request)
                caller.is_proven |= response.status < 400
            finally:
                CALLER.reset(token)
                caller.leave()
            if room.held and (response.content_length or 0) > SMALL_BODY:
                await _write(request, response, connection)
            return response


async def _write(request: web.Request, response: web.StreamResponse, to: Connection) -> None:
    response.force_close()  # aiohttp keeps the last response for as long as its connection.
    try:
        async with asyncio.timeout(WRITE_DEADLINE):
            await response.prepare(request)
            await response.write_eof()
    except (ConnectionError, TimeoutError):
        to.drop()


class _Caller:
    def __init__(self, reception: Reception, connection: Connection, room: Room, path: str) -> None:
        self.is_proven = False
        self._reception = reception
        self._connection: Connection | None = connection
        """None once it is answered: the tasks that its handler began may outlive it."""
        self._room = room
        self._party = (path,)

    @property
    def has_hung_up(self) -> bool:
        return self._connection is not None and self._connection.transport is None

    def doubt(self, unseen: int) -> None:
        if self._connection:
            self._connection.received += unseen
            self._connection.distrust()

    def prove(self) -> None:
        self.is_proven = True
        if self._connection:
            self._connection.trust()

    async def make_room(self, size: int) -> None:
        reception, cost = self._reception, COPIES * size if size > SMALL_BODY else 0
        if self._connection is None or not (cost or self._room.held):
            return
        if reception.waiting >= MOST_WAITING_FOR_ROOM and self._room.must_wait_for(cost):
            raise BadInput(_NO_ROOM, 429)
        reception.waiting += 1
        try:
            async with asyncio.timeout(WAIT_FOR_ROOM):
                await self._room.take(cost, self._party)
        except TimeoutError:
            raise BadInput(_NO_ROOM, 429) from None
        finally:
            reception.waiting -= 1

    def leave(self) -> None:
        assert self._connection
        if self.is_proven:
            self._connection.received = 0
        else:
            self._connection.distrust()
        self._connection = None
