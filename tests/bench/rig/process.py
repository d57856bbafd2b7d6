"""A gateway process for long runs, whose log goes to a file and not into memory."""

import asyncio
import os
import re
import time
from pathlib import Path

import psutil

from tests.e2e.harness import PATIENCE, GatewayProcess, GatewayUnderTest

_READY_POLL = 0.005


class QuietProcess(GatewayProcess):
    started_in = None
    """Seconds from the latest exec until it answered."""

    @property
    def log_file(self):
        return self.folder / "output.log"

    @property
    def is_running(self):
        return self.process is not None and self.process.returncode is None

    @property
    def rss(self):
        return psutil.Process(self.pid).memory_info().rss

    @property
    def peak_rss(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    async def spawn(self):
        inherited = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
        with self.log_file.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self.command(),
                cwd=self.folder,
                env={**inherited, "HOME": str(self.folder)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    async def start(self, until="/readyz", poll=_READY_POLL):
        began = time.perf_counter()
        await self.spawn()
        async with asyncio.timeout(PATIENCE):
            while await self.status_of(until) != 200:
                assert self.is_running, f"it exited:\n{self.log_file.read_text()[-2000:]}"
                await asyncio.sleep(poll)
        self.started_in = time.perf_counter() - began

    async def exited(self):
        async with asyncio.timeout(PATIENCE):
            return await self.process.wait()

    async def close(self):
        if self.process:
            await self.kill()
        await GatewayUnderTest.close(self)


def cpu_seconds(pid):
    """Of every thread, and of children that have ended, such as Redis's rewrites."""
    return sum(psutil.Process(pid).cpu_times()[:4]) if pid else 0
