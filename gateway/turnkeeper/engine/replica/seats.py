"""Which sessions are worth keeping in memory, when more are due than a replica has room for."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from turnkeeper.core.policy import Policy
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message
from turnkeeper.ports.store import Claim

_EXTRA_SEATS_EACH = 2
# Few, so that new chats get in ahead of a backlog. Kept for it, so that it moves however many come.
_EXTRA_SEATS_FOR_BACKLOG = 32


class Lane(NamedTuple):
    """The sessions of one adapter that are routed to one agent. Each lane has its own room."""

    adapter: str
    agent: str


def lane_of(route: Route, policy: Policy) -> Lane:
    return Lane(route.adapter, policy.agent_for(route))


class Extra(NamedTuple):
    """Who has or wants a seat past the usual ones."""

    sender: str
    is_new: bool
    """It comes with its mail, and not from the backlog."""


class Seats:
    """Anyone gets one of a lane's usual seats. As many extra ones go round the senders."""

    def __init__(self) -> None:
        self.taken: Counter[Lane] = Counter()
        self._extra: Counter[tuple[Lane, str]] = Counter()
        self._of_backlog: Counter[Lane] = Counter()

    def has_free(self, lane: Lane, extra: Extra, load: int, usual: int) -> bool:
        if load < usual:
            return True
        kept = _EXTRA_SEATS_FOR_BACKLOG - self._of_backlog[lane]
        fits = load < 2 * usual - kept if extra.is_new else kept > 0
        return fits and self._extra[lane, extra.sender] < _EXTRA_SEATS_EACH

    def take(self, lane: Lane, extra: Extra | None) -> None:
        self.taken[lane] += 1
        if extra:
            self._extra[lane, extra.sender] += 1
            self._of_backlog[lane] += not extra.is_new

    def leave(self, lane: Lane, extra: Extra | None) -> None:
        self.taken[lane] -= 1
        if extra:
            self._of_backlog[lane] -= not extra.is_new
            self._extra[lane, extra.sender] -= 1
            if not self._extra[lane, extra.sender]:
                del self._extra[lane, extra.sender]


def _needs_no_slot(message: Message) -> bool:
    return bool(message.command or message.refusal or message.errand)


def waiting_sender(claim: Claim) -> str | None:
    """Whose turn a session waits to run. None if it has something to do that needs no slot."""
    with suppress(codec.Damaged, codec.NewerFormat):
        session = codec.decode_session(claim.record) if claim.record else None
        inbox = [codec.decode_message(mail.body) for mail in claim.inbox]
        if (session and session.outbox) or any(map(_needs_no_slot, inbox)):
            return None
        if session and session.turn:
            return session.turn.lead.user
        return inbox[0].user if inbox else None
    return None
