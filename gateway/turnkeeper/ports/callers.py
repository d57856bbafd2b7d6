"""The caller whose request the running task is answering, for code that is not handed it."""

from contextvars import ContextVar
from typing import Protocol

SMALL_BODY = 64 * 1024
"""No more than a connection's buffer holds anyway, so it needs no room in the budget."""


class Caller(Protocol):
    @property
    def has_hung_up(self) -> bool: ...

    def doubt(self, unseen: int) -> None:
        """Count it as unknown, and as holding `unseen` bytes beyond those that it sends."""

    def prove(self) -> None:
        """Count it as known, whatever it is answered."""

    async def make_room(self, size: int) -> None:
        """Hold room for this many bytes, in place of any before, until the answer is written.

        Raises `BadInput` if there is none after a short wait.
        """


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)
