"""What keeps health from being `ok`, each with its cause and its fix. No secret or chat text."""

import time
from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.engine.replica.clock import steady

Kind = Literal["store", "lost", "stranded", "stuck", "adapter", "agent", "config", "draining"]


class Problem(Struct, frozen=True):
    kind: Kind
    subject: str
    """Such as "store" or "agent default"."""
    cause: str
    fix: str
    since: float | None = None
    """When it began, or this replica first met it, where that is known."""


class Problems:
    """Those that a part of the engine has found, and that health could not work out by itself."""

    def __init__(self) -> None:
        self._standing: dict[str, tuple[Problem, float]] = {}

    def report(self, name: str, problem: Problem, lasts: float = inf) -> None:
        """It replaces any of the same name. Names come from the config or from a fixed set."""
        earlier, until = self._standing.get(name, (problem, -inf))
        since = earlier.since if steady() < until else time.time()
        self._standing[name] = (replace(problem, since=problem.since or since), steady() + lasts)

    def clear(self, name: str) -> None:
        self._standing.pop(name, None)

    def current(self) -> list[Problem]:
        return [problem for problem, until in self._standing.values() if steady() < until]
