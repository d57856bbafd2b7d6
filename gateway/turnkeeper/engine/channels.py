"""The configured chat adapters and agents, each with what the engine keeps about it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from turnkeeper.core.policy import Policy
from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.engine.pacing import Pacer
from turnkeeper.engine.replica.gate import Gate
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.trouble import Trouble
from turnkeeper.ports.agent import Agent, AgentSettings, Asks, Cancels, Examines, Releases
from turnkeeper.ports.chat import (
    AdapterSettings,
    ChatAdapter,
    ClearsTyping,
    Downloads,
    Drafts,
    Edits,
    LooksUp,
    Reacts,
    ReadsThreads,
    Serves,
    ShowsTyping,
)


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


class Transcriber(Protocol):
    async def transcribe(self, file: File) -> str:
        """Raises a `PlatformError`."""

    async def check(self) -> str:
        """Likewise. It costs nothing."""


class Channel:
    """A configured chat adapter, with the optional protocols that it has.

    A reload puts another in its place, so that whatever is under way sees only one config.
    """

    def __init__(
        self, name: str, adapter: ChatAdapter, settings: AdapterSettings, policy: Policy
    ) -> None:
        self.name = name
        self.adapter = adapter
        self.settings = settings
        self.policy = policy
        self.agents = {policy.agent, *policy.routes.values()}
        """Those that answer on it."""
        self.is_leaving = False
        """A reload has removed it. It receives nothing, and finishes what it has."""
        self.requests: set[object] = set()
        """One item for each that is being served."""
        self.sending = Trouble()
        self.downloading = Trouble()
        self.next_edit_at = 0.0
        self.pacer = Pacer(policy.traits.pace_of)
        self.off_until: dict[str, float] = {}
        """The ways to show work that the platform has refused for want of a right."""
        self.transcriber: Transcriber | None = None
        self.transcribing = Trouble()
        self.watchers = Watchers()
        # Looked up once, since checks against a protocol are slow.
        self.serves = adapter if isinstance(adapter, Serves) else None
        self.typing = adapter if isinstance(adapter, ShowsTyping) else None
        self.clears_typing = adapter if isinstance(adapter, ClearsTyping) else None
        self.downloads = adapter if isinstance(adapter, Downloads) else None
        self.edits = adapter if isinstance(adapter, Edits) else None
        self.looks_up = adapter if isinstance(adapter, LooksUp) else None
        self.drafts = adapter if isinstance(adapter, Drafts) else None
        self.reacts = adapter if isinstance(adapter, Reacts) and settings.reaction else None
        self.threads = adapter if isinstance(adapter, ReadsThreads) else None

    def take_over(self, earlier: "Channel") -> None:
        self.watchers, self.requests = earlier.watchers, earlier.requests
        self.transcribing = earlier.transcribing
        if earlier.adapter is self.adapter:  # Other settings may have cured the rest.
            self.sending, self.downloading = earlier.sending, earlier.downloading
            self.pacer, self.off_until = earlier.pacer, earlier.off_until


class RemoteHost(Protocol):
    """The process that `turnkeeper host` runs an agent in, and that has its conversations."""

    @property
    def problem(self) -> Problem | None:
        """Why it cannot be reached."""

    async def keep_watching(self) -> None:
        """For what the agent does between turns."""

    async def renew(self, route: Route, session_id: str) -> None:
        """End the route's conversation, unless it is this one."""

    async def forget(self, adapter: str, chat: str) -> None:
        """End and drop all that it has of a chat. Raises `AgentUnavailable`."""


class AgentLine:
    """A configured agent. One that a reload builds anew gets another line, with the same gate."""

    def __init__(
        self, agent: Agent, settings: AgentSettings, gate: Gate, host: RemoteHost | None = None
    ) -> None:
        self.agent = agent
        self.host = host
        self.settings = settings
        self.gate = gate
        self.roles: list[asyncio.Task[None]] = []
        self.errands: set[asyncio.Task[None]] = set()
        """Those that tell it of a turn's end."""
        self.is_retired = False
        self.answering = Trouble()
        self.examines = agent if isinstance(agent, Examines) else None
        self.cancels = agent if isinstance(agent, Cancels) else None
        self.releases = agent if isinstance(agent, Releases) else None
        self.asks = agent if isinstance(agent, Asks) else None
