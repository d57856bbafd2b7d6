"""What every part of the engine may use. Whatever else one needs, it names in its signature."""

from dataclasses import dataclass

from structlog.typing import FilteringBoundLogger

from turnkeeper.engine.metrics import Metrics
from turnkeeper.engine.replica.lease import Replica
from turnkeeper.engine.replica.problems import Problems
from turnkeeper.engine.replica.tasks import Tasks
from turnkeeper.ports.store import Store
from turnkeeper.redaction import Redactor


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
