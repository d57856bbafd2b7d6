"""Keys and ids, made so that no text a user chooses can make two of them collide."""

from hashlib import blake2b
from typing import Self
from urllib.parse import quote, unquote

from msgspec import Struct


def make_key(*fields: str) -> str:
    """Join ids so that no two different lists of them give the same key."""
    return "/".join([field if _is_plain(field) else quote(field, safe="") for field in fields])


def _is_plain(field: str) -> bool:
    return field.isascii() and field.isalnum()


def chat_of(message_key: str) -> tuple[str, str]:
    """The adapter and the chat."""
    adapter, _, chat, _ = message_key.split("/")
    return unquote(adapter), unquote(chat)


def derive_id(*fields: object) -> str:
    """Twenty hex digits that depend on `fields` alone: short enough for any platform's nonce."""
    return blake2b(repr(fields).encode(), digest_size=10).hexdigest()


class Route(Struct, frozen=True, omit_defaults=True):
    """Where a conversation takes place. Each route has one session."""

    adapter: str
    chat: str
    thread: str | None = None
    lane: str | None = None
    """Sets one update for a bot apart, so that it waits for no other in its chat."""

    @property
    def key(self) -> str:
        if self.lane is not None:
            return make_key(self.adapter, self.chat, self.thread or "", self.lane)
        if self.thread is None:
            return make_key(self.adapter, self.chat)
        return make_key(self.adapter, self.chat, self.thread)

    @classmethod
    def from_key(cls, key: str) -> Self:
        fields = list(map(unquote, key.split("/")))
        if len(fields) == 4:
            return cls(fields[0], fields[1], fields[2] or None, fields[3])
        return cls(*fields)
