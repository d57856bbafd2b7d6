"""Messages that failed, were parked or could not be delivered: by cause, and by the batch."""

from collections.abc import AsyncIterator
from math import inf
from typing import NamedTuple

from pydantic import BaseModel, Field

from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import chat_of
from turnkeeper.core.record.timeline import UNANSWERED, Entry, Label, current_outcome
from turnkeeper.operator.lookup import AT_ONCE
from turnkeeper.ports.store import MessageRecord, Store

MOST_GROUPED = 10_000
_KEYS_AT_ONCE = 5000
_MOST_TIES = 100


class Place(NamedTuple):
    """In the order in which messages went unanswered. Retries take others out, and move none."""

    at: float
    key: str = ""


class Selection(NamedTuple):
    after: Place = Place(0)
    until: float = inf
    adapter: str | None = None
    state: Label | None = None
    reason: str | None = None


class Unanswered(NamedTuple):
    record: MessageRecord
    closing: Entry


class Skipped(BaseModel):
    key: str
    reason: str
    is_busy: bool = Field(description="Its chat's queue is full for now, so a later try may work")


class Retried(BaseModel):
    matched: int = 0
    retried: int = Field(default=0, description="Turns, each of one message or more")
    duplicates: int = Field(default=0, description="Messages whose turn had been retried already")
    skipped: list[Skipped] = []


class Group(BaseModel):
    state: Label
    reason: str
    adapter: str
    count: int = 0
    chats: int = 0
    first_at: float
    last_at: float


class Causes(BaseModel):
    total: int
    is_partial: bool = Field(description=f"Only the oldest {MOST_GROUPED} are in the groups")
    groups: list[Group] = Field(description="The largest first")


async def batch(store: Store, wanted: Selection) -> tuple[list[Unanswered], Place | None]:
    """Those of the next few that match, oldest first, and where to go on if there may be more."""
    places = await _places(store, wanted, AT_ONCE)
    keys = [each.key for each in places if wanted.adapter in (None, chat_of(each.key)[0])]
    records = await store.messages(keys)
    # One that has moved meanwhile was retried by somebody else, and may have failed again.
    unmoved = {each.key for each in set(await _places(store, wanted, AT_ONCE)) & set(places)}
    found = []
    for record in records:
        closing = current_outcome(codec.decode_timeline(record.entries))
        if closing and record.key in unmoved and wanted.reason in (None, closing.reason):
            found.append(Unanswered(record, closing))
    return found, places[-1] if len(places) == AT_ONCE else None


async def _places(store: Store, wanted: Selection, limit: int) -> list[Place]:
    places = []
    for label in [wanted.state] if wanted.state else UNANSWERED:
        # More, since those at the very time of `after` may have been seen.
        listed = await store.labelled_since(label.value, wanted.after.at, limit + _MOST_TIES)
        places += [Place(*each) for each in listed if wanted.after < each]
    return sorted(each for each in places if each.at <= wanted.until)[:limit]


async def as_of_now(store: Store, wanted: Selection) -> Selection:
    """Without what goes unanswered from here on, or a retry could meet its own failures."""
    last = wanted.after
    while places := await _places(store, wanted._replace(after=last), _KEYS_AT_ONCE):
        last = places[-1]
        if len(places) < _KEYS_AT_ONCE:
            break
    return wanted._replace(until=min(last.at, wanted.until))


async def batches(store: Store, wanted: Selection) -> AsyncIterator[list[Unanswered]]:
    after: Place | None = wanted.after
    while after:
        found, after = await batch(store, wanted._replace(after=after))
        yield found


async def count(store: Store, wanted: Selection) -> int:
    return sum([len(found) async for found in batches(store, wanted)])


async def causes(store: Store) -> Causes:
    tallies = await store.tally([label.value for label in UNANSWERED])
    groups: dict[tuple[str, ...], tuple[Group, set[str]]] = {}
    seen = 0
    async for found in batches(store, Selection()):
        for record, closing in found:
            state, reason, at = Label(str(record.label)), closing.reason, closing.at
            adapter, chat = chat_of(record.key)
            empty = Group(state=state, reason=reason, adapter=adapter, first_at=at, last_at=at)
            group, chats = groups.setdefault((state, reason, adapter), (empty, set()))
            chats.add(chat)
            group.count, group.chats, group.last_at = group.count + 1, len(chats), at
        if (seen := seen + len(found)) >= MOST_GROUPED:
            break
    total = sum(each.count for each in tallies.values())
    largest = sorted((group for group, _ in groups.values()), key=lambda each: -each.count)
    return Causes(total=total, is_partial=total > MOST_GROUPED, groups=largest)
