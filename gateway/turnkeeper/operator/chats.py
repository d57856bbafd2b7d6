"""Chats, and what was said in each, from the records of their messages."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from typing import Literal

from pydantic import BaseModel, Field

from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import chat_of
from turnkeeper.core.record.timeline import OPEN, Happening
from turnkeeper.operator.lookup import AT_ONCE, is_spent_errand, tagged
from turnkeeper.operator.reports import MessageReport, report, stored_message
from turnkeeper.ports.store import MessageRecord, Store

MOST_SEARCHED = 200_000
_KEYS_AT_ONCE = 5000


class ChatSummary(BaseModel):
    adapter: str
    chat: str
    last_at: float
    user: str = Field(description="This and what follows are of its latest message")
    user_name: str | None
    text: str
    standing: str = Field(description="Its outcome or, while it is open, its state")


class Line(BaseModel):
    at: float
    role: Literal["user", "agent", "gateway", "operator"]
    author: str | None
    text: str
    attachments: list[str]
    key: str = Field(description="Of the message that it is, or that it replies to")
    thread: str | None


async def latest_chats(
    store: Store, adapter: str | None, limit: int, offset: int = 0
) -> tuple[list[ChatSummary], bool]:
    """Those with open messages first, and then by their latest outcome; and whether there are more.

    A page may be short, since chats that were erased take their places too.
    """
    names: dict[tuple[str, str], None] = {}
    async for keys in _recent_keys(store):
        names |= dict.fromkeys(each for each in map(chat_of, keys) if adapter in (None, each[0]))
        if len(names) > offset + limit:
            break
    page = [await _latest_in(store, *each) for each in list(names)[offset : offset + limit]]
    return list(map(_summary, filter(None, page))), len(names) > offset + limit


async def _recent_keys(store: Store) -> AsyncIterator[Sequence[str]]:
    for label in OPEN:
        yield (await store.keys(label.value, _KEYS_AT_ONCE))[::-1]
    for offset in range(0, MOST_SEARCHED, _KEYS_AT_ONCE):
        yield (keys := await store.latest(None, _KEYS_AT_ONCE, offset))
        if len(keys) < _KEYS_AT_ONCE:
            return


async def _latest_in(store: Store, adapter: str, chat: str) -> MessageReport | None:
    async with aclosing(tagged(store, f"chat:{chat}", 1)) as records:
        async for record in records:
            if _is_on(adapter, record.key) and not is_spent_errand(record):
                return report(record)
    return None


def _summary(latest: MessageReport) -> ChatSummary:
    fields = latest.model_dump(include={"adapter", "chat", "user", "user_name"})
    text = latest.edited_text or latest.text
    return ChatSummary(**fields, last_at=latest.received_at, text=text, standing=latest.standing)


def _is_on(adapter: str, key: str) -> bool:
    """Other adapters may have a chat of the same id."""
    return chat_of(key)[0] == adapter


async def transcript_page(
    store: Store, adapter: str, chat: str, limit: int, offset: int
) -> tuple[list[Line], bool]:
    """`limit` messages and their replies, `offset` back from the latest; and if more precede."""
    newer = min(offset, 1)
    keys = await store.latest(f"chat:{chat}", newer + limit + 1, offset - newer)
    lines = await _lines(store, adapter, keys[newer : newer + limit][::-1], keys[:newer])
    return lines, len(keys) > newer + limit


async def whole_transcript(store: Store, adapter: str, chat: str) -> AsyncIterator[Line]:
    found: dict[str, None] = {}
    offset = 0
    while page := await store.latest(f"chat:{chat}", _KEYS_AT_ONCE, offset):
        found |= dict.fromkeys(page)  # A new message repeats a key on the next page.
        offset += len(page)
    keys = list(reversed(found))
    for start in range(0, len(keys), AT_ONCE):
        end = start + AT_ONCE
        for line in await _lines(store, adapter, keys[start:end], keys[end : end + 1]):
            yield line


async def _lines(
    store: Store, adapter: str, keys: Sequence[str], after: Sequence[str]
) -> list[Line]:
    """Each message of a merged turn has its reply, which goes with the last: perhaps in `after`."""
    records = await store.messages([key for key in (*keys, *after) if _is_on(adapter, key)])
    lines = {name: line for record in records for name, line in _said(record)}
    return sorted((each for each in lines.values() if each.key not in after), key=lambda it: it.at)


def _said(record: MessageRecord) -> Iterator[tuple[str, Line]]:
    message, found = stored_message(record), report(record)
    asked = Line(
        at=found.received_at,
        role="operator" if message.by_operator else "user",
        author=None if message.by_operator else found.user_name or found.user,
        text=found.edited_text or found.text,
        attachments=found.attachments,
        key=found.key,
        thread=found.thread,
    )
    if not (message.errand or found.is_change) and (asked.text or asked.attachments):
        yield found.key, asked
    for entry in codec.decode_timeline(record.entries):
        if not (entry.reply and (parts := entry.reply.parts)):
            continue
        speaker = "operator" if message.errand else "agent"
        reply = {
            "at": entry.at,
            "role": "gateway" if entry.event is Happening.NOTIFIED else speaker,
            "author": None,
            "text": "\n".join(part.text for part in parts if part.text),
            "attachments": [file.name for part in parts for file in part.files],
        }
        yield parts[0].id, asked.model_copy(update=reply)
