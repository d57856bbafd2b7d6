"""How much a replica does at once."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence

LAST_ATTEMPT_HEAD_START = 5
"""How long a last attempt runs before the next one may start."""
_CONCURRENT_DOWNLOADS = 8


class Gate:
    """A semaphore with two queues that take turns, so that resumed turns cannot starve new ones."""

    def __init__(self, limit: int) -> None:
        self.free = limit
        self._queues: tuple[deque[asyncio.Future[None]], ...] = (deque(), deque())
        self._resumed_next = False

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues))

    async def acquire(self, *, resumed: bool) -> None:
        if self.free:
            self.free -= 1
            return
        place = asyncio.get_running_loop().create_future()
        queue = self._queues[resumed]
        queue.append(place)
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():
                self.release()
            elif place in queue:
                queue.remove(place)
            raise

    def release(self) -> None:
        while any(self._queues):
            queue = self._queues[self._resumed_next]
            self._resumed_next = not self._resumed_next
            if queue and not (place := queue.popleft()).done():
                place.set_result(None)
                return
        self.free += 1


class Slot:
    """A place in each of several gates, held for one call."""

    def __init__(self) -> None:
        self._held: list[Gate] = []
        self._head_start: asyncio.TimerHandle | None = None

    def take_if_free(self, gates: Sequence[Gate]) -> bool:
        for gate in gates:
            if not gate.free:
                return False
        for gate in gates:
            gate.free -= 1
        self._held += gates
        return True

    async def take(self, gates: Sequence[Gate], *, resumed: bool, alone: Gate | None) -> None:
        """Wait for every gate. `alone` is the gate of last attempts, which is held only briefly."""
        for gate in (alone, *gates) if alone else gates:
            await gate.acquire(resumed=resumed)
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
    def __init__(self, max_concurrent: int) -> None:
        self.max_concurrent = max_concurrent
        self.turns = Gate(max_concurrent)
        self.last_attempts = Gate(1)
        self.downloads = asyncio.Semaphore(_CONCURRENT_DOWNLOADS)
        self.resting: Counter[str] = Counter()
        """For each adapter, the sessions that are here only for a hold or for background work."""
        self.fleet_is_full = False
        """Sessions have been due for a while, so no other replica has room either."""
