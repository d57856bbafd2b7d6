"""The way from an agent's `decide` to the code that waits for an approval."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager


class Decisions:
    def __init__(self) -> None:
        self._awaited: dict[Hashable, asyncio.Future[bool]] = {}

    @contextmanager
    def awaiting(self, key: Hashable) -> Iterator[asyncio.Future[bool]]:
        """Enter it before asking, since the decision may come at once."""
        self._awaited[key] = decision = asyncio.get_running_loop().create_future()
        try:
            yield decision
        finally:
            if self._awaited.get(key) is decision:  # Else a later attempt has asked the same.
                del self._awaited[key]

    def give(self, key: Hashable, *, approved: bool) -> None:
        if (decision := self._awaited.get(key)) and not decision.done():
            decision.set_result(approved)
