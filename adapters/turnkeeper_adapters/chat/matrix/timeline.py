"""Reading all that is new in a room, of which a sync holds only the end.

Before that end lies a gap, which starts at the last sync. In a room that the bot has just joined,
what is new starts at its invitation instead, which is usually further back.
"""

from itertools import dropwhile

from turnkeeper import PlatformError
from turnkeeper_adapters.chat.matrix.api import Forbidden
from turnkeeper_adapters.chat.matrix.rooms import Room
from turnkeeper_adapters.kit import CatchUp, Json, Page, child, children, string

_PAGE = 100
_PAGES_TO_INVITATION = 50
"""How far before the bot's join to look for its invitation."""


def membership(event: Json, user: str) -> str:
    """What an event makes of the user, such as "invite" or "join", if it is about them."""
    is_theirs = event.get("type") == "m.room.member" and event.get("state_key") == user
    return string(child(event, "content"), "membership") if is_theirs else ""


def _membership_before(event: Json) -> str:
    return string(child(child(event, "unsigned"), "prev_content"), "membership")


class Timeline(CatchUp[str]):
    """One room's part of a sync. The sync's cursor covers it, so it stores none of its own."""

    def __init__(self, room: Room, update: Json, since: str) -> None:
        super().__init__(room.host)
        timeline = child(update, "timeline")
        self._room = room
        self._events = children(timeline, "events")
        self._gap_end = string(timeline, "prev_batch")
        self._start = since if timeline.get("limited") is True else self._gap_end
        self._opening = ""
        """The id of the event before which nothing is new, until it has been read."""
        # A change of name is a join too, but one that follows a join.
        self._joins = [
            event
            for event in children(child(update, "state"), "events") + self._events
            if membership(event, room.me) == "join" and _membership_before(event) != "join"
        ]

    async def cursor(self, stream: str) -> str:
        """An empty one is the room's beginning."""
        if self._joins:
            self._room.members = None
            self._opening, self._start = await self._find_opening(self._joins[-1])
        return self._start

    async def page(self, stream: str, after: str | None) -> Page[str]:
        events, end = self._events, None
        if self._gap_end and after != self._gap_end:
            events, beyond = await self._messages("f", after or "", self._gap_end)
            end = beyond or self._gap_end
        if self._opening:
            events = list(dropwhile(lambda event: event.get("event_id") != self._opening, events))
            self._opening = "" if events else self._opening
        items = [item for event in events for item in await self._room.translate(event)]
        return Page(items, end, more=end is not None)

    async def store(self, stream: str, page: Page[str]) -> None:
        await super().store(stream, Page(page.items))

    async def failed(self, stream: str, error: PlatformError) -> None:
        if not isinstance(error, Forbidden):
            raise error
        # The bot was removed a moment ago, and the other rooms must not wait for that.
        self.host.warn("could not read a room", chat=stream, reason=error.reason)

    async def _find_opening(self, join: Json) -> tuple[str, str]:
        """The id of the bot's invitation, or else of its join, and a token that comes before it."""
        opening, start = string(join, "event_id"), None
        pages_left = _PAGES_TO_INVITATION if _membership_before(join) == "invite" else 0
        events, before = self._events[::-1], self._gap_end
        while True:
            for event in events:
                if event.get("event_id") == opening:
                    start = before
                elif start is not None and membership(event, self._room.me) == "invite":
                    return string(event, "event_id"), before
            if start is not None:
                pages_left -= 1
            if not before or pages_left < 0:
                # A join that was never found lies before the whole of the sync's timeline.
                return ("", self._gap_end) if start is None else (opening, start)
            events, before = await self._messages("b", before)
            self.host.beat()

    async def _messages(self, way: str, start: str, stop: str = "") -> tuple[list[Json], str]:
        """Some events, and the token for those beyond, if there are any. A page may be empty."""
        bounds = {key: token for key, token in (("from", start), ("to", stop)) if token}
        query: dict[str, str | int] = {"dir": way, "limit": _PAGE, **bounds}
        page = await self._room.api.call("GET", "rooms", self._room.id, "messages", query=query)
        end = string(page, "end")
        return children(page, "chunk"), "" if end == start else end
