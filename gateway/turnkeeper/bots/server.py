"""The bot's side: each update runs its handler once, and is answered when that has ended."""

import asyncio
import hmac
import json
import logging
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import aiohttp
from aiohttp import web

from turnkeeper.bots import protocol
from turnkeeper.bots.runs import BROKEN, CURRENT, Call, Run

Handle: TypeAlias = Callable[[bytes, Mapping[str, str], Run], Awaitable[None]]
"""From an update's body and headers. It returns when the handler has ended, or raises as it did."""

_FIRST_PING = 1
_PING_INTERVAL = 5
_MOST_FINISHED = 10_000
_LARGEST_UPDATE = 8 * 1024**2
_STEP_DEADLINE = aiohttp.ClientTimeout(total=30)
_LAST_WORDS = 2
_log = logging.getLogger("turnkeeper.bots")


class Server:
    def __init__(self, handle: Handle, token: str, secret: str | None = None) -> None:
        self._handle = handle
        self._secret = secret or protocol.derived_secret(token)
        self._running: dict[str, Run] = {}
        self._finished: dict[str, list[dict[str, Any]]] = {}
        self._stopping = asyncio.Event()

    async def run(self, host: str, port: int, *, handle_signals: bool = True) -> None:
        """Until `stop`, SIGTERM or SIGINT, and then until running handlers have ended."""
        app = web.Application(client_max_size=_LARGEST_UPDATE)
        app.router.add_route("*", "/{path:.*}", self._serve)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_LAST_WORDS)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            _log.info("Taking updates from Turnkeeper on %s port %s", host, port)
            with self._stopped_by((signal.SIGTERM, signal.SIGINT) if handle_signals else ()):
                await self._stopping.wait()
                # It goes on listening, so that a gateway that restarts meanwhile can attach.
                while self._tasks:
                    await asyncio.wait(self._tasks)
        finally:
            self._cancel_all()
            await runner.cleanup()

    def stop(self) -> None:
        """A second call cuts the running handlers, which the gateway then replays."""
        if self._stopping.is_set():
            self._cancel_all()
        self._stopping.set()

    @property
    def _tasks(self) -> list[asyncio.Task[None]]:
        return [run.task for run in self._running.values() if run.task]

    def _cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    @contextmanager
    def _stopped_by(self, numbers: tuple[signal.Signals, ...]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        if threading.current_thread() is not threading.main_thread():
            numbers = ()
        for number in numbers:
            loop.add_signal_handler(number, self.stop)
        try:
            yield
        finally:
            for number in numbers:
                loop.remove_signal_handler(number)

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        headers = request.headers
        offered = headers.get(protocol.SIGNATURE, "").encode(errors="replace")
        if not hmac.compare_digest(offered, protocol.signature(self._secret, headers).encode()):
            return _bare(401)
        if protocol.digest(body := await request.read()) != headers.get(protocol.DIGEST):
            return _bare(401)
        if request.method != "POST":
            return _bare(204)
        turn, mode = headers.get(protocol.TURN, ""), headers.get(protocol.MODE, "")
        run = self._running.get(turn)
        if mode == "cancel":
            if run and run.task:
                run.task.cancel()
            return _bare(204)
        if run is None and turn not in self._finished:
            if mode == "attach":
                return _bare(404)
            if self._stopping.is_set():
                return _bare(503)
            run = self._start(turn, body, headers)
        response = web.StreamResponse(headers={"Content-Type": protocol.LINES})
        with suppress(ConnectionError):  # The handler goes on, for the gateway to come back to.
            await response.prepare(request)
            await (_follow(run, response) if run else _write(response, self._finished[turn]))
        return response

    def _start(self, turn: str, body: bytes, headers: Mapping[str, str]) -> Run:
        run = Run(headers.get(protocol.MESSAGE, ""), headers.get(protocol.ATTEMPT, "1"))

        async def handle() -> None:
            CURRENT.set(run)
            await self._handle(body, headers, run)

        self._running[turn] = run
        run.task = asyncio.create_task(handle())
        run.task.add_done_callback(lambda task: self._end(turn, run, task))
        return run

    def _end(self, turn: str, run: Run, task: asyncio.Task[None]) -> None:
        del self._running[turn]
        run.ended_at, run.task = time.monotonic(), None
        if task.cancelled() and self._stopping.is_set():
            run.tell({"type": "cut"})
            return
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error:
            run.tell({"type": "error", "name": type(error).__name__, "body": str(error)[:1000]})
        else:
            run.tell({"type": "done"})
        self._finished[turn] = [it for it in run.lines if it["type"] != "response" or it["body"]]
        if len(self._finished) > _MOST_FINISHED:
            del self._finished[next(iter(self._finished))]


def _bare(status: int) -> web.Response:
    return web.Response(status=status, content_type=protocol.LINES)


async def _follow(run: Run, response: web.StreamResponse) -> None:
    told, patience = 0, _FIRST_PING
    while True:
        changed, is_over, news = run.changed, run.ended_at is not None, run.lines[told:]
        told += len(news)
        await _write(response, news)
        if is_over:
            return
        try:
            await asyncio.wait_for(changed.wait(), patience)
        except TimeoutError:
            await _write(response, [{"type": "ping", "calls": run.calls}])
            patience = _PING_INTERVAL


async def _write(response: web.StreamResponse, lines: list[dict[str, Any]]) -> None:
    if lines:
        await response.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())


async def kept(http: aiohttp.ClientSession, gateway: str, token: str, name: str, value: str) -> str:
    """A step of the running handler's turn: what an earlier attempt kept as `name`, or `value`."""
    call, url = Call(is_serves_own=True), f"{gateway.rstrip('/')}/{protocol.STEPS}{name}"
    while True:
        headers = {"Authorization": f"Bearer {token}", **call.headers()}
        try:
            async with http.post(url, data=value, headers=headers, timeout=_STEP_DEADLINE) as reply:
                if (pause := call.pause_after(reply.status, reply.headers)) is None:
                    reply.raise_for_status()
                    return await reply.text()
        except BROKEN:
            pause = call.pause_after_error(was_sent=False)
        await asyncio.sleep(pause or 0)
