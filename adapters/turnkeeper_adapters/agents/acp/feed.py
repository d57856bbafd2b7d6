"""A session's output on its way to a turn, which may not have begun yet."""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeAlias

from msgspec import Struct

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentInterrupted,
    Alive,
    CutOff,
    File,
    Silent,
    Text,
    Tool,
    Work,
    is_blank,
)
from turnkeeper_adapters.agents.acp.wire import Reply
from turnkeeper_adapters.agents.failures import unusable

_ITEM_WEIGHT = 256
_CUTS = {"max_tokens": CutOff(), "max_turn_requests": CutOff("steps"), "refusal": CutOff("refusal")}


class Gap(Struct, frozen=True):
    """The text that follows is a new paragraph."""


Item: TypeAlias = AgentEvent | Gap | Reply | AgentError | AgentInterrupted
"""A `Reply` is the end of a prompt, in its place among the output."""


class Feed:
    def __init__(self, capacity: int) -> None:
        self._items: deque[Item] = deque()
        self._capacity = capacity
        self._weight = 0
        self._has_overflowed = False
        self._filled = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._items)

    def put(self, item: Item) -> None:
        if self._has_overflowed or (isinstance(item, Alive) and self._items):
            return
        if self._weight + _weight(item) > self._capacity:
            # Pausing the pipe instead would stall the process's other sessions.
            self._has_overflowed = True
            item = unusable(f"more than limits.body ({self._capacity} bytes) of it is waiting")
        self._weight += _weight(item)
        self._items.append(item)
        self._filled.set()

    async def take(self, timeout: float | None = None) -> Item | None:
        """None if nothing comes in time."""
        if not self._items:
            self._filled.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._filled.wait()
        if not self._items:
            return None
        self._weight -= _weight(self._items[0])
        return self._items.popleft()

    def words(self) -> list[Item]:
        return [item for item in self._items if isinstance(item, Text | File | Gap)]

    def put_first(self, items: Iterable[Item]) -> None:
        self._refill([*items, *self._items])

    def drop_output(self) -> None:
        """News of background work stays, since it is about more than this turn."""
        self._refill([item for item in self._items if isinstance(item, Work)])

    def _refill(self, items: list[Item]) -> None:
        self._items.clear()
        self._weight, self._has_overflowed = 0, False
        for item in items:
            self.put(item)


def _weight(item: Item) -> int:
    content = item.text if isinstance(item, Text) else item.data if isinstance(item, File) else ""
    return _ITEM_WEIGHT + len(content)


class Answer:
    """One turn's share of a feed, shaped into an answer."""

    def __init__(self) -> None:
        self._has_content = False
        self._has_acted = False
        self._wants_gap = False
        self._ending = ""

    @property
    def has_output(self) -> bool:
        return self._has_content or self._has_acted

    def shape(self, item: AgentEvent | Gap) -> list[AgentEvent]:
        if isinstance(item, Gap):
            self._wants_gap = bool(self._ending)
            return []
        self._has_acted |= isinstance(item, Tool)
        self._has_content |= isinstance(item, File)
        if not isinstance(item, Text):
            return [item]
        text = item.text
        if self._wants_gap:
            text = "\n" * (2 - (len(self._ending) - len(self._ending.rstrip("\n")))) + text
        self._wants_gap, self._ending = False, (self._ending + text)[-2:]
        self._has_content = self._has_content or not is_blank(text)
        return [Text(text)]

    def close(self, stop_reason: str, *, may_be_empty: bool) -> list[AgentEvent]:
        if cut := _CUTS.get(stop_reason):
            return [cut]
        # A prompt that brings neither words nor deeds has failed, and the user is to hear of that.
        is_silent = not self._has_content and (may_be_empty or self._has_acted)
        return [Silent()] if is_silent else []
