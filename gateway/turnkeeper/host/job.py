"""One run of the agent, and its events, which are kept for whichever gateway calls next."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

from msgspec import Raw
from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from turnkeeper.core.record.steps import Step
from turnkeeper.engine.replica.tasks import Tasks, error_fields
from turnkeeper.host import wire
from turnkeeper.ports.agent import (
    AgentError,
    AgentEvent,
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    Ask,
    Asks,
    Attachable,
    Bound,
    Committed,
    Handle,
    Say,
    Text,
    Tool,
    TurnRequest,
    Usage,
    Work,
)
from turnkeeper.steps.attempt import Steps

_EVENT_WEIGHT = 64
_TURN_WEIGHT = 16 * 1024
_BATCH = 256 * 1024
_STORED_FIRST = (Committed, Bound, Handle, Tool, Work, Step, Say)
_ALIVE = wire.encode_event(Alive())
_FULL = "the host's turns hold all of limits.memory"


@dataclass
class Shared:
    """What all jobs of a host have in common."""

    tasks: Tasks
    log: FilteringBoundLogger
    asks: Asks | None
    most_per_turn: int
    room: int
    """The bytes that they may still keep."""

    def failure(self, error: BaseException) -> wire.Raised:
        if not isinstance(error, wire.FAILURES):
            self.log.error("agent crashed", **error_fields(error))
            error = AgentError(f"the agent raised {type(error).__name__}")
        return wire.Raised.of(error)


class Follower:
    """A call that is being given a job's events."""

    def __init__(self, first: Sequence[AgentEvent]) -> None:
        self.first = [Raw(wire.encode_event(event)) for event in first]
        self.sent = 0
        self.is_storing = False
        self.has_ping = False


