"""One run of a handler, and the calls that it makes to the platform through the gateway."""

import asyncio
import logging
import secrets
import time
from collections.abc import Mapping
from contextvars import ContextVar
from itertools import count
from typing import Any

import aiohttp

from turnkeeper.bots import protocol

BROKEN = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError)
"""What aiohttp raises when the gateway does not answer."""

_LONGEST_PAUSE = 2
_TRIES_BEFORE_WARNING = 5
_LEAST_PATIENCE = 120
_log = logging.getLogger("turnkeeper.bots")


class Run:
    def __init__(self, message: str, attempt: str) -> None:
        self.id = secrets.token_hex(8)
        self.message = message
        self.attempt = attempt
        self.calls = 0
        """Those that acted. A handler that hangs may well go on showing that it types."""
        self.lines: list[dict[str, Any]] = []
        """What every request for it is told."""
        self.ended_at: float | None = None
        self.changed = asyncio.Event()
        self.task: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._tickets = count(1)

    def respond(self, content_type: str, body: str) -> None:
        """Give the platform the bot's own response to the update, now. From any thread."""
        line = {"type": "response", "content_type": content_type, "body": body}
        self._loop.call_soon_threadsafe(self.tell, line)

    def tell(self, line: dict[str, Any]) -> None:
        self.lines.append(line)
        self.changed.set()
        self.changed = asyncio.Event()

    def ticket(self) -> str:
        return str(next(self._tickets))


CURRENT: ContextVar[Run | None] = ContextVar("turnkeeper_run", default=None)


class Call:
    """One call to the platform. Each try bears `headers()`, and one that fails asks for a pause.

    It does no I/O, so that it serves each library's own client, sync or async.
    """

    def __init__(self, *, is_serves_own: bool = False) -> None:
        self._origin = run = CURRENT.get()
        self._run = run if run and run.ended_at is None else None
        self._tries = 0
        self._headers = {protocol.RUN: protocol.NO_RUN}
        if run and run.ended_at is None:
            self._headers = {
                protocol.RUN: run.id,
                protocol.MESSAGE: run.message,
                protocol.ATTEMPT: run.attempt,
                protocol.TICKET: "own" if is_serves_own else run.ticket(),
            }
        elif run and run.ended_at and not run.calls:
            is_late = time.monotonic() - run.ended_at < protocol.LATE_WITHIN
            self._headers = {protocol.RUN: protocol.LATE if is_late else protocol.NO_RUN}

    def headers(self) -> dict[str, str]:
        self._tries += 1
        return {**self._headers, protocol.TRY: str(self._tries)}

    def patience(self, timeout: float | None) -> float | None:
        """For one try. A handler's outlasts the gateway's own wait for the platform."""
        return max(timeout, _LEAST_PATIENCE) if timeout and self._run else timeout

    def pause_after(self, status: int, headers: Mapping[str, str]) -> float | None:
        """Seconds until the next try, or None if this response is the call's result."""
        named = {name.lower(): value for name, value in headers.items()}
        if wait := named.get(protocol.WAIT.lower()):
            return float(wait)
        if self._origin and named.get(protocol.RUN.lower()) == protocol.ACTED:
            self._origin.calls += 1
        # A balancer before the gateway answers so while no replica is up.
        is_away = status in (502, 503, 504) and protocol.RUN.lower() not in named
        return self.pause_after_error(was_sent=status != 503) if is_away else None

    def pause_after_error(self, *, was_sent: bool) -> float | None:
        """The gateway did not answer. Only a handler's call is safe to repeat once it has left."""
        if was_sent and not self._run:
            return None
        if self._tries == _TRIES_BEFORE_WARNING:
            _log.warning("A call waits for Turnkeeper, which does not answer; check gateway=")
        return min(0.05 * 2.0 ** min(self._tries, 10), _LONGEST_PAUSE)
