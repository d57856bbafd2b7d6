"""The answer to `/metrics`: the engine's counts, and the state of health as gauges."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turnkeeper.core.record.timeline import Label
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.problems import Kind
from turnkeeper.operator.health import health


async def exposition(engine: Engine) -> bytes:
    state = _State(engine, await health(engine))
    return generate_latest(state)


class _State(Collector):
    def __init__(self, engine: Engine, report: dict[str, Any]) -> None:
        self._engine = engine
        self._report = report

    def collect(self) -> Iterator[Metric]:
        context, report = self._engine.context, self._report
        for family in context.metrics.registry.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family
        turns, adapters = report["turns"], report["adapters"]
        yield _gauge("start_time_seconds", "When the counters began", context.metrics.started_at)
        yield _gauge("ready", "1 while messages can be accepted", self._engine.is_ready)
        yield _gauge("store_up", "1 while the store answers", report["store"]["status"] == "ok")
        at_risk = report["store"]["durability"] == "at_risk"
        yield _gauge("store_at_risk", "1 if the store's settings can lose messages", at_risk)
        running = self._engine.capacity.max_concurrent - self._engine.capacity.turns.free
        yield _gauge("calls_running", "Agent calls on this replica", running)
        if turns["queued"] is not None:
            counts = {label.value: turns[label] for label in Label}
            yield _gauges("turns", "Turns in the whole namespace", "state", counts)
            oldest = turns["oldest_open_seconds"] or 0
            yield _gauge("oldest_open_turn_seconds", "Age of the oldest turn in flight", oldest)
        troubled = {problem["subject"] for problem in report["problems"]}
        up = {name: f"adapter {name}" not in troubled for name in adapters}
        yield _gauges(
            "adapter_up", "1 while it works, or stands by for another replica", "adapter", up
        )
        quiet = {
            name: part["last_receive_seconds"]
            for name, part in adapters.items()
            if part["status"] != "standby"
        }
        yield _gauges("last_receive_age_seconds", "Since the last receive cycle", "adapter", quiet)
        reached = {name: part["cause"] is None for name, part in report["agents"].items()}
        yield _gauges("agent_up", "0 while its turns wait or fail", "agent", reached)
        found = Counter(problem["kind"] for problem in report["problems"])
        problems = {kind: found[kind] for kind in get_args(Kind)}
        yield _gauges("problems", "What keeps health from being ok", "kind", problems)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"turnkeeper_{name}", meaning, value=float(value))


def _gauges(name: str, meaning: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"turnkeeper_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], float(value))
    return family
