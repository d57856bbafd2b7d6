"""Whether the store works, and so whether a message may be acknowledged.

One failure only raises a doubt, which a check settles. Acknowledging stops when the check fails
too, or when it passes and some call goes on failing. It starts again once neither is so.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

from structlog.typing import FilteringBoundLogger

from turnkeeper.engine.replica.tasks import Retries, current_retries, wait_for_event
from turnkeeper.ports.store import Store, StoreUnavailable

_CHECK_INTERVAL = 10
_RETRY_INTERVAL = 0.25
_FAILURES_THAT_LAST = 4
# The callers of `accept`, `commit`, `claim` and `renew` report for themselves. No message depends
# on the rest, such as an operator's searches.
_WATCHED = frozenset(
    {"knows", "history", "message", "lock", "steps", "swap_step", "checkpoint"}
    | {"put_file", "get_file", "get_state", "all_state", "put_state", "swap_state"}
)


class StoreWatch:
    def __init__(
        self, store: Store, log: FilteringBoundLogger, count_error: Callable[[], None]
    ) -> None:
        self.failure: StoreUnavailable | None = None
        """The latest, until the store is seen to work again."""
        self.failing_since: float | None = None
        self.first_check_made = asyncio.Event()
        self._store = store
        self._log = log
        self._count_error = count_error
        self._is_broken = False
        self._doubt = asyncio.Event()
        self._failing: Counter[Retries] = Counter()

    def report(self, error: StoreUnavailable) -> None:
        self._count_error()
        if not self.failure:
            self._log.error("store unavailable", reason=str(error))
            self.failing_since = time.time()
        self.failure = error
        self._doubt.set()
        if retries := current_retries.get():
            self._failing[retries] += 1
            self._is_broken |= self._failing[retries] >= _FAILURES_THAT_LAST

    def require_working(self) -> None:
        if self._is_broken:
            raise StoreUnavailable(str(self.failure))

    async def keep_checking(self, holds_lease: Callable[[], bool]) -> None:
        while True:
            self._doubt.clear()
            try:
                await self._store.check()
            except StoreUnavailable as error:
                self.report(error)
                self._is_broken = True
                self._failing.clear()  # This explains their failures so far.
            else:
                is_stuck = any(not retries.is_over for retries in self._failing)
                if self.failure and not is_stuck and not self._doubt.is_set() and holds_lease():
                    self.failure, self._is_broken = None, False
                    self._failing.clear()
                    self._log.info("store available")
            finally:
                self.first_check_made.set()
            await asyncio.sleep(_RETRY_INTERVAL)
            if not self.failure:
                await wait_for_event(self._doubt, _CHECK_INTERVAL)


def watched(store: Store, report: Callable[[StoreUnavailable], None]) -> Store:
    """The same store, with the failures of all that a message depends on reported."""
    return cast(Store, _Watched(store, report))


class _Watched:
    def __init__(self, store: Store, report: Callable[[StoreUnavailable], None]) -> None:
        self._store = store
        self._report = report

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._store, name)
        if name not in _WATCHED:
            return found

        async def call(*arguments: Any, **options: Any) -> Any:
            try:
                return await found(*arguments, **options)
            except StoreUnavailable as error:
                self._report(error)
                raise

        return call
