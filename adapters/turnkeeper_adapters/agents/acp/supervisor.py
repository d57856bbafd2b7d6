"""Starting an agent's processes, on first use and with backoff, and ending them wherever they are.

Pids are reused, and tools leave their process group. The environment is inherited all the way
down, so each agent process gets a tag there, and a process without that tag is never touched.
"""

import asyncio
import os
import secrets
import time
from collections.abc import Container
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path
from time import monotonic

import psutil

from turnkeeper import AgentHost, AgentInterrupted
from turnkeeper_adapters.agents.acp.process import AgentProcess
from turnkeeper_adapters.agents.acp.settings import AcpSettings

_BACKOFFS = (0, 0.5, 1, 2, 5, 10)
_CALM = 60
"""A crash this long after the last one counts as the first."""
TAG = "TURNKEEPER_AGENT_TAG"

_GRACE = 0.4
_POLL = 0.02
# A process can fork between a scan and its signal.
_MOST_SCANS = 5
_open_boots: set[str] = set()
"""After a reload two supervisors have one family, and the earlier's processes are no orphans."""


class Supervisor:
    def __init__(self, settings: AcpSettings, host: AgentHost) -> None:
        self.cwd = host.config_dir / settings.cwd.expanduser()
        self._settings = settings
        self._host = host
        self._lives: dict[AgentProcess, asyncio.Task[None]] = {}
        self._sweep: asyncio.Task[None] | None = None
        # Without `open`, as in a check beside a live gateway, no tag of ours resembles its tags.
        self._family = ""
        self._boot = secrets.token_hex(8)
        self._serials = count()
        self._crashes = 0
        self._crashed_at = 0.0
        self._is_closed = False

    def open(self) -> None:
        _open_boots.add(self._boot)
        self._sweep = asyncio.create_task(self._end_orphans())

    def process(self) -> AgentProcess:
        """The process for one more conversation. It may not have started yet."""
        if self._is_closed:
            raise AgentInterrupted("the gateway is shutting down")
        if self._settings.process == "shared":
            for process in self._lives:
                if not process.failure:
                    return process
        dying = [life for process, life in self._lives.items() if process.failure]
        process = AgentProcess(self._settings, self._host)
        self._lives[process] = life = asyncio.create_task(self._supervise(process, dying))
        life.add_done_callback(lambda _: self._lives.pop(process))
        return process

    async def close(self) -> None:
        self._is_closed = True
        lives = dict(self._lives)
        try:
            for process in lives:
                process.stop()
            await asyncio.gather(*(process.let_exit() for process in lives))
            if lives:  # One scan for all of them.
                await asyncio.to_thread(end_tagged, self._family + self._boot)
        finally:
            _open_boots.discard(self._boot)
            for process in lives:
                process.connection.close()
        await asyncio.gather(*lives.values(), *filter(None, [self._sweep]))

    async def _supervise(self, process: AgentProcess, dying: list[asyncio.Task[None]]) -> None:
        # Whatever is left of an earlier process could still be working on the same session.
        if earlier := [*dying, *filter(None, [self._sweep])]:
            await asyncio.wait(earlier)
        await asyncio.wait([process.over], timeout=self._backoff())
        if process.failure:
            return
        tag = f"{self._family}{self._boot}/{next(self._serials)}/"
        try:
            await process.live(self.cwd, self._settings.environment(os.environ) | {TAG: tag})
            await process.let_exit()
            if not self._is_closed:
                await asyncio.to_thread(end_tagged, tag)
        finally:
            process.connection.close()
        if process.has_crashed:
            self._crashes = self._crashes + 1 if monotonic() - self._crashed_at < _CALM else 1
            self._crashed_at = monotonic()

    def _backoff(self) -> float:
        if not self._crashes:
            return 0
        wait = _BACKOFFS[min(self._crashes, len(_BACKOFFS)) - 1]
        return max(0, self._crashed_at + wait - monotonic())

    async def _end_orphans(self) -> None:
        host = self._host
        self._family = await asyncio.to_thread(family, host.state_dir, host.name)
        if ended := await asyncio.to_thread(end_tagged, self._family, _open_boots):
            host.warn("ended processes that an earlier gateway left behind", count=ended)


def family(state_dir: Path, agent: str) -> str:
    """How every tag of this agent on this replica begins, across restarts. It reads the disk."""
    folder = state_dir.stat()  # Containers on one host can use the same path for different folders.
    identity = repr((str(state_dir.resolve()), folder.st_dev, folder.st_ino, agent))
    return sha256(identity.encode()).hexdigest()[:24] + "/"


def end_tagged(prefix: str, but: Container[str] = ()) -> int:
    """End and count each process whose tag has `prefix`, and then none of `but`. It blocks."""
    ended: set[int] = set()
    for scan in range(_MOST_SCANS):
        if not (found := _tagged(prefix, but)):
            break
        for process in found:
            with suppress(psutil.Error):  # psutil refuses a pid that has been reused.
                process.kill() if scan else process.terminate()
            ended.add(process.pid)
        deadline = time.monotonic() + _GRACE
        while any(map(_is_running, found)) and time.monotonic() < deadline:
            time.sleep(_POLL)
    return len(ended)


def _tagged(prefix: str, but: Container[str]) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            tag = process.environ().get(TAG, "")
            if tag.startswith(prefix) and tag.removeprefix(prefix).partition("/")[0] not in but:
                found.append(process)
    # A gateway that its own agent has restarted inherits the tag, as does the shell between them.
    spared = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())} if found else ()
    return [process for process in found if process.pid not in spared]


def _is_running(process: psutil.Process) -> bool:
    # Not `wait`, which would take a child's exit status from asyncio.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
