"""The timeline of a message: what happened to it, and how it ended."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from turnkeeper.core.record.replies import Reply


class Outcome(StrEnum):
    ANSWERED = "answered"
    SILENT = "silent"
    HANDLED = "handled"
    STOPPED = "stopped"
    FAILED = "failed"
    PARKED = "parked"
    UNDELIVERABLE = "undeliverable"
    REFUSED = "refused"


RETRIABLE = frozenset({Outcome.PARKED, Outcome.FAILED, Outcome.UNDELIVERABLE})


class Label(StrEnum):
    """The states that the store counts and lists messages by."""

    QUEUED = "queued"
    IN_FLIGHT = "in_flight"
    DELIVERING = "delivering"
    PARKED = "parked"
    FAILED = "failed"
    UNDELIVERABLE = "undeliverable"


OPEN = (Label.IN_FLIGHT, Label.DELIVERING, Label.QUEUED)
UNANSWERED = (Label.FAILED, Label.PARKED, Label.UNDELIVERABLE)
"""Each is put on with the outcome of the same name, and stays until a retry or a dismissal."""


class Happening(StrEnum):
    RECEIVED = "received"
    EDITED = "edited"
    CHOSE = "chose"
    RETRIED = "retried"
    DISPATCHED = "dispatched"
    INTERRUPTED = "interrupted"
    RECOVERED = "recovered"
    REFUNDED = "refunded"
    REBOUND = "rebound"
    DEFERRED = "deferred"
    AGENT_ERROR = "agent_error"
    ASKED = "asked"
    DECIDED = "decided"
    SAID = "said"
    USED = "used"
    COMPLETED = "completed"
    NOTIFIED = "notified"
    SENT = "sent"
    SEND_FAILED = "send_failed"
    CLOSED = "closed"
    DISMISSED = "dismissed"


class Entry(Struct, frozen=True, omit_defaults=True):
    at: float
    event: Happening
    reason: str = ""
    """In the gateway's or an adapter's own words, and so fit for a log."""
    outcome: Outcome | None = None
    attempt: int | None = None
    cause: str | None = None
    action: str | None = None
    detail: str = ""
    """An agent's words, which may quote the chat. Never logged."""
    reply: Reply | None = None
    together: tuple[str, ...] = ()
    """The keys of a turn of several messages that went unanswered."""
    tokens: tuple[int, int] | None = None
    """In and out, that `attempt` has spent since its last such entry."""


def current_outcome(entries: Iterable[Entry]) -> Entry | None:
    """The entry that closed the message, or None while it is open."""
    closing = None
    for entry in entries:
        if entry.event is Happening.CLOSED:
            closing = entry
        elif entry.event is Happening.RETRIED:
            closing = None
    return closing


def stored_outcome(entries: Iterable[Entry]) -> Outcome | None:
    """Like `current_outcome`, but an answer counts from when it is stored, not when it is sent."""
    outcome = None
    for entry in entries:
        if entry.event is Happening.COMPLETED:
            outcome = Outcome.ANSWERED
        elif entry.event in (Happening.CLOSED, Happening.RETRIED):
            outcome = entry.outcome
    return outcome
