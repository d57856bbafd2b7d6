"""Telling an in-process agent's crash from a stop, and keeping its `sys.exit()` to itself.

asyncio lets `SystemExit` and `KeyboardInterrupt` out of the event loop from whichever task raises
them, before whoever awaits that task can catch them. Only a task factory can come between.
"""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

from turnkeeper import AgentError
from turnkeeper_adapters.agents.python.target import raised_at
from turnkeeper_adapters.agents.refusals import as_detail

T = TypeVar("T")
_is_agents = ContextVar("turnkeeper_is_agents", default=False)


class Exited(Exception):
    """Stands for the `SystemExit` or `KeyboardInterrupt` that ended a task of the agent's."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"a task raised {error!r}")
        self.error = error


async def as_agent(step: Awaitable[T]) -> T:
    """Await the agent's code. The tasks that it starts, and theirs, end with `Exited` instead."""
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
    _is_agents.set(True)
    try:
        return await step
    finally:
        _is_agents.set(False)


def crashed(error: BaseException) -> AgentError:
    cause = error.error if isinstance(error, Exited) else error
    where = f" ({raised_at(cause)})" if cause.__traceback__ else ""
    return AgentError(
        f"the agent raised {type(cause).__name__}", detail=as_detail(f"{cause}{where}")
    )


def is_being_cancelled() -> bool:
    """False where the agent only awaited something of its own that was cancelled."""
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


def is_ctrl_c(error: BaseException) -> bool:
    """A real one arrives as an exception only in a program that has no handler for it."""
    return (
        isinstance(error, KeyboardInterrupt)
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )


class _TaskFactory:
    """Leaves every other task as it is, and an embedding program's own factory in use."""

    def __init__(self, earlier: Any) -> None:
        self._make = earlier or _plain_task

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
        if not _is_agents.get() or not asyncio.iscoroutine(work):
            return self._make(loop, work, **options)
        task = self._make(loop, _contained(work), **options)
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it starts.
        return task


def _plain_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    return asyncio.Task(work, loop=loop, **options)


async def _contained(work: Coroutine[Any, Any, T]) -> T:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        if is_ctrl_c(error):
            raise
        raise Exited(error) from error
