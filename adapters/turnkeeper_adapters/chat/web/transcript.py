"""What the page shows, kept as the adapter's state.

Each message has a key of its own, so replicas never overwrite each other's. A chat's version
changes after every write, which lets a page ask for news without the transcript being read.
Keys start with "KIND:CHAT", which is how `turnkeeper forget` finds them.
"""

import asyncio
import secrets
from collections.abc import Iterator, Mapping
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper import Button, ChatHost, Limits

KEPT_FOR = 24 * 3600
MOST_ENTRIES = 200
MOST_CHARACTERS = 2 * 1024**2
MAX_FILE = 512 * 1024


class Entry(Struct, frozen=True, kw_only=True):
    id: str
    chat: str
    kind: Literal["user", "answer", "notice", "preview"]
    at: float
    text: str
    reply_to: str | None = None
    buttons: tuple[Button, ...] = ()
    files: tuple[str, ...] = ()
    """Their names."""
    data: bytes | None = None
    """The bytes of a reply's one file, until newer files need the room."""
    command: str = ""
    """What a press said, since its text is its button's label."""
    written: int = 0
    """How much of a preview's text is the answer's own. The rest tells of the work."""


class Transcript:
    """Its methods raise `StoreUnavailable`, and each is safe to repeat."""

    def __init__(self, host: ChatHost) -> None:
        self._host = host

    async def version(self, chat: str) -> str:
        return await self._host.recall(f"version:{chat}") or "empty"

    async def read(self, chat: str) -> list[Entry]:
        return [entry for entry in (await self._all()).values() if entry.chat == chat]

    async def reply(self, chat: str, reply_id: str) -> Entry | None:
        stored = await self._host.recall(_key(chat, reply_id))
        return _decode(stored) if stored else None

    async def label(self, chat: str, command: str) -> str | None:
        """Of the button that says this."""
        buttons = (button for entry in await self.read(chat) for button in entry.buttons)
        return next((button.label for button in buttons if button.command == command), None)

    async def add(self, entry: Entry) -> None:
        """Store an entry unless it is there, and drop the oldest of what is past the bounds."""
        stored, key = await self._all(), _key_of(entry)
        if key not in stored:
            stored[key] = entry
            await self._host.remember(key, _encode(entry), KEPT_FOR)
        for old, rest in _surplus(stored, self._host.limits):
            await self._host.remember(old, _encode(rest) if rest else None, KEPT_FOR)
        await self._announce(entry.chat)

    async def replace(self, entry: Entry) -> None:
        await self._host.remember(_key_of(entry), _encode(entry), KEPT_FOR)
        await self._announce(entry.chat)

    async def remove_reply(self, chat: str, reply_id: str) -> None:
        await self._host.remember(_key(chat, reply_id), None)
        await self._announce(chat)

    async def _all(self) -> dict[str, Entry]:
        return await asyncio.to_thread(_entries, await self._host.recall_all())

    async def _announce(self, chat: str) -> None:
        await self._host.remember(f"version:{chat}", secrets.token_hex(8), KEPT_FOR)


def _surplus(entries: Mapping[str, Entry], limits: Limits) -> Iterator[tuple[str, Entry | None]]:
    """Keys, each with what stays of its entry. Every bound has room for the largest answer."""
    most_entries = max(MOST_ENTRIES, 2 * limits.attachments)
    characters = max(MOST_CHARACTERS, 2 * limits.answer)
    file_bytes = limits.attachments * MAX_FILE
    newest_first = sorted(entries.items(), key=lambda item: -item[1].at)
    for count, (key, entry) in enumerate(newest_first, 1):
        characters -= len(entry.text)
        file_bytes -= len(entry.data or b"")
        if count > most_entries or characters < 0:
            yield key, None
        elif entry.data and file_bytes < 0:
            yield key, replace(entry, data=None)


def _key(chat: str, entry_id: str, side: str = "bot") -> str:
    return f"{side}:{chat}:{quote(entry_id, safe='')}"


def _key_of(entry: Entry) -> str:
    return _key(entry.chat, entry.id, "user" if entry.kind == "user" else "bot")


def _entries(stored: Mapping[str, str]) -> dict[str, Entry]:
    return {key: entry for key, value in stored.items() if (entry := _decode(value))}


def _encode(entry: Entry) -> str:
    return msgspec.json.encode(entry).decode()


def _decode(value: str) -> Entry | None:
    try:
        return msgspec.json.decode(value, type=Entry)
    except msgspec.DecodeError:
        return None  # A version, or what another type of adapter left under this name.
