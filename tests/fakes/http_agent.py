"""An http agent on loopback that does what a test tells it to.

async def commits_then_hangs(call):
    await call.stream({"type": "committed"})
    if await call.hang():
        await call.stream({"type": "text", "text": "at last"}, {"type": "done"})

async with FakeHttpAgent() as agent:
    agent.behaviour = commits_then_hangs
    ...
    await agent.until(lambda: agent.running)
    agent.release()
"""

import asyncio
import json
import socket
from contextlib import suppress

from aiohttp import web

from tests.fakes.platform import PATIENCE, Changes


class Call:
    """One request. Writing to a client that has gone does nothing."""

    def __init__(self, request, body, changed):
        self.body = body
        self.headers = request.headers
        self.connection = request.transport
        self.disconnected = False
        self.response = None
        self._request = request
        self._changed = changed
        self._woken = asyncio.Event()
        self._asked = {}

    async def answer(self, text, **fields):
        await self.json({"text": text, **fields})

    async def json(self, value, status=200, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        await self.status(status, json.dumps(value).encode(), headers)

    async def status(self, status, body=b"", headers=None):
        self.response = web.Response(status=status, body=body, headers=headers)
        with suppress(ConnectionError):
            await self.response.prepare(self._request)
            await self.response.write_eof()

    async def stream(self, *events):
        """Send each event as a `data:` line. It may be called again; `done` is up to the caller."""
        await self.write(b"".join(f"data: {json.dumps(event)}\n\n".encode() for event in events))

    async def ask(self, text, id=None):
        """Ask for approval. True or False as decided, or None if the client disconnects first."""
        id = id or f"ask-{len(self._asked) + 1}"
        self._asked[id] = decision = asyncio.get_running_loop().create_future()
        await self.stream({"type": "approval", "id": id, "text": text})
        return None if self.disconnected else await decision

    async def write(self, data, status=200, content_type="text/event-stream"):
        """Send raw bytes of a streamed response."""
        with suppress(ConnectionError):
            if self.response is None:
                self.response = web.StreamResponse(
                    status=status, headers={"Content-Type": content_type}
                )
                await self.response.prepare(self._request)
            await self.response.write(data)
        self._changed()

    async def cut(self):
        """Drop the connection, before the response or in the middle of it."""
        if self._request.transport is not None:
            self._request.transport.close()

    async def hang(self):
        """Wait. True if the test released the call, False if the client disconnected."""
        if not self.disconnected:
            await self._woken.wait()
        self._woken.clear()
        return not self.disconnected

    def release(self):
        """End this call's `hang`, or its next one."""
        self._woken.set()

    def _decide(self, id, approved):
        """True if the call was waiting for this decision."""
        waiting = id in self._asked and not self._asked[id].done()
        if waiting:
            self._asked[id].set_result(approved)
        return waiting

    def _disconnect(self):
        self.disconnected = True
        self.release()
        for id in self._asked:
            self._decide(id, None)


class Observable:
    """A server whose changes a test can wait for."""

    def __init__(self):
        self._changes = Changes()

    async def until(self, predicate, timeout=PATIENCE):
        """Wait until `predicate()` is true, and return its value."""
        try:
            return await self._changes.until(predicate, timeout)
        except TimeoutError:
            raise AssertionError(
                f"still waiting after {timeout} s, with {self._describe()}"
            ) from None

    def _changed(self):
        self._changes.announce()


class ScriptedServer(Observable):
    """Runs `behaviour(call)` for each POST to `path`. As on a real server, a behaviour goes on
    when its client disconnects. An exception in one is raised on leaving the `async with`.
    """

    path = "/"
    call_type = Call

    def __init__(self, behaviour):
        super().__init__()
        self.behaviour = behaviour
        self.calls = []
        self.running = []
        """The calls in progress."""
        self._tasks = set()
        self._errors = []
        self._runner = None

    @property
    def requests(self):
        """The JSON bodies, in order."""
        return [call.body for call in self.calls]

    async def __aenter__(self):
        # Bound but not listening: while stopped, the port refuses and nobody else can take it.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        await self.start()
        return self

    async def __aexit__(self, *exc_info):
        await self.stop()
        self._reservation.close()
        if self._errors:
            raise self._errors[0]

    async def start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_post(self.path, self._handle)
        app.router.add_post(self.path + "/", self._redirect)
        app.add_routes(self._other_routes())
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(
            self._runner, "127.0.0.1", self.port, reuse_port=True, backlog=1024
        ).start()

    async def stop(self):
        """Go down: refuse new connections, drop the open ones, and end the calls in progress."""
        runner, self._runner = self._runner, None
        if runner is None:
            return
        for site in runner.sites:
            await site.stop()
        for connection in runner.server.connections:
            if connection.transport is not None:
                connection.transport.abort()
        await runner.cleanup()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def release(self):
        """Release every call in progress."""
        for call in self.running:
            call.release()

    def _describe(self):
        return (
            f"{len(self.running)} calls running; "
            f"the latest of {len(self.calls)} requests: {self.requests[-5:]}"
        )

    def _other_routes(self):
        return []

    async def _redirect(self, request):
        """What Starlette and FastAPI do about a slash too many."""
        raise web.HTTPTemporaryRedirect(request.url.with_path(self.path, keep_query=True))

    async def _handle(self, request):
        call = self.call_type(request, await request.json(), self._changed)
        self.calls.append(call)
        self.running.append(call)
        task = asyncio.create_task(self._behave(self.behaviour, call))
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._ended(task, call))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            call._disconnect()
            self._changed()
            raise
        return web.Response(status=500) if call.response is None else call.response

    async def _behave(self, behaviour, call):
        self._changed()  # Waiters wake once the behaviour has taken its first step.
        await behaviour(call)

    def _ended(self, task, call):
        self._tasks.remove(task)
        self.running.remove(call)
        if not task.cancelled() and task.exception():
            self._errors.append(task.exception())
        self._changed()


async def reply(call):
    """The default behaviour."""
    await call.answer("re: " + (call.body["original_text"] or call.body["text"]))


class FakeHttpAgent(ScriptedServer):
    path = "/turn"

    def __init__(self, behaviour=reply):
        super().__init__(behaviour)
        self.decisions = []
        """The bodies of the decisions, which are not among `requests`."""
        self.ends = []
        """Likewise, each cancel and release as its type and its turn."""

    @property
    def url(self):
        return self.origin + self.path

    async def _handle(self, request):
        body = await request.json()
        if body.get("type") in ("cancel", "release"):
            self.ends.append((body["type"], body["turn_id"]))
            self._changed()
            return web.Response(status=204)
        if body.get("type") != "decision":
            return await super()._handle(request)
        self.decisions.append(body)
        self._changed()
        calls = [call for call in self.running if call.body["turn_id"] == body["turn_id"]]
        taken = any(call._decide(body["id"], body["approved"]) for call in calls)
        return web.Response(status=204 if taken else 404)
