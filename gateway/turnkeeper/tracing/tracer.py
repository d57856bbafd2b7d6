"""Reading back each message that this replica closes, and writing its trace."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from turnkeeper.core.events import Journal
from turnkeeper.core.record import codec
from turnkeeper.core.record.session import Turn
from turnkeeper.core.record.steps import StepHead
from turnkeeper.core.record.timeline import Entry, Outcome
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.tasks import Tasks, persistently
from turnkeeper.tracing.sdk import Writer
from turnkeeper.tracing.spans import Run, Span, attempt_id

_MOST_WAITING = 10_000
_AT_ONCE = 64
_CLOSE_DEADLINE = 0.5


class Tracer:
    def __init__(self, engine: Engine, writer: Writer) -> None:
        self._engine = engine
        self._store = engine.context.store
        self._writer = writer
        self._closed: asyncio.Queue[tuple[Entry, list[str]]] = asyncio.Queue(_MOST_WAITING)
        self._is_dropping = False
        self._tasks = Tasks(engine.context.log)
        self._tasks.keep_running(self._keep_writing)

    def traceparent(self, turn: Turn) -> str:
        id = attempt_id(turn.lead, turn.retried_at, turn.attempt)
        return f"00-{id.trace:032x}-{id.span:016x}-{self._writer.is_sampled(id):02x}"

    def stored(self, journalled: Sequence[Journal]) -> None:
        """The messages of a merged turn are closed side by side, with one entry."""
        for entry, together in groupby(journalled, lambda each: each.entry):
            if entry.outcome and not self._closed.full():
                self._closed.put_nowait((entry, [each.key for each in together]))
            elif entry.outcome and not self._is_dropping:
                self._is_dropping = True
                reason = f"{_MOST_WAITING} are waiting to be read from the store"
                self._engine.context.log.warning("traces are being dropped", reason=reason)

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.join(), _CLOSE_DEADLINE)
        await self._tasks.stop(_CLOSE_DEADLINE)
        # Not the loop's own threads, which the process would wait for.
        closing = threading.Thread(target=self._writer.close, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _CLOSE_DEADLINE)

    async def _keep_writing(self) -> None:
        queue = self._closed
        while True:
            batch = [await queue.get()]
            batch += [queue.get_nowait() for _ in range(min(queue.qsize(), _AT_ONCE))]
            self._is_dropping &= not queue.empty()
            try:
                traces = await asyncio.gather(*(self._spans(*each) for each in batch))
                if spans := [span for each in traces for span in each]:
                    await asyncio.to_thread(self._writer.write, spans)
            finally:
                for _ in batch:
                    queue.task_done()

    async def _spans(self, closing: Entry, keys: list[str]) -> list[Span]:
        runs = await self._runs(closing, keys)
        merged = [run for run in runs if run.has_turn]
        spans = []
        for run in runs:
            if not self._writer.is_sampled(run.id):
                continue
            is_lead = merged[-1:] == [run]
            linked = merged[:-1] if is_lead else merged[-1:] if run.has_turn else []
            steps = await self._steps(run.message.key) if is_lead else None
            adapter = run.message.route.adapter
            channel = self._engine.channels.get(adapter)
            platform = channel.policy.platform if channel else adapter
            spans += run.spans(platform, [each.id for each in linked], steps)
        return spans

    async def _runs(self, closing: Entry, keys: list[str]) -> list[Run]:
        """An edit, a retry or the like has none: it shows in the trace of its message."""
        runs = []
        for record in await persistently(self._store.messages, keys):
            with suppress(codec.Damaged, codec.NewerFormat):
                message = codec.decode_message(record.body)
                timeline = codec.decode_timeline(record.entries)
                is_errand = message.errand and closing.outcome is Outcome.HANDLED
                if closing in timeline and not is_errand:
                    runs.append(Run(message, timeline, closing))
        return runs

    async def _steps(self, message: str) -> dict[str, StepHead]:
        records = await persistently(partial(self._store.steps, bodies=False), message)
        return {each.key: head for each in records for head in codec.decode_heads([each.head])}
