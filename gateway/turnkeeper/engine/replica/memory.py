"""The budget for bytes in memory: `limits.memory`.

Turns hold their files for hours, and transfers for seconds, so each kind has its own half. Nothing
waits for room while it holds any, so nothing can deadlock.
"""

from collections.abc import Iterable

from turnkeeper.core.record.files import Attachment, FileState
from turnkeeper.engine.replica.gate import Gate, Party

COPIES = 4
"""What a byte costs: itself, its base64, the JSON around that, and a client's buffer."""


def size_of(files: Iterable[Attachment], largest: int) -> int:
    """What loading files would read. One whose size is not recorded counts as `largest`."""
    stored = (file for file in files if file.state is FileState.STORED)
    return sum(largest if file.size is None else file.size for file in stored)


class Share:
    """A part of the budget. An eighth is kept for small files, which never wait for large ones."""

    def __init__(self, size: int) -> None:
        self._reserve = Gate(size // 8)
        self._main = Gate(max(size - size // 8, 1))

    @property
    def used(self) -> int:
        return sum(gate.limit - gate.free for gate in (self._main, self._reserve))

    @property
    def waiting(self) -> int:
        return self._main.waiting + self._reserve.waiting

    def place_for(self, cost: int) -> tuple[Gate, int]:
        """What is larger than the share takes all that it can, and so runs alone."""
        if cost <= self._reserve.limit // 4 and not self._main.has_free(cost):
            return self._reserve, cost
        return self._main, min(cost, self._main.limit)


class Room:
    """What one piece of work holds of a share. Leaving it as a context gives that back."""

    def __init__(self, share: Share) -> None:
        self.held = 0
        self._share = share
        self._gate: Gate | None = None

    def __enter__(self) -> "Room":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def must_wait_for(self, cost: int) -> bool:
        gate, amount = self._share.place_for(cost)
        return amount > self.held and not gate.has_free(amount)

    async def take(self, cost: int, party: Party) -> None:
        """Hold `cost` in place of what was held. Less than before is had at once."""
        gate, amount = self._share.place_for(cost)
        if amount <= self.held:
            self.release(keep=amount)
            return
        self.release()
        await gate.acquire(party, amount)
        self._gate, self.held = gate, amount

    def release(self, keep: int = 0) -> None:
        if self._gate:
            freed, self.held = self.held - keep, keep
            self._gate.release(freed)


class Memory:
    def __init__(self, limit: int) -> None:
        self.turns = Share(limit // 2)
        self.transfers = Share(limit // 2)
        """Requests, downloads, sends, and the replies to callers who wait."""
