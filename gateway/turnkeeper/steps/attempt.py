"""The steps of one attempt at a turn, and how code finds the attempt that it runs in."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from hashlib import blake2b
from time import monotonic
from typing import Any
from uuid import UUID, uuid4

from msgspec import Struct, field
from msgspec.structs import replace

from turnkeeper.core.matching import Calls, Matcher, Place
from turnkeeper.core.record.steps import Step, StepKind
from turnkeeper.ports.agent import AgentError, AgentInterrupted, TurnRequest, Usage


class MaybeDone(AgentError):
    """A step that runs once was not run, since an earlier call of it may have taken effect.

    Left uncaught, it fails the turn with the notice `maybe_done`.
    """

    def __init__(
        self, name: str, arguments: Any = None, *, finished: bool = False, result: Any = None
    ) -> None:
        how = "had finished with other arguments" if finished else "may have taken effect"
        super().__init__(f"the step {name} runs once, and {how}", declined="maybe_done")
        self.name = name
        self.arguments = arguments
        """Those of the earlier call, by name."""
        self.finished = finished
        self.result = result


class _Within(Struct, frozen=True):
    steps: "Steps | None"
    origin: str
    calls: Calls
    began: float = field(default_factory=monotonic)


_CURRENT: ContextVar["Steps | None"] = ContextVar("turnkeeper_steps", default=None)
_WITHIN: ContextVar[_Within | None] = ContextVar("turnkeeper_step", default=None)


def current_steps() -> "Steps | None":
    """Those of the turn that this code runs in. A task that outlives its answer is in none."""
    steps = _CURRENT.get()
    return None if steps is None or steps.is_answered else steps


def report_usage(input_tokens: int = 0, output_tokens: int = 0) -> None:
    """Add tokens to the cost of the turn that this code runs in, if any. From any thread.

    Within a step it counts once, since a step that is answered from the store does not run.
    """
    if steps := current_steps():
        steps.count(Usage(input_tokens, output_tokens))


def idempotency_key() -> str:
    """A UUID for the step that is running, which is the same in every attempt and on a retry."""
    within = _WITHIN.get()
    if within is None:
        raise RuntimeError("idempotency_key() was called outside a step; use it within @durable")
    digest = blake2b(f"{within.origin} {within.calls.parent}".encode(), digest_size=16)
    return str(UUID(bytes=digest.digest(), version=4))


@contextmanager
def outside_turns() -> Iterator[None]:
    """Around a step that is a plain call, whose idempotency key is then its own."""
    with _entered(_Within(None, uuid4().hex, Calls())):
        yield


@contextmanager
def _entered(within: _Within) -> Iterator[None]:
    before = _WITHIN.set(within)
    try:
        yield
    finally:
        _WITHIN.reset(before)


def _enter_trace(traceparent: str) -> None:
    """For the rest of the running task. A host may lack OpenTelemetry, unlike its gateway."""
    with suppress(ImportError):
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))


class Steps:
    def __init__(
        self,
        request: TurnRequest,
        keep: Callable[[Step], Awaitable[None]],
        count: Callable[[Usage], None] | None = None,
    ) -> None:
        """`keep` returns once the step is safe, or else after `close` has been called."""
        self.loop = asyncio.get_running_loop()
        self.is_answered = False
        self.traceparent = request.traceparent
        self._origin = request.origin_id
        self._earlier: Mapping[str, Step] = request.steps
        self._keep: Callable[[Step], Awaitable[None]] | None = keep
        self._count = count

    def enter(self) -> None:
        """Make these the steps of the running task, and of the tasks and threads that it starts."""
        _CURRENT.set(self)
        if self.traceparent:
            _enter_trace(self.traceparent)

    def close(self, *, is_answered: bool) -> None:
        """Let go of the turn, since a task or a socket that it started can keep us for long."""
        self.is_answered, self._keep, self._earlier = is_answered, None, {}
        self._count = None
        vars(self).pop("_matcher", None)
        vars(self).pop("_calls", None)

    def count(self, usage: Usage) -> None:
        """From any thread."""
        if self._count and self.is_home:
            self._count(usage)
        elif self._count:
            self.loop.call_soon_threadsafe(self.count, usage)

    async def keep(self, step: Step) -> None:
        """Store a step as it is. A later attempt finds it in `request.steps`."""
        within = _WITHIN.get()
        if self.traceparent and within and within.calls.parent == step.key and not step.seconds:
            step = replace(step, seconds=monotonic() - within.began)
        if self._keep:
            await self._keep(step)
        self._require_uncut()
        if step.parent and self._keep:  # The step around it may raise, and be tried again.
            self._matcher.note(step)

    async def run(
        self,
        name: str,
        key: object,
        work: Callable[[], Awaitable[Any]],
        *,
        once: bool = False,
        kind: StepKind = "work",
        summary: str = "",
    ) -> Any:
        """What `work` gives, which JSON must be able to hold, or what it gave an earlier attempt.

        `key` is plain data that tells this call from others of that name. With `once` it may
        raise `MaybeDone`.
        """
        call = Step("", name=name, once=once, kind=kind, summary=summary)
        place, step = await self.begin(call, key, has_key=True)
        if step.done:
            return step.result
        with self.running(place):
            result = await work()
            await self.keep(replace(step, done=True, result=result))
        return result

    async def begin(self, call: Step, identity: object, *, has_key: bool) -> tuple[Place, Step]:
        """The call's step. Unless that is done, it is for the caller to run, within `running`."""
        self._require_uncut()
        within, matcher = _WITHIN.get(), self._matcher
        calls = within.calls if within and within.steps is self else self._calls
        place = calls.place(call.name, identity)
        earlier = matcher.match(place)
        if earlier and earlier.done:
            return place, earlier
        step = replace(call, key=place.key, parent=calls.parent, done=False)
        if not step.once:
            return place, step
        try:
            if not earlier and matcher.rival(step.name, place, has_key=has_key):
                await asyncio.sleep(0)  # It may be matched by a task that was started beside us.
                earlier = matcher.rival(step.name, place, has_key=has_key)
            if earlier:
                raise MaybeDone(
                    step.name, earlier.arguments, finished=earlier.done, result=earlier.result
                )
            matcher.note(step)
            await self.keep(step)
        except BaseException:
            calls.give_back(place)
            raise
        return place, step

    @contextmanager
    def running(self, place: Place) -> Iterator[None]:
        """From any thread."""
        try:
            with _entered(_Within(self, self._origin, Calls(place.key))):
                yield
        except BaseException:
            if self.is_home:
                place.among.give_back(place)
            elif self._keep:
                self.loop.call_soon_threadsafe(place.among.give_back, place)
            raise

    @property
    def is_home(self) -> bool:
        """Whether the caller is on the turn's own event loop."""
        try:
            return asyncio.get_running_loop() is self.loop
        except RuntimeError:
            return False

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._earlier)

    @cached_property
    def _calls(self) -> Calls:
        return Calls()

    def _require_uncut(self) -> None:
        if not self._keep and not self.is_answered:
            raise AgentInterrupted("the turn is no longer running here")
