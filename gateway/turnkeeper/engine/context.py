"""What the parts of the engine share."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from turnkeeper.core.policy import Policy
from turnkeeper.engine.metrics import Metrics
from turnkeeper.engine.replica.capacity import Gate
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Replica
from turnkeeper.engine.replica.tasks import Tasks
from turnkeeper.ports.agent import Agent, AgentSettings, Asks, Cancels, Examines
from turnkeeper.ports.chat import (
    AdapterSettings,
    ChatAdapter,
    Downloads,
    Edits,
    LooksUp,
    ShowsTyping,
)
from turnkeeper.ports.settings import Limits
from turnkeeper.ports.store import Store
from turnkeeper.redaction import Redactor

_CONCURRENT_DOWNLOADS = 8
# Longer than any backoff, so a lasting fault stays in view, and one that nothing retries fades.
_TROUBLE_LASTS = 60


class Stage(Enum):
    RUNNING = auto()
    DRAINING = auto()
    """Running turns finish and are delivered, but none starts."""
    HALTING = auto()
    """Only what is under way is waited for."""
    STOPPED = auto()


class Trouble:
    """The latest failure of something outside, until a success follows or it grows old."""

    def __init__(self) -> None:
        self._reason: str | None = None
        self._at = 0.0

    def set(self, reason: str | None) -> None:
        self._reason = reason
        if reason:
            self._at = steady()

    @property
    def reason(self) -> str | None:
        return self._reason if steady() - self._at < _TROUBLE_LASTS else None


class Channel:
    """A configured chat adapter, with the optional protocols that it has."""

    def __init__(
        self, name: str, adapter: ChatAdapter, settings: AdapterSettings, policy: Policy
    ) -> None:
        self.name = name
        self.adapter = adapter
        self.settings = settings
        self.policy = policy
        self.sending = Trouble()
        self.next_edit_at = 0.0
        # Looked up once, since checks against a protocol are slow.
        self.typing = adapter if isinstance(adapter, ShowsTyping) else None
        self.downloads = adapter if isinstance(adapter, Downloads) else None
        self.edits = adapter if isinstance(adapter, Edits) else None
        self.looks_up = adapter if isinstance(adapter, LooksUp) else None


class AgentLine:
    """A configured agent."""

    def __init__(self, agent: Agent, settings: AgentSettings) -> None:
        self.agent = agent
        self.settings = settings
        self.gate = Gate(settings.max_concurrent)
        self.reaching = Trouble()
        self.examines = agent if isinstance(agent, Examines) else None
        self.cancels = agent if isinstance(agent, Cancels) else None
        self.asks = agent if isinstance(agent, Asks) else None


class Watchers:
    """Lets a request wait for a message's record to change on this replica."""

    def __init__(self) -> None:
        self._events: dict[str, set[asyncio.Event]] = {}

    @contextmanager
    def watching(self, key: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        events = self._events.setdefault(key, set())
        events.add(event)
        try:
            yield event
        finally:
            events.discard(event)
            if not events:
                del self._events[key]

    def changed(self, key: str) -> None:
        for event in self._events.get(key, ()):
            event.set()


@dataclass(kw_only=True)
class Context:
    store: Store
    replica: Replica
    log: FilteringBoundLogger
    metrics: Metrics
    redact: Redactor
    limits: Limits
    max_concurrent: int
    max_queued: int
    idle_timeout: float
    work_timeout: float
    retention: float
    config_dir: Path
    state_dir: Path
    channels: Mapping[str, Channel]
    agents: Mapping[str, AgentLine]
    admin_token: str = field(default="", repr=False)
    resting: Counter[str] = field(default_factory=Counter)
    """For each adapter, the sessions that are here only for a hold or for background work."""
    fleet_is_full: bool = False
    """Sessions have been due for a while, so no other replica has room either."""
    stage: Stage = Stage.RUNNING
    watchers: Watchers = field(default_factory=Watchers)

    def __post_init__(self) -> None:
        self.tasks = Tasks(self.log)
        """Everything that runs on behalf of a session."""
        self.turn_gate = Gate(self.max_concurrent)
        self.last_attempt_gate = Gate(1)
        self.download_gate = asyncio.Semaphore(_CONCURRENT_DOWNLOADS)
