"""Reading what was missed, from one function that fetches a page.

A stream is whatever one call lists: a channel, a thread, a mailbox. Its cursor says that everything
up to it is stored, so it moves only once that is true. What is read twice, the store drops.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from turnkeeper import Arrival, ChatHost, PlatformError, Rejected, TryLater

_Stream = TypeVar("_Stream")
_T = TypeVar("_T")

_SHORTEST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_QUIET_FOR = 3.0


class Page(NamedTuple, Generic[_Stream]):
    items: Sequence[Arrival] = ()
    """Oldest first."""
    cursor: str | None = None
    """Where the page ends. With None, the cursor stays."""
    more: bool = False
    threads: Sequence[tuple[_Stream, str]] = ()
    """The streams that branch off in this page, and where each starts."""


class CatchUp(ABC, Generic[_Stream]):
    """A platform supplies `page`. It may also keep its own cursors, and judge its own errors."""

    def __init__(self, host: ChatHost) -> None:
        self.host = host

    @abstractmethod
    async def page(self, stream: _Stream, after: str | None) -> Page[_Stream]:
        """What directly follows a cursor. `after` is None where the stream has none yet."""

    async def cursor(self, stream: _Stream) -> str | None:
        return await self.host.recall(f"after/{stream}")

    async def store(self, stream: _Stream, page: Page[_Stream]) -> None:
        """One write holds the messages and the cursor, so a crash loses neither."""
        cursor = {} if page.cursor is None else {f"after/{stream}": page.cursor}
        if page.items or cursor:
            await self.host.accept(page.items, cursor=cursor)
        self.host.beat()

    async def failed(self, stream: _Stream, error: PlatformError) -> None:
        """Raises what should stop the other streams too. One that is closed to the bot does not."""
        if not isinstance(error, Rejected):
            raise error
        self.host.warn("cannot catch up", chat=str(stream), reason=error.reason)

    async def read(self, stream: _Stream, *, most_pages: float = math.inf) -> None:
        """Store what a stream holds past its cursor, and hand any failure to `failed`."""
        try:
            await self.read_or_raise(stream, most_pages=most_pages)
        except PlatformError as error:
            await self.failed(stream, error)

    async def read_or_raise(
        self, stream: _Stream, *, most_pages: float = math.inf, start: str | None = None
    ) -> None:
        after = await self.cursor(stream)
        after = start if after is None else after
        while most_pages > 0:
            items, cursor, more, threads = await self.page(stream, after)
            if cursor in (None, after):  # It would be asked for the same page without end.
                cursor, more = None, False
            if threads:  # Once the cursor has passed them, nothing leads to them again.
                await self.store(stream, Page(items, more=True))
                for thread, first in threads:
                    await self.read_or_raise(thread, start=first)
                items = ()
            await self.store(stream, Page(items, cursor, more))
            after, most_pages = cursor, most_pages - 1 if more else 0


class Sweep(CatchUp[str]):
    """For a socket with one cursor for all chats: a chat has its own only while it is behind.

    A chat that cannot be read stays behind, and holds up no other. Nothing beats meanwhile.
    """

    def __init__(self, host: ChatHost, scope: str) -> None:
        super().__init__(host)
        self.failing: dict[str, PlatformError] = {}
        self._suffix = f":{scope}"
        self._quiet_until = monotonic() + _QUIET_FOR

    async def sweep(
        self, chats: Container[str], news: Iterable[str], start: str, cursor: Mapping[str, str]
    ) -> None:
        """Read those of the bot's `chats` that are behind, and those with `news` from `start`.

        The socket's `cursor` is stored in one write with the note that they are behind.
        """
        behind = {
            key.removeprefix("behind:").removesuffix(self._suffix)
            for key in await self.host.recall_all()
            if key.startswith("behind:") and key.endswith(self._suffix)
        }
        new = [chat for chat in news if chat not in behind]
        await self.host.accept([], cursor={**dict.fromkeys(map(self._key, new), start), **cursor})
        for chat in (*behind, *new):
            if chat in chats:
                await self.read(chat)
            if chat not in self.failing:
                await self.host.remember(self._key(chat), None)

    async def patiently(self, call: Callable[[], Awaitable[_T]]) -> _T:
        """Waits out a short rate limit, for a page that takes many calls to find."""
        while True:
            try:
                answer = await call()
            except TryLater as error:
                if error.retry_after is None or error.retry_after > _LONGEST_WAIT:
                    raise
                await asyncio.sleep(max(error.retry_after, _SHORTEST_WAIT))
            else:
                # Not at once, or a chat that fails on its second call would look well each time.
                if monotonic() > self._quiet_until:
                    self.beat()
                return answer

    def beat(self) -> None:
        if not self.failing:
            self.host.beat()

    async def cursor(self, stream: str) -> str | None:
        return await self.host.recall(self._key(stream))

    async def store(self, stream: str, page: Page[str]) -> None:
        cursor = {self._key(stream): page.cursor} if page.cursor else {}
        await self.host.accept(page.items, cursor=cursor)

    async def failed(self, stream: str, error: PlatformError) -> None:
        self.failing[stream] = error

    def _key(self, chat: str) -> str:
        return f"behind:{chat}{self._suffix}"
