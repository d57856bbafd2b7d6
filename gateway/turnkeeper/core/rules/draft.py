"""The working copy that the rules edit during one step."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.events import Cancel, Consume, Effect, Journal
from turnkeeper.core.policy import Policy, doubling_delay
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.phases import Phase, Trigger, advance
from turnkeeper.core.record.session import Session, Turn
from turnkeeper.core.record.timeline import Entry, Happening, Outcome

# A wait that goes on for hours must not grow a timeline without end.
JOURNALLED_REPEATS = 3


class State(Struct, frozen=True):
    session: Session
    inbox: tuple[Message, ...] = ()


class World(Struct, frozen=True):
    """All that a step knows of the outside."""

    policy: Policy
    route: Route
    now: float
    jitter: float = 1
    """A random number from 0 to 1."""
    may_send: bool = True
    """False when this process will start no more sends, so that none is marked in vain."""


class Draft:
    __slots__ = ("effects", "inbox", "now", "policy", "session", "world")

    def __init__(self, state: State, world: World) -> None:
        self.session = state.session
        self.inbox = state.inbox
        self.world = world
        self.policy = world.policy
        self.now = world.now
        self.effects: list[Effect] = []

    @property
    def turn(self) -> Turn:
        assert self.session.turn is not None
        return self.session.turn

    def edit(self, **changes: Any) -> None:
        self.session = replace(self.session, **changes)

    def edit_turn(self, **changes: Any) -> None:
        self.edit(turn=replace(self.turn, **changes))

    def move(self, trigger: Trigger, **changes: Any) -> None:
        """Take the open turn along one row of the table."""
        phase = advance(self.turn.phase, trigger)
        if phase is Phase.WAITING and (questions := self.turn.approvals):
            # The call that asked is over. If the next one needs permission, it asks again.
            lapsed = {question.subject for question in questions}
            self.edit_turn(approvals=(), unanswered=self.turn.unanswered | lapsed)
        if phase is not Phase.IDLE:
            self.edit_turn(phase=phase, **changes)
            return
        if trigger is not Trigger.COMPLETE and self.turn.call:
            self.effects.append(Cancel(self.session))
        self.edit(turn=None)

    def consume(self, messages: Iterable[Message]) -> None:
        taken = set()
        for message in messages:
            self.effects.append(Consume(message.key))
            taken.add(message.key)
        self.inbox = tuple([message for message in self.inbox if message.key not in taken])

    def journal(self, keys: Iterable[str], event: Happening, **fields: Any) -> None:
        entry = Entry(self.now, event, **fields)
        for key in keys:
            self.effects.append(Journal(key, entry))

    def journal_turn(self, event: Happening, **fields: Any) -> None:
        if self.turn.deferrals < JOURNALLED_REPEATS:
            self.journal(self.turn.keys, event, **fields)

    def close(self, keys: Iterable[str], outcome: Outcome, reason: str) -> None:
        self.journal(keys, Happening.CLOSED, outcome=outcome, reason=reason)

    def backoff(self, failures: int, cap: float) -> float:
        return doubling_delay(failures, cap, self.world.jitter)
