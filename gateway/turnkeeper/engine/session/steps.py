"""Storing the steps of one call, within the limits, and reading what earlier calls have stored."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from turnkeeper.core.events import Said, Stepped
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.session import Turn
from turnkeeper.core.record.steps import TRANSCRIPT, Step, StepHead
from turnkeeper.core.rules.outbox import BACKLOG_THAT_HOLDS_TURNS
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.session import send
from turnkeeper.engine.session.answer import clipped
from turnkeeper.engine.session.owner import Owner
from turnkeeper.ports.agent import AgentError, Say
from turnkeeper.ports.store import Store

_LONGEST_KEY = 200
_BACKLOG_POLL = 0.25


async def read_heads(store: Store, message: str) -> Sequence[StepHead]:
    records = await persistently(partial(store.steps, bodies=False), message)
    return codec.decode_heads(record.head for record in records)


class PastLimit(AgentError):
    """The turn has more steps, or larger ones, than can be kept."""


class StepKeeper:
    def __init__(self, owner: Owner, turn: Turn) -> None:
        self._owner = owner
        self._turn = turn
        self._kept: dict[str, tuple[int, int, int]] = {}
        """Of each step: its number, and the size and the hash of its body."""
        self._size = 0
        self._started: dict[str, float] = {}
        self._said: Counter[str] = Counter()
        self._waiting: set[asyncio.Future[None]] = set()

    async def earlier(self) -> dict[str, Step]:
        if not self._turn.steps_under:
            return {}
        read = partial(self._owner.context.store.steps, bodies=True)
        found = []
        for record in await persistently(read, self._turn.steps_under):
            if record.key.startswith(TRANSCRIPT):
                continue
            number, step = codec.decode_step(record.key, record.head, record.body)
            self._note(step.key, number, record.body or b"")
            found.append((number, step))
        return {step.key: step for _, step in sorted(found, key=lambda each: each[0])}

    async def keep(self, step: Step) -> None:
        if made := self._prepared(step):
            await self._stored(Stepped(self._turn.id, self._turn.call, step.key, *made))

    async def say(self, say: Say) -> None:
        words = derive_id(say.text) if say.key is None else derive_id("key", say.key)
        key = f"say.{words}.{self._said[words]}"
        self._said[words] += 1
        if key in self._kept:
            return
        owner = self._owner
        pieces = await send.rendered(owner.context, owner.channel.policy, say.text)
        while len(owner.session.outbox) >= BACKLOG_THAT_HOLDS_TURNS:  # noqa: ASYNC110 - paced
            await asyncio.sleep(_BACKLOG_POLL)
        if made := self._prepared(Step(key, name="say", kind="say")):
            name = (self._turn.id, self._turn.call)
            await self._stored(Said(*name, key, *made, say.text, pieces, say.buttons))

    def close(self) -> None:
        """Nothing of the agent's is left waiting for a write that may never come."""
        for stored in self._waiting:
            stored.cancel()

    def _prepared(self, step: Step) -> tuple[StepHead, bytes] | None:
        """None if it is stored already, as when an attached call is told everything again."""
        policy, context = self._owner.channel.policy, self._owner.context
        if len(step.key) > _LONGEST_KEY:
            raise AgentError(f"a step's key is longer than {_LONGEST_KEY} characters")
        try:
            body = codec.encode(replace(step, seconds=0) if step.seconds else step)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise AgentError("a step's result is not JSON", detail=str(error)) from None
        number, size, digest = self._kept.get(step.key, (len(self._kept), 0, None))
        if digest == hash(body) or (digest and step.once and not step.done):
            return None
        if number >= policy.max_steps:
            raise PastLimit(f"the turn has more steps than limits.steps ({policy.max_steps})")
        if self._size - size + len(body) > policy.max_step_data:
            limit = f"limits.step_data ({policy.max_step_data} bytes)"
            raise PastLimit(f"the results of the turn's steps are larger than {limit}")
        self._note(step.key, number, body)
        summary = clipped(context.redact(step.summary))
        if summary and step.done:
            summary += f" -> {clipped(context.redact(codec.encode(step.result).decode()))}"
        head = StepHead(
            number=number,
            at=context.replica.clock.now(),
            attempt=self._turn.attempt,
            name=clipped(step.name or step.key),
            done=step.done,
            kind=step.kind,
            is_nested=bool(step.parent),
            summary=summary,
            seconds=self._seconds(step) if context.tracing.tracer else 0,
        )
        return head, body

    def _seconds(self, step: Step) -> float:
        """An agent in another process tells it only by saying when a step starts."""
        if not step.done:
            self._started.setdefault(step.key, steady())
            return 0
        now = steady()
        began = self._started.pop(step.key, now)
        return round(step.seconds or now - began, 6)

    def _note(self, key: str, number: int, body: bytes) -> None:
        self._size += len(body) - self._kept.get(key, (0, 0, 0))[1]
        self._kept[key] = (number, len(body), hash(body))

    async def _stored(self, event: Stepped) -> None:
        stored = self._owner.apply(event)
        self._waiting.add(stored)
        try:
            await asyncio.wait([stored])
        finally:
            self._waiting.discard(stored)
