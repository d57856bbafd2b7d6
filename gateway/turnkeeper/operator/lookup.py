"""Finding messages, and adding to their reports what only their sessions know."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Literal, TypeAlias

from turnkeeper.core.record import codec
from turnkeeper.core.record.session import Session
from turnkeeper.core.record.timeline import RETRIABLE, Happening, Label, Outcome, current_outcome
from turnkeeper.core.rules.stops import retried_by
from turnkeeper.operator.reports import MessageReport, report, stored_message, with_steps
from turnkeeper.operator.waits import JUST_CALLED, NO_GATEWAY, Waits
from turnkeeper.ports.store import Glimpse, MessageRecord, Store

Ending: TypeAlias = Outcome | Literal["open", "unanswered"]

AT_ONCE = 200
"""Records in one read. Redis serves nobody else meanwhile."""


async def search(
    store: Store, query: str, limit: int, ending: Ending | None = None
) -> Sequence[MessageRecord]:
    """By key; or by message, chat or user id, newest first. "chat:7" asks for one kind only."""
    if record := await store.message(query):
        return [record] if _ended(record, ending) else []
    tags = [f"{kind}:{query}" for kind in ("id", "chat", "user")]
    if query.startswith(("id:", "chat:", "user:")):
        tags.append(query)
    found = {each.key: each for tag in tags for each in await _find(store, tag, limit, ending)}
    newest = sorted(found.values(), key=lambda each: stored_message(each).received_at, reverse=True)
    return newest[:limit]


async def _find(store: Store, tag: str, limit: int, ending: Ending | None) -> list[MessageRecord]:
    found: list[MessageRecord] = []
    async with aclosing(tagged(store, tag, min(limit, AT_ONCE))) as records:
        async for record in records:
            if _ended(record, ending) and (tag.startswith("id:") or not is_spent_errand(record)):
                found.append(record)
            if len(found) == limit:
                break
    return found


async def tagged(store: Store, tag: str, likely: int) -> AsyncGenerator[MessageRecord, None]:
    """Newest first. `likely` is how many are expected to be enough."""
    offset, size = 0, likely
    while keys := await store.latest(tag, size, offset):
        for record in await store.messages(keys):
            yield record
        offset, size = offset + len(keys), AT_ONCE


def _ended(record: MessageRecord, ending: Ending | None) -> bool:
    if ending is None:
        return True
    closing = current_outcome(codec.decode_timeline(record.entries))
    if closing is None:
        return ending == "open"
    return closing.outcome in RETRIABLE if ending == "unanswered" else closing.outcome == ending


def is_spent_errand(record: MessageRecord) -> bool:
    """A retry, an edit or the like that has been acted on is told in its message's timeline."""
    return stored_message(record).errand is not None and _ended(record, Outcome.HANDLED)


async def explained(
    store: Store, records: Sequence[MessageRecord], waits: Waits, *, steps: bool = False
) -> list[MessageReport]:
    """With what each open one waits for, and whether a retry of each unanswered one is queued."""
    reports = [await with_steps(store, each) if steps else report(each) for each in records]
    is_running = any(each.outcome is None for each in reports) and await store.replicas()
    sessions: dict[str, Seen] = {}
    for record, found in zip(records, reports, strict=True):
        if found.is_change or not (found.outcome is None or found.can_retry):
            continue
        name = stored_message(record).route.key
        seen = sessions[name] = sessions.get(name) or await Seen.of(store, name)
        if found.outcome:
            found.is_retry_queued = found.key in seen.retried
            found.can_stop |= found.is_retry_queued
        else:
            wait = waits.of(found.key, seen.session, seen.marked_at)
            if found.state is Label.IN_FLIGHT and not (seen.session and seen.session.turn):
                wait = JUST_CALLED
            found.waiting = wait if is_running else NO_GATEWAY
    return reports


class Seen:
    """What a session holds, as far as it can be read."""

    def __init__(self, glimpse: Glimpse) -> None:
        self.session: Session | None = None
        self.retried: set[str] = set()
        self.marked_at = 0.0
        with suppress(codec.Damaged, codec.NewerFormat):
            self.session = codec.decode_session(glimpse.record) if glimpse.record else None
            for mail in glimpse.inbox:
                self.retried |= retried_by(codec.decode_message(mail.body))

    @classmethod
    async def of(cls, store: Store, name: str) -> "Seen":
        seen = cls(await store.glimpse(name))
        turn = seen.session.turn if seen.session else None
        if turn and turn.is_marked and (lead := await store.message(turn.lead.key)):
            entries = codec.decode_timeline(lead.entries)
            marks = [each.at for each in entries if each.event is Happening.DISPATCHED]
            seen.marked_at = max(marks, default=0)
        return seen
