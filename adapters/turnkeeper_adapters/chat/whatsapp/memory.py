"""What WhatsApp says once and cannot be asked again. It is in the store, for every replica."""

import asyncio
from time import monotonic

import msgspec
from msgspec import Struct

from turnkeeper import ChatHost, RemoteFile

_DAY = 24 * 3600
_STATUS_LIFE = 2 * _DAY  # Past the day for which a part is tried.
_TEXT_LIFE = _DAY
_LONGEST_TEXT = 1000
_STATUS_POLL = 0.25


class Said(Struct, frozen=True):
    """What a reply needs of a message, since it names that only by its id."""

    text: str = ""
    file: RemoteFile | None = None


class Memory:
    def __init__(self, host: ChatHost, allow: frozenset[str]) -> None:
        self._host = host
        self.allow = allow

    async def user(self, chat: str, phone: str) -> str:
        """The phone number of someone whom `allow` names by it, and otherwise the user id.

        Such a number is kept, so that hiding it later does not lock its owner out.
        """
        if phone and phone not in self.allow:
            return chat
        known = await self._host.recall(f"phone:{chat}")
        if phone and phone != known:
            await self._host.remember(f"phone:{chat}", phone)
        return phone or (known if known in self.allow else chat)

    async def keep(self, chat: str, message_id: str, said: Said) -> None:
        if said.text:
            text = said.text[:_LONGEST_TEXT]
            await self._host.remember(f"text:{chat}:{message_id}", text, _TEXT_LIFE)
        if said.file:
            file = msgspec.json.encode(said.file).decode()
            await self._host.remember(f"file:{chat}:{message_id}", file, _TEXT_LIFE)

    async def said(self, chat: str, message_id: str) -> Said | None:
        text = await self._host.recall(f"text:{chat}:{message_id}")
        stored = await self._host.recall(f"file:{chat}:{message_id}")
        file = msgspec.json.decode(stored, type=RemoteFile) if stored else None
        return Said(text or "", file) if text or file else None

    async def change(self, chat: str, message_id: str, said: Said | None) -> None:
        """Follows an edit or, with None, a deletion. What was not kept is not kept now."""
        if await self.said(chat, message_id):
            for kind in ("text", "file"):
                await self._host.remember(f"{kind}:{chat}:{message_id}", None)
            await self.keep(chat, message_id, said or Said())

    async def keep_status(self, part_id: str, message_id: str) -> None:
        await self._host.remember(f"sent:{part_id}", message_id, _STATUS_LIFE)

    async def await_status(self, part_id: str, seconds: float) -> str | None:
        """WhatsApp's id for a part. The status may reach another replica, so this polls."""
        ends = monotonic() + seconds
        while True:
            message_id = await self._host.recall(f"sent:{part_id}")
            if message_id or (left := ends - monotonic()) <= 0:
                return message_id
            await asyncio.sleep(min(left, _STATUS_POLL))
