"""What every part of the engine may use. Whatever else one needs, it names in its signature."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from structlog.typing import FilteringBoundLogger

from turnkeeper.core.events import Journal
from turnkeeper.core.record.session import Turn
from turnkeeper.engine.metrics import Metrics
from turnkeeper.engine.replica.lease import Replica
from turnkeeper.engine.replica.problems import Problems
from turnkeeper.engine.replica.tasks import Tasks
from turnkeeper.ports.store import Store
from turnkeeper.redaction import Redactor


class Traces(Protocol):
    def traceparent(self, turn: Turn) -> str:
        """That of the turn's running attempt."""

    def stored(self, journalled: Sequence[Journal]) -> None:
        """Hear of entries once they are stored. It must not wait."""


@dataclass
class Tracing:
    tracer: Traces | None = None
    """Set before the engine starts, if at all."""


@dataclass(frozen=True)
class Context:
    store: Store
    replica: Replica
    tasks: Tasks
    """Everything that runs on behalf of a session."""
    log: FilteringBoundLogger
    metrics: Metrics
    problems: Problems
    redact: Redactor
    tracing: Tracing = field(default_factory=Tracing)
