"""What the engine counts. Every label's values come from the config or from a fixed set."""

import asyncio
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram

from turnkeeper.core.record.session import Cause
from turnkeeper.core.record.timeline import Entry, Happening, Outcome
from turnkeeper.core.rules.recovery import Action

_LATENCIES = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_LAGS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
_LAG_PROBE = 0.25
_NO_CAUSE = "none"
_DIRECTIONS = ("input", "output")
SLICE = 5
SLICES = 120


@dataclass
class Slice:
    """The agent calls that were answered in `SLICE` seconds."""

    start: int
    turns: int = 0
    seconds: float = 0
    slowest: float = 0


class Metrics:
    def __init__(self) -> None:
        self.started_at = time.time()
        self.registry = CollectorRegistry()
        self.recent: deque[Slice] = deque(maxlen=SLICES)
        self._all_outcomes = self._counter("outcomes", "Messages closed", "adapter", "outcome")
        self._recoveries = self._counter("recoveries", "Recovery decisions", "cause", "action")
        self.store_errors = self._counter("store_errors", "Store calls that failed")
        self.lost_writes = self._counter(
            "lost_writes", "Times the store lost what it had confirmed"
        )
        self._tokens = self._counter(
            "tokens", "As agents report them", "agent", "direction", "attempt"
        )
        self._answers = self._histogram("agent_latency", "From mark to whole answer", "agent")
        self._deliveries = self._histogram(
            "delivery_latency", "From a stored reply to its last part being taken", "adapter"
        )
        self.loop_lag = self._histogram("event_loop_lag", "How late a timer fires", buckets=_LAGS)

        self.outcomes: dict[tuple[str, Outcome], Counter] = {}
        self.delivery_latency: dict[str, Histogram] = {}
        self._agent_latency: dict[str, Histogram] = {}
        self._spent: dict[tuple[str, str, str], Counter] = {}
        for cause, action in product([*Cause, _NO_CAUSE], Action):
            if action is not Action.EXAMINE:  # Only a step towards a decision.
                self._recoveries.labels(cause, action)

    def begin_series(self, adapters: Collection[str], agents: Collection[str]) -> None:
        """Each starts at zero: one that is born at 1 has no increase for `rate()` to see."""
        self.outcomes |= {it: self._all_outcomes.labels(*it) for it in product(adapters, Outcome)}
        self.delivery_latency |= {name: self._deliveries.labels(name) for name in adapters}
        self._agent_latency |= {name: self._answers.labels(name) for name in agents}
        for labels in product(agents, _DIRECTIONS, ("first", "repeat")):
            self._spent[labels] = self._tokens.labels(*labels)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"turnkeeper_{name}", meaning, labels, registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _LATENCIES
    ) -> Histogram:
        name = f"turnkeeper_{name}_seconds"
        return Histogram(name, meaning, labels, registry=self.registry, buckets=buckets)

    def count(self, adapter: str, entry: Entry) -> None:
        if entry.outcome:
            self.outcomes[adapter, entry.outcome].inc()
        elif entry.event is Happening.RECOVERED:
            self._recoveries.labels(entry.cause or _NO_CAUSE, entry.action).inc()

    def spent(self, agent: str, tokens: tuple[int, int], *, is_repeat: bool) -> None:
        for direction, count in zip(_DIRECTIONS, tokens, strict=True):
            self._spent[agent, direction, "repeat" if is_repeat else "first"].inc(count)

    def answered(self, agent: str, seconds: float) -> None:
        self._agent_latency[agent].observe(seconds)
        start = int(time.time()) // SLICE * SLICE
        if not self.recent or self.recent[-1].start != start:
            self.recent.append(Slice(start))
        latest = self.recent[-1]
        latest.turns += 1
        latest.seconds += seconds
        latest.slowest = max(latest.slowest, seconds)

    async def watch_loop(self) -> None:
        while True:
            due = time.monotonic() + _LAG_PROBE
            await asyncio.sleep(_LAG_PROBE)
            self.loop_lag.observe(max(time.monotonic() - due, 0))