class Job:
    def __init__(
        self,
        shared: Shared,
        request: TurnRequest,
        size: int,
        on_work: Callable[[Work], None],
        *,
        is_attachable: bool,
    ) -> None:
        """`size` is that of the request, which the agent holds for as long as it runs.

        `is_attachable` is what the gateway has stored, perhaps on the word of an earlier host.
        """
        self._size = size + _TURN_WEIGHT
        if self._size > shared.room:
            raise AgentUnavailable(_FULL)
        shared.room -= self._size
        self.request = replace(
            request, attachments=(), history=(), steps={}, checkpoint=None, context=()
        )
        """As the agent would have it back, to cancel."""
        self.end: wire.Done | wire.Raised | None = None
        self.was_told = False
        """Its end has been sent to a gateway."""
        self.follower: Follower | None = None
        self._shared = shared
        self._on_work = on_work
        self._request: TurnRequest | None = request
        self._steps = Steps(request, self._add, self._count)
        self._events: list[bytes] = []
        self._stored = 0
        self._is_attachable = is_attachable
        self._name = secrets.token_hex(4)
        self._questions: dict[str, tuple[str, int]] = {}
        """By the id that the gateway knows: the agent's own, and its place among the events."""
        self._has_news = asyncio.Event()
        self._may_go_on = asyncio.Event()
        """Apart from the news, or each step would wake all that wait for the store."""
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, run: Callable[[TurnRequest], AsyncGenerator[AgentEvent, None]]) -> None:
        self._start(partial(self._drive, run))

    def cut(self, reason: str) -> None:
        self._finish(wire.Raised.of(AgentInterrupted(reason)))

    def close(self) -> None:
        self.cut("the turn was closed")
        self._shared.room += self._size
        self._size, self._events, self.follower = 0, [], None
        self._wake()

    def follow(self, first: Sequence[AgentEvent]) -> Follower:
        """From the start, in place of any call before it."""
        self.follower = Follower(first)
        self._wake()
        return self.follower

    def unfollow(self, follower: Follower) -> None:
        if self.follower is follower:
            self.follower = None
            self._wake()

    async def next_for(self, follower: Follower) -> wire.Events | wire.Done | wire.Raised:
        while self.follower is follower:
            if not follower.is_storing:
                if batch := self._batch(follower):
                    follower.is_storing, follower.has_ping = True, False
                    return wire.Events(batch)
                if self.end:
                    self.was_told = True
                    return self.end
            await self._has_news.wait()
        raise AgentUnavailable("a later call has taken this turn over", taken=True)

    def on_stored(self, follower: Follower) -> None:
        follower.is_storing = False
        self._stored = max(self._stored, follower.sent)
        self._wake()

    def decide(self, ask_id: str, approved: bool) -> None:
        asks, request = self._shared.asks, self._request
        if asks and request and (question := self._questions.pop(ask_id, None)):
            own_id, place = question
            self._events[place] = b""  # A later call is not to ask again.
            self._start(partial(asks.decide, request, own_id, approved=approved))

    def _batch(self, follower: Follower) -> list[Raw]:
        batch, follower.first, size = follower.first, [], 0
        while follower.sent < len(self._events) and size < _BATCH:
            if event := self._events[follower.sent]:
                batch.append(Raw(event))
            size += len(event)
            follower.sent += 1
        return batch or ([Raw(_ALIVE)] if follower.has_ping else [])

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except BaseException as error:  # A faulty agent costs one turn, even by SystemExit.
                if isinstance(error, GeneratorExit):
                    raise
                if not self.end:
                    self._finish(self._shared.failure(error))

        self._tasks.add(task := self._shared.tasks.start(guarded()))
        task.add_done_callback(self._tasks.discard)

    async def _drive(self, run: Callable[[TurnRequest], AsyncGenerator[AgentEvent, None]]) -> None:
        assert self._request
        self._steps.enter()
        has_heard = False
        try:
            async with aclosing(run(self._request)) as events:
                async for event in events:
                    if self.end:
                        return
                    has_heard = True
                    await self._take(event)
                    await asyncio.sleep(0)  # One that never waits must not hold up the others.
        except AgentInterrupted:
            if not has_heard:  # Which is how an attachable agent says that the work is gone.
                await self._take(Attachable(still=False))
            raise
        self._finish(wire.Done())

    async def _take(self, event: AgentEvent) -> None:
        match event:
            case Attachable(still):
                self.request = replace(self.request, attachable=still)
            case Handle(value):
                self.request = replace(self.request, handle=value)
            case Work():
                self._on_work(event)
        if isinstance(event, Ask):
            await self._ask(event)
        elif not _is_ping(event):
            await self._add(event)
        elif self.follower:
            self.follower.has_ping = True
            _pulse(self._has_news)

    async def _ask(self, ask: Ask) -> None:
        if not self._shared.asks:
            raise AgentError(
                "the agent asked for permission, and its adapter cannot take an answer"
            )
        self._say_attachable()
        place = len(self._events)
        # An id that the agent uses twice must not make one decision count for both.
        named = ask if ask.lasting else replace(ask, id=f"{self._name}.{place}")
        await self._add(named)
        self._questions[named.id] = (ask.id, place)

    async def _add(self, event: AgentEvent) -> None:
        if self.end:
            return
        self._append(event)
        place = len(self._events)
        # Were the host to die too, nobody would know that these had happened.
        needs_gateway = isinstance(event, Bound) or (isinstance(event, Step) and not event.done)
        while isinstance(event, _STORED_FIRST) and self._stored < place and not self.end:
            if not (self.follower or needs_gateway):
                break
            await self._may_go_on.wait()

    def _append(self, event: AgentEvent) -> None:
        data = wire.encode_event(event)
        self._make_room(len(data) + _EVENT_WEIGHT)
        self._events.append(data)
        _pulse(self._has_news)

    def _count(self, usage: Usage) -> None:
        with suppress(AgentError):  # There is no room, which has ended the job.
            self._append(usage)

    def _say_attachable(self) -> None:
        """So that a question outlasts a cut, and an answer is released.

        Not sooner: it renews the turn's age, and the agent may yet turn out to be unavailable.
        """
        if not self._is_attachable:
            self._is_attachable = True
            self._events.append(wire.encode_event(Attachable()))

    def _make_room(self, size: int) -> None:
        shared = self._shared
        if self._size + size > shared.most_per_turn or size > shared.room:
            limit = f"half of limits.memory ({shared.most_per_turn} bytes)"
            is_own_fault = self._size + size > shared.most_per_turn
            error = AgentError(
                f"the turn's events are larger than {limit}" if is_own_fault else _FULL
            )
            self._finish(wire.Raised.of(error))  # Or an agent that catches errors would go on.
            raise error
        self._size += size
        shared.room -= size

    def _finish(self, end: wire.Done | wire.Raised) -> None:
        if self.end:
            return
        if isinstance(end, wire.Done):
            self._say_attachable()
        elif self._is_attachable and not end.is_final:  # Attaching would only bring the same error.
            self._events.append(wire.encode_event(Attachable(still=False)))
        for _, place in self._questions.values():
            self._events[place] = b""
        self.end, self._request, self._questions = end, None, {}
        self._steps.close(is_answered=isinstance(end, wire.Done))
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        self._wake()

    def _wake(self) -> None:
        _pulse(self._has_news)
        _pulse(self._may_go_on)


def _pulse(event: asyncio.Event) -> None:
    event.set()
    event.clear()


def _is_ping(event: object) -> bool:
    if isinstance(event, Text):
        return not event.text
    return isinstance(event, Alive | Attachable) or not isinstance(event, wire.EVENT_TYPES)
