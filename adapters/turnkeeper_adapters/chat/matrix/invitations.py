"""Invitations. A sync shows each only once, so they are kept with the cursor until they end."""

import json
import math
from time import monotonic

from turnkeeper import ChatHost, PlatformError, TryLater
from turnkeeper_adapters.chat.matrix.api import ClientApi
from turnkeeper_adapters.chat.matrix.timeline import membership
from turnkeeper_adapters.kit import Json, child, children, string

JOIN_DEADLINE = 15.0

_MAX_WAITING = 200
_MAX_BACKOFF = 900


class Invitations:
    """A stranger's is left open, and looked at again at a start or a reload: `allow` may differ."""

    def __init__(self, api: ClientApi, host: ChatHost, me: str, stored: str | None) -> None:
        self._api = api
        self._host = host
        self._me = me
        self._inviters: dict[str, str] = json.loads(stored or "{}")
        self._due = dict.fromkeys(self._inviters, 0.0)
        """When to try each room. Those of strangers are left out."""
        self._failures: dict[str, int] = {}

    def look_again(self) -> None:
        self._due = dict.fromkeys(self._inviters, 0.0) | self._due

    def dump(self) -> str:
        return json.dumps(self._inviters)

    @property
    def next_due_in(self) -> float:
        return max(min(self._due.values(), default=math.inf) - monotonic(), 0)

    async def update(self, rooms: Json) -> None:
        """Take in the `rooms` of a sync."""
        for room_id in (*child(rooms, "join"), *child(rooms, "leave"), *child(rooms, "invite")):
            for table in (self._inviters, self._due, self._failures):
                table.pop(room_id, None)
        for room_id, room in child(rooms, "invite").items():
            events = children(child(room, "invite_state"), "events")
            # The inviter's server supplies the state, and ours puts the real invitation last.
            if invitations := [e for e in events if membership(e, self._me) == "invite"]:
                self._inviters[room_id] = string(invitations[-1], "sender")
                if await self._is_welcome(room_id):
                    self._due[room_id] = 0
        if (excess := len(self._inviters) - _MAX_WAITING) > 0:
            for room_id in [key for key in self._inviters if key not in self._due][:excess]:
                del self._inviters[room_id]

    async def accept_one(self) -> None:
        """Just one, as a join may be slow and the other rooms wait for it."""
        if self.next_due_in > 0:
            return
        room_id = min(self._due, key=self._due.__getitem__)
        if not await self._is_welcome(room_id):
            del self._due[room_id]
            return
        try:
            await self._api.call("POST", "rooms", room_id, "join", body={}, deadline=JOIN_DEADLINE)
        except PlatformError as error:
            self._postpone(room_id, error)
        else:
            self._due[room_id] = math.inf  # It ends when a sync shows the room.

    async def _is_welcome(self, room_id: str) -> bool:
        inviter = self._inviters[room_id]
        if not (allowed := await self._host.allows(inviter, room_id)):
            self._host.warn("invited by a user who is not allowed", chat=room_id, user=inviter)
        return allowed

    def _postpone(self, room_id: str, error: PlatformError) -> None:
        # Even a refusal may pass: it can mean that the inviter's server is out of reach.
        failures = self._failures[room_id] = self._failures.get(room_id, 0) + 1
        asked = error.retry_after if isinstance(error, TryLater) else None
        self._due[room_id] = monotonic() + (asked or min(2 ** (failures - 1), _MAX_BACKOFF))
        self._host.warn("could not join a room", chat=room_id, reason=error.reason)
