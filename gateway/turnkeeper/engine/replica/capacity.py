"""How much a replica does at once."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from turnkeeper.engine.replica.gate import Gate, Party
from turnkeeper.engine.replica.memory import Memory
from turnkeeper.engine.replica.seats import Lane

LAST_ATTEMPT_HEAD_START = 5
"""How long a last attempt runs before the next one may start."""
_CONCURRENT_ANNOUNCEMENTS = 32
_CONCURRENT_DOWNLOADS = 8
_CONCURRENT_TRANSCRIPTIONS = 8


class Slot:
    """A place in each of several gates, held for one call."""

    def __init__(self) -> None:
        self._held: list[Gate] = []
        self._head_start: asyncio.TimerHandle | None = None

    def __enter__(self) -> "Slot":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def take_if_free(self, gates: Sequence[Gate]) -> bool:
        for gate in gates:
            if gate.free <= 0:
                return False
        for gate in gates:
            gate.free -= 1
        self._held += gates
        return True

    async def take(self, gates: Sequence[Gate], party: Party, alone: Gate | None = None) -> None:
        """Wait for every gate. `alone` is held only briefly, so that a hang keeps nobody out."""
        for gate in (alone, *gates) if alone else gates:
            await gate.acquire(party)
            self._held.append(gate)
        if alone:
            self._head_start = asyncio.get_running_loop().call_later(
                LAST_ATTEMPT_HEAD_START, lambda: self._held.pop(0).release()
            )

    def release(self) -> None:
        if self._head_start:
            self._head_start.cancel()
        while self._held:
            self._held.pop().release()


class Capacity:
    def __init__(self, max_concurrent: int, memory: int) -> None:
        self.turns = Gate(max_concurrent)
        self.last_attempts = Gate(1)
        self.announcements = Gate(_CONCURRENT_ANNOUNCEMENTS)
        """Or each of a crowd of resumed turns would open a connection just to say so."""
        self.downloads = Gate(_CONCURRENT_DOWNLOADS)
        self.transcriptions = Gate(_CONCURRENT_TRANSCRIPTIONS)
        self.memory = Memory(memory)
        self.resting: Counter[Lane] = Counter()
        """The sessions that are here only for a hold or for background work."""
        self.fleet_is_full = False
        """Sessions have been due for a while, so no other replica has room either."""

    @property
    def max_concurrent(self) -> int:
        return self.turns.limit
