"""The sync loop. Its cursor moves only once everything before it is stored, gaps included."""

import json
from functools import partial
from typing import NoReturn

from turnkeeper import ChatHost, PlatformError
from turnkeeper_adapters.chat.matrix.api import BadRequest, ClientApi
from turnkeeper_adapters.chat.matrix.invitations import JOIN_DEADLINE, Invitations
from turnkeeper_adapters.chat.matrix.rooms import Room
from turnkeeper_adapters.chat.matrix.timeline import Timeline
from turnkeeper_adapters.kit import (
    CALL_DEADLINE,
    IDLE_CYCLE,
    Json,
    child,
    poll,
    poll_deadline,
    string,
)

_TIMELINE_LIMIT = 20
_MAX_ROOMS = 1000
"""How many rooms' members are kept in memory."""


def _sync_deadline(hold: float) -> float:
    # One that does not wait has a whole account's backlog to gather.
    return poll_deadline(hold) if hold else CALL_DEADLINE


def beat_within(poll_timeout: float) -> float:
    """A backstop: each call has a deadline of its own."""
    return JOIN_DEADLINE + _sync_deadline(poll_timeout) + 3 * CALL_DEADLINE


def _filter(me: str, timeline_limit: int) -> str:
    nothing = {"not_types": ["*"]}
    room = {
        "timeline": {"limit": timeline_limit},
        # Of the state, only the bot's own join matters: it marks a room as new.
        "state": {"types": ["m.room.member"], "senders": [me]},
        "ephemeral": nothing,
        "account_data": nothing,
    }
    return json.dumps({"room": room, "presence": nothing, "account_data": nothing})


class Syncer:
    def __init__(self, api: ClientApi, host: ChatHost, me: str, poll_timeout: float) -> None:
        self._api = api
        self._host = host
        self._me = me
        self._poll_timeout = poll_timeout
        self._rooms: dict[str, Room] = {}
        self._since: str | None = None
        self._started = False
        self.may_welcome_more = False

    async def run(self) -> NoReturn:
        self._since = await self._host.recall(f"since:{self._me}")
        stored = await self._host.recall(f"invitations:{self._me}")
        await poll(partial(self._cycle, Invitations(self._api, self._host, self._me, stored)))

    async def _cycle(self, invitations: Invitations) -> float:
        await self._api.tokens.keep_fresh()
        hold = 0.0  # The first cycle does not wait for news, so that health is known at once.
        if self.may_welcome_more:
            self.may_welcome_more = False
            invitations.look_again()
        if self._started:
            await invitations.accept_one()
            hold = min(self._poll_timeout, invitations.next_due_in)
        since, answer = await self._sync(self._since, hold)
        next_batch, rooms = answer["next_batch"], child(answer, "rooms")
        if since is not None:  # Otherwise the rooms hold only old history.
            await self._read(rooms, since)
        await invitations.update(rooms)
        if next_batch != since:
            # By account and not by token, so that a new login goes on where the old one stopped.
            cursor = {
                f"since:{self._me}": next_batch,
                f"invitations:{self._me}": invitations.dump(),
            }
            await self._host.accept([], cursor=cursor)
        self._host.beat()
        self._since, self._started = next_batch, True
        return min(hold, IDLE_CYCLE) if next_batch == since else 0

    async def _sync(self, since: str | None, hold: float) -> tuple[str | None, Json]:
        """The cursor that the homeserver took, and its answer."""
        query: dict[str, str | int] = {"timeout": int(hold * 1000), "filter": _filter(self._me, 1)}
        if since is not None:
            query |= {"since": since, "filter": _filter(self._me, _TIMELINE_LIMIT)}
        try:
            answer = await self._api.call("GET", "sync", query=query, deadline=_sync_deadline(hold))
        except BadRequest as error:
            if since is None:
                raise
            # If it passes without the cursor, that was from another server or database.
            fresh = await self._sync(None, 0)
            self._host.warn("the sync cursor was refused; going on from now", reason=error.reason)
            self._rooms.clear()
            return fresh
        if not string(answer, "next_batch"):
            raise PlatformError("the answer to a sync has no next_batch; check base_url")
        return since, answer

    async def _read(self, rooms: Json, since: str) -> None:
        for room_id in child(rooms, "leave"):
            self._rooms.pop(room_id, None)
        for room_id, update in child(rooms, "join").items():
            await Timeline(self._room(room_id), update, since).read(room_id)

    def _room(self, room_id: str) -> Room:
        room = self._rooms.pop(room_id, None) or Room(self._api, self._host, self._me, room_id)
        if len(self._rooms) >= _MAX_ROOMS:
            del self._rooms[next(iter(self._rooms))]
        self._rooms[room_id] = room
        return room
