"""Waiting fairly for something that there is only so much of."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, TypeAlias

Party: TypeAlias = tuple[Hashable, ...]
"""Who waits, from the widest group to the narrowest. At each level, the groups take turns."""


class _Rota(OrderedDict[Hashable, "_Rota"]):
    """A tree of queues, with the waiters as its leaves."""

    def add(self, path: Party) -> None:
        node = self
        for key in path:
            node = node.setdefault(key, _Rota())

    def first(self) -> tuple[Any, ...]:
        for key, branch in self.items():
            return (key, *branch.first())
        return ()

    def remove(self, path: Party, *, served: bool) -> None:
        key, branch = path[0], self[path[0]]
        if branch:
            branch.remove(path[1:], served=served)
        if not branch:
            del self[key]
        elif served:
            self.move_to_end(key)


class Gate:
    """A semaphore that goes round those who wait, so that none can starve another."""

    def __init__(self, limit: int) -> None:
        self.limit = self.free = limit
        """`free` is below zero while more are held than a lowered limit allows."""
        self._rota = _Rota()
        self._wanted: dict[asyncio.Future[None], int] = {}

    @property
    def waiting(self) -> int:
        return len(self._wanted)

    def resize(self, limit: int) -> None:
        more, self.limit = limit - self.limit, limit
        self.release(more)

    def has_free(self, amount: int = 1) -> bool:
        return amount <= self.free and not self._wanted

    async def acquire(self, party: Party, amount: int = 1) -> None:
        if self.has_free(amount):
            self.free -= amount
            return
        place = asyncio.get_running_loop().create_future()
        self._wanted[place] = amount
        self._rota.add((*party, place))
        try:
            await place
        except asyncio.CancelledError:
            if self._wanted.pop(place, None) is not None:
                self._rota.remove((*party, place), served=False)
            # Even with nothing to give back, less may be enough for whoever is next.
            self.release(0 if place.cancelled() else amount)
            raise

    def release(self, amount: int = 1) -> None:
        self.free += amount
        while self._wanted:
            path = self._rota.first()
            place = path[-1]
            if not place.cancelled():
                if self._wanted[place] > self.free:
                    return
                self.free -= self._wanted[place]
                place.set_result(None)
            del self._wanted[place]
            self._rota.remove(path, served=not place.cancelled())
