"""Optional protocols that chat adapters and agents share."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class HasLifecycle(Protocol):
    """Owns processes, sockets or tasks."""

    async def open(self) -> None:
        """Called once, when `state_dir` is locked and before its first turn. Be quick.

        After a reload, the object that it replaces may still be at work.
        """

    async def close(self) -> None:
        """Called once, after its turns, at shutdown or after a reload. It has two seconds."""


@runtime_checkable
class Checks(Protocol):
    async def check(self) -> str:
        """For `turnkeeper doctor`: try the credentials or the handshake, and say what answered.

        It changes nothing, and may run beside a live gateway. No `open` comes before it, but
        `close` follows. It raises a platform's or agent's error, whose reason has the fix.
        """
