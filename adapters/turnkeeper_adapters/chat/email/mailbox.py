"""Reading a folder, one mail to a page. Nothing in it is changed, so the cursor is all we have."""

import asyncio
from collections import Counter
from datetime import date
from functools import partial
from hashlib import sha256
from time import time

import msgspec
from msgspec import Struct

from turnkeeper import Arrival, ChatHost, TryLater
from turnkeeper_adapters.chat.email import reading
from turnkeeper_adapters.chat.email.headers import Head
from turnkeeper_adapters.chat.email.imap import PIECE, Imap
from turnkeeper_adapters.chat.email.settings import EmailSettings
from turnkeeper_adapters.kit import CatchUp, Page

_MOST_RECENT = 50
_TRIES_IN_ORDER = 3


class Place(Struct):
    """A server may number its mail anew, and the store forgets ids. So we know mail by its age."""

    validity: int
    uid: int
    floor: float
    """Whatever arrived before this has been read, or is to be left alone."""
    recent: dict[str, float] = {}
    """The mail that was read since, and when each arrived."""
    renumbered: int = 0
    """Up to this UID, a mail may be an old one."""
    aside: list[int] = []
    """Mail that the server did not give. It is asked for after all other mail, until it is gone."""

    def is_old(self, mark: str, arrived: float) -> bool:
        return self.uid <= self.renumbered and (arrived < self.floor or mark in self.recent)

    def note(self, mark: str, arrived: float) -> None:
        self.recent[mark] = arrived
        if len(self.recent) > _MOST_RECENT and self.uid > self.renumbered:
            self.floor = max(self.floor, sorted(self.recent.values())[-_MOST_RECENT])
            self.recent = {key: at for key, at in self.recent.items() if at >= self.floor}


class Mailbox(CatchUp[str]):
    """`failures` counts by UID, and outlasts a connection, which a failed fetch ends."""

    def __init__(
        self, host: ChatHost, settings: EmailSettings, imap: Imap, failures: Counter[int]
    ) -> None:
        super().__init__(host)
        self._settings = settings
        self._imap = imap
        self._failures = failures
        self._waiting: list[int] = []

    async def page(self, stream: str, after: str | None) -> Page[str]:
        place = msgspec.json.decode(after, type=Place) if after else None
        if not (place and self._waiting):
            place = await self._look(place)
        items = []
        if self._waiting:
            place.uid = max(place.uid, uid := self._waiting.pop())
            if uid in place.aside:
                place.aside.remove(uid)
                items = await self._take(place, uid)
            elif self._failures[uid] < _TRIES_IN_ORDER:
                items = await self._take(place, uid)
            else:
                place.aside.append(uid)
            del self._failures[uid]
        more = bool(self._waiting or place.aside)
        return Page(items, msgspec.json.encode(place).decode(), more)

    async def _look(self, place: Place | None) -> Place:
        validity, last = await self._imap.examine()
        place = place or Place(validity, last, time())
        if validity != place.validity or last < place.uid:
            self.host.warn("the folder was numbered anew; looking for mail that is still unread")
            place.validity, place.uid, place.renumbered, place.aside = validity, 0, last, []
        if place.uid < place.renumbered:
            since = date.fromtimestamp(place.floor - 2 * 86400)  # By days, in the server's zone.
            uids = f"{place.uid + 1}:{place.renumbered}"
            self._waiting = await self._imap.search("UID", uids, "SINCE", since)
            place.uid = place.uid if self._waiting else place.renumbered
        elif place.uid < last:
            self._waiting = await self._imap.search("UID", f"{place.uid + 1}:{last}")
        if place.aside:
            place.aside = await self._imap.search("UID", ",".join(map(str, place.aside)))
        self._waiting[:0] = place.aside
        return place

    async def _piece(self, uid: int, offset: int = 0) -> tuple[bytes, int, float]:
        try:
            return await self._imap.piece(uid, offset)
        except TryLater as error:
            self._failures[uid] += 1
            fix = "if this lasts, repair that mail or move it out of the folder"
            raise TryLater(f"cannot fetch mail {uid} (its UID): {error.reason}; {fix}") from None

    async def _take(self, place: Place, uid: int) -> list[Arrival]:
        start, size, stored_at = await self._piece(uid)
        head = await asyncio.to_thread(Head, start, stored_at)
        own, checker = self._settings.address, self._settings.verified_by
        objection = await asyncio.to_thread(head.objection, own, checker)
        if len(start) == PIECE and not head.has_end:
            objection = "its headers have no end"
        mark = head.digest if objection else sha256(f"{head.sender} {head.id}".encode()).hexdigest()
        if place.is_old(mark[:12], head.arrived):
            return []
        place.note(mark[:12], head.arrived)
        if objection:
            bounce = await reading.bounce(self.host, head, start)
            return [bounce or await reading.refusal(self.host, self._settings, head, objection)]
        whole = partial(self._whole, uid, start, size)
        return [await reading.message(self.host, head, whole)]

    async def _whole(self, uid: int, start: bytes, size: int) -> bytes | None:
        pieces, limit = [start], self.host.limits.body
        while max(size, sum(map(len, pieces))) <= limit:  # Some servers only estimate the size.
            if len(pieces[-1]) < PIECE:
                return b"".join(pieces)
            pieces.append((await self._piece(uid, len(pieces) * PIECE))[0])
            self.host.beat()
        return None
