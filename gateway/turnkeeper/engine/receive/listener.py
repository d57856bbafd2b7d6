"""Keeping one adapter's poller or socket alive, on one replica at a time."""

import asyncio
import random
import time

from turnkeeper.core.policy import doubling_delay
from turnkeeper.engine.context import Context
from turnkeeper.engine.receive.intake import listener_lock
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.ports.chat import Listens, PlatformError, TryLater
from turnkeeper.ports.store import StoreUnavailable

_LOCK_POLL = 0.5
_MAX_BACKOFF = 30
# A connection that fails sooner after it was made is part of the same run of failures.
_SETTLED_AFTER = 10


class Listener:
    def __init__(self, context: Context, name: str, adapter: Listens) -> None:
        self.status = "starting"
        self.problem: str | None = None
        self.down_since: float | None = None
        self.last_beat: float | None = None
        self._context = context
        self._name = name
        self._adapter = adapter
        self._deadline: asyncio.Timeout | None = None
        self._failures = 0

    def beat(self) -> None:
        if self.problem:
            self._context.log.info("receiving again", adapter=self._name)
        self.status, self.problem, self.last_beat = "ok", None, steady()
        self._extend(self._adapter.beat_within)

    def cut(self) -> None:
        self._extend(0)

    def _extend(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    async def run(self) -> None:
        while True:
            started = steady()
            error = await self._listen()
            if self.last_beat and self.last_beat - started > _SETTLED_AFTER:
                self._failures = 0
            self._fail(error.reason)
            await asyncio.sleep(self._backoff(error))

    async def release(self) -> None:
        """Let another replica take over at once. Otherwise the lock ends with the lease."""
        await self._context.store.unlock(listener_lock(self._name), self._context.replica.id)

    async def _listen(self) -> PlatformError:
        try:
            await self._hold_lock()
            async with asyncio.timeout(self._adapter.beat_within) as self._deadline:
                await self._adapter.listen()
        except PlatformError as error:
            return error
        except StoreUnavailable:
            return TryLater("the store is unavailable", retry_after=_LOCK_POLL)
        except TimeoutError:
            if not self._context.replica.holds_lease:
                return TryLater("the lease ran out", retry_after=0)
            return PlatformError("nothing was heard from the platform; connecting again")
        except Exception as error:  # noqa: BLE001 - a faulty adapter must not stop the others
            self._context.log.error("adapter crashed", adapter=self._name, **error_fields(error))
            return PlatformError(f"the adapter raised {type(error).__name__}")
        finally:
            self._deadline = None
        return PlatformError("the connection ended")

    async def _hold_lock(self) -> None:
        store, replica = self._context.store, self._context.replica
        while True:
            await replica.lease_held()
            if await store.lock(listener_lock(self._name), replica.id):
                break
            self.status, self.problem = "standby", None
            await asyncio.sleep(_LOCK_POLL)
        if self.status == "standby":
            self.status = "starting"

    def _fail(self, reason: str) -> None:
        reason = self._context.redact(reason)
        if reason != self.problem:
            self._context.log.warning("not receiving", adapter=self._name, reason=reason)
        if self.problem is None:
            self.down_since = time.time()
        self.status, self.problem = "down", reason

    def _backoff(self, error: PlatformError) -> float:
        if isinstance(error, TryLater) and error.retry_after is not None:
            return error.retry_after
        self._failures += 1
        return doubling_delay(self._failures - 1, _MAX_BACKOFF, random.random())
