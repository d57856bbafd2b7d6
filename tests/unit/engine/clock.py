"""A scripted clock: it stands almost still while anything can run, then jumps to the next timer.

So `await passes(600)` takes no ten minutes, and when it returns, all that was due has been done.
"""

import asyncio
import selectors
import time

_EPOCH = 1_800_000_000
_TICK = 2e-5  # Each round of the loop takes this long, so that later things have later times.


class ScriptedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 1000.0
        self.in_threads = set()
        super().__init__(_Selector(self))

    def time(self):
        return self.now

    def run_in_executor(self, executor, func, *args):
        return self.stop_time_for(super().run_in_executor(executor, func, *args))

    def stop_time_for(self, work):
        """Work that waits for a thread, which the loop cannot tell from having nothing to do."""
        future = asyncio.ensure_future(work)
        self.in_threads.add(future)
        future.add_done_callback(self.in_threads.discard)
        return asyncio.shield(future)

    def drive_clocks(self, monkeypatch):
        monkeypatch.setattr(time, "time", lambda: _EPOCH + self.now)
        monkeypatch.setattr(time, "monotonic", self.time)
        monkeypatch.setattr(time, "clock_gettime", lambda _: self.now)


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        self._loop.now += _TICK
        if timeout is None or (timeout and self._loop.in_threads):
            return super().select(None)
        ready = super().select(0)
        if not ready:
            self._loop.now += timeout
        return ready


async def passes(seconds):
    await asyncio.sleep(seconds)


async def settle():
    """Return once nothing is left to do but wait."""
    await passes(0.05)
