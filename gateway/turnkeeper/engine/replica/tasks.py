"""Owning tasks, and waiting for things."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any, TypeVar

from structlog.typing import FilteringBoundLogger
from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from turnkeeper.engine.replica.clock import steady
from turnkeeper.ports.store import StoreUnavailable

T = TypeVar("T")
_FRAMES_LOGGED = 8
_RESTART_DELAY = 1
_CANCEL_AGAIN = 0.05


def error_fields(error: BaseException) -> dict[str, str]:
    """An error's type and place. Its message is left out, since it may quote a chat."""
    frames = list(traceback.walk_tb(error.__traceback__))[-_FRAMES_LOGGED:]
    places = [f"{PurePath(frame.f_code.co_filename).name}:{line}" for frame, line in frames]
    return {"error": type(error).__name__, "at": " > ".join(places)}


class Tasks:
    """Holds tasks until they end, and records any error that one of them lets out."""

    def __init__(self, log: FilteringBoundLogger) -> None:
        self._log = log
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def keep_running(self, role: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Start a role that the replica cannot do without, and again whenever it crashes."""

        async def supervise() -> None:
            while True:
                try:
                    return await role()
                except Exception as error:  # noqa: BLE001 - a crash must not end the role for good
                    self._log.error("internal error", **error_fields(error))
                    await asyncio.sleep(_RESTART_DELAY)

        return self.start(supervise())

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._log.error("internal error", **error_fields(error))

    async def stop(self, grace: float) -> None:
        """Cancel them all. One that ignores this is left behind after `grace`."""
        await end_tasks(self._running, grace)


async def end_tasks(tasks: Collection[asyncio.Task[None]], grace: float) -> None:
    ends = steady() + grace
    # A task also counts as cancelling while a timeout of its own fires, and outlives that.
    while running := [task for task in tasks if not task.done()]:
        for task in running:
            if not task.cancelling():  # A second cancel would cut its clean-up short.
                task.cancel()
        if steady() >= ends:
            return
        await asyncio.wait(running, timeout=min(grace, _CANCEL_AGAIN))


async def wait_for_event(event: asyncio.Event, timeout: float | None) -> None:
    """Return once the event is set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()


class Retries:
    """Those of one operation, so that whoever hears of a failure can tell that it lasts."""

    is_over = False


current_retries: ContextVar[Retries | None] = ContextVar("current_retries", default=None)


async def persistently(operation: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Repeat a store operation until the store is back."""
    try:
        return await operation(*args)
    except StoreUnavailable:
        # Built only now: it costs more than a whole batched write.
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(StoreUnavailable),
            wait=wait_random_exponential(multiplier=0.1, max=1),
        )
    before = current_retries.set(retries := Retries())
    try:
        return await retrying(operation, *args)
    finally:
        retries.is_over = True
        current_retries.reset(before)
