"""What a turn has done so far, which is kept beside its record and handed to its next attempt."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

StepKind: TypeAlias = Literal["work", "model", "say", "state"]
"""Only "work" acts on the world. A "state" is an adapter's own bookkeeping, and is never shown."""

TRANSCRIPT = "turnkeeper.transcript."
"""With a file's digest, the key of the step that holds its words. No agent is given that."""


class Step(Struct, frozen=True, omit_defaults=True):
    """A piece of work that has finished or, if not `done`, that has started and must not again.

    A later one with the same key replaces it.
    """

    key: str
    result: Any = None
    """Anything that JSON can hold."""
    name: str = ""
    done: bool = True
    once: bool = False
    kind: StepKind = "work"
    parent: str = ""
    """The key of the step that it ran within."""
    arguments: Any = None
    """Kept for a step that runs once, in case the next attempt words its call differently."""
    summary: str = ""
    """What the operator, and the model of a later turn, may be told beside its name."""
    seconds: float = 0
    """How long it took, if the turn is traced. A later attempt is not told."""


class StepHead(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What remains of a step once its turn cannot be run again."""

    number: int
    at: float
    attempt: int
    name: str
    done: bool = True
    kind: StepKind = "work"
    is_nested: bool = False
    summary: str = ""
    failure: str = ""
    seconds: float = 0
