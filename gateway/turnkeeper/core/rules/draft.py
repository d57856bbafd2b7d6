"""The working copy that the rules edit during one step."""

from collections.abc import Iterable, Sequence
from typing import TypedDict, Unpack

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.events import Consume, Effect, Journal
from turnkeeper.core.policy import Policy, doubling_delay
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.phases import Trigger, advance
from turnkeeper.core.record.replies import Reply
from turnkeeper.core.record.session import Backdrop, Session, Turn
from turnkeeper.core.record.timeline import RETRIABLE, Entry, Happening, Outcome

# A wait that goes on for hours must not grow a timeline without end.
JOURNALLED_REPEATS = 3
_NO_BACKDROP = Backdrop()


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
    clock_lead: float = 0
    """How far `now`, which never runs backwards, is ahead of the host's clock."""


class _Details(TypedDict, total=False):
    """Of a timeline's `Entry`."""

    reason: str
    outcome: Outcome
    attempt: int
    cause: str | None
    action: str
    detail: str
    reply: Reply
    together: tuple[str, ...]
    tokens: tuple[int, int]


class Draft:
    """A session's fields, laid out for assignment."""

    def __init__(self, state: State, world: World) -> None:
        self._before = session = state.session
        self.session_id = session.id
        self._turn = session.turn
        self.outbox = session.outbox
        self.preview = session.preview
        self.bindings = session.bindings
        self.work = session.work
        self.shelved = session.shelved
        self.owed = session.owed
        self.last_turn_cut = session.last_turn_cut
        self.unfinished = session.unfinished
        self.checkpoint = session.checkpoint
        self.cancels = session.cancels
        self.backdrop = session.backdrop or _NO_BACKDROP
        self.inbox = state.inbox
        self.world = world
        self.policy = world.policy
        self.now = world.now
        self.effects: list[Effect] = []

    def session(self) -> Session:
        """The very same object if nothing has changed, so that no write follows."""
        after = replace(
            self._before,
            id=self.session_id,
            turn=self._turn,
            outbox=self.outbox,
            preview=self.preview,
            bindings=self.bindings,
            work=self.work,
            shelved=self.shelved,
            owed=self.owed,
            last_turn_cut=self.last_turn_cut,
            unfinished=self.unfinished,
            checkpoint=self.checkpoint,
            cancels=self.cancels,
            backdrop=None if self.backdrop == _NO_BACKDROP else self.backdrop,
        )
        return self._before if after == self._before else after

    @property
    def has_turn(self) -> bool:
        return self._turn is not None

    @property
    def turn(self) -> Turn:
        assert self._turn is not None
        return self._turn

    @turn.setter
    def turn(self, turn: Turn) -> None:
        self._turn = turn

    @property
    def turn_policy(self) -> Policy:
        """With the notices in the language of the turn's sender."""
        return self.policy.in_language(self.turn.lead.language)

    def drop_turn(self, trigger: Trigger) -> None:
        advance(self.turn.phase, trigger)
        self._turn = None

    def consume(self, messages: Iterable[Message]) -> None:
        taken = set()
        for message in messages:
            self.effects.append(Consume(message.key))
            taken.add(message.key)
        self.inbox = tuple([message for message in self.inbox if message.key not in taken])

    def journal(self, keys: Iterable[str], event: Happening, **fields: Unpack[_Details]) -> None:
        entry = Entry(self.now, event, **fields)
        for key in keys:
            self.effects.append(Journal(key, entry))

    def journal_turn(self, event: Happening, **fields: Unpack[_Details]) -> None:
        if self.turn.deferrals < JOURNALLED_REPEATS:
            self.journal(self.turn.keys, event, **fields)

    def close(self, keys: Sequence[str], outcome: Outcome, reason: str) -> None:
        together = tuple(keys) if len(keys) > 1 and outcome in RETRIABLE else ()
        self.journal(keys, Happening.CLOSED, outcome=outcome, reason=reason, together=together)

    def backoff(self, failures: int, cap: float) -> float:
        return doubling_delay(failures, cap, self.world.jitter)
