"""SIGHUP says one of two things: "reload", or "your terminal has closed"."""

import asyncio
import errno
import os
import signal
from collections.abc import Awaitable, Callable
from math import inf
from time import monotonic

_TOGETHER = 0.5
"""The signal comes within this long of the terminal's end, and either may be first."""


class Hangups:
    """From its making on, SIGHUP does not kill the process, and is kept for `follow`."""

    def __init__(self) -> None:
        self._latest = -inf
        self._is_pending = asyncio.Event()
        is_under_nohup = signal.signal(signal.SIGHUP, self._note) is signal.SIG_IGN
        self._ends_with_terminal = not is_under_nohup and _has_terminal()

    def _note(self, *_: object) -> None:
        self._latest = monotonic()
        self._is_pending.set()

    async def follow(self, reload: Callable[[], Awaitable[None]], stop: Callable[[], None]) -> None:
        """Signals that come during a reload make one more."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._note)
        await asyncio.gather(self._keep_reloading(reload), self._end_with_terminal(stop))

    async def _keep_reloading(self, reload: Callable[[], Awaitable[None]]) -> None:
        while await self._is_pending.wait():
            self._is_pending.clear()
            if not self._ends_with_terminal or _has_terminal():
                await reload()

    async def _end_with_terminal(self, stop: Callable[[], None]) -> None:
        if not self._ends_with_terminal:
            return
        seen_at = 0.0
        while _has_terminal():
            seen_at = monotonic()
            await asyncio.sleep(_TOGETHER)
        await asyncio.sleep(_TOGETHER)
        self._ends_with_terminal = False
        if self._latest > seen_at - _TOGETHER:  # With no signal it was disowned, and is to go on.
            stop()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.EMFILE  # Which says nothing about it.
    return True
