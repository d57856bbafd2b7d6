"""a2a-sdk's own server on uvicorn, with an executor that does what a test tells it to.

async def works_until_released(job):
    await job.begin()
    await job.hang()
    await job.answer("at last")

async with A2AServer(works_until_released) as server:
    ...
    await server.until(lambda: server.hanging)
    server.release()
"""

import asyncio
import json
import os
import socket
from contextlib import nullcontext, suppress

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"  # Read when the SDK is imported.

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.fakes.http_agent import Observable

RPC_PATH = "/rpc"


class Job(TaskUpdater):
    """One message given to the executor."""

    def __init__(self, server, context, queue):
        super().__init__(queue, context.task_id, context.context_id)
        self.message = context.message
        self.texts = [part.text for part in self.message.parts if part.HasField("text")]
        self.continues = context.current_task is not None
        self.released = asyncio.Event()
        self._server = server

    async def begin(self, working=True):
        if not self.continues:
            await self.event_queue.enqueue_event(new_task_from_user_message(self.message))
        if working:
            await self.start_work()

    async def write(self, text, artifact="answer", append=False):
        await self.add_artifact([Part(text=text)], artifact, append=append)

    async def answer(self, text):
        await self.write(text)
        await self.complete()

    async def say(self, text):
        """A bare message, with no task."""
        await self.event_queue.enqueue_event(new_text_message(text, context_id=self.context_id))

    def words(self, text):
        return self.new_agent_message([Part(text=text)])

    async def hang(self):
        self._server.hanging.append(self)
        self._server._changed()
        try:
            await self.released.wait()
        finally:
            self.released.clear()
            self._server.hanging.remove(self)
            self._server._changed()


async def reply(job):
    """The default behaviour."""
    await job.begin()
    await job.answer("re: " + job.texts[-1])


async def slow(job):
    await job.begin()
    await job.write("one ")
    await job.hang()
    await job.write("two", append=True)
    await job.complete()


class _Store(InMemoryTaskStore):
    def __init__(self, server):
        super().__init__()
        self._server = server

    async def save(self, task, context):
        await super().save(task, context)
        self._server.states[task.id] = task.status.state
        self._server._changed()


class A2AServer(Observable, AgentExecutor):
    def __init__(self, behaviour=reply, *, streaming=True, api_key=None, version="1.0"):
        super().__init__()
        self.behaviour = behaviour
        self.api_key = api_key
        self.version = version
        """With "0.3" it speaks only that, through the SDK's own translation."""
        self.jobs = []
        self.hanging = []
        self.states = {}
        """The stored state of each task."""
        self.requests = []
        """The JSON-RPC requests, in order."""
        self.refuse = lambda request: None
        """Returns a JSON-RPC error code, for a server that is stricter than the SDK's."""
        self.mute = False
        """While set, requests are carried out, and nothing of their responses is sent."""
        # Bound but not listening: while stopped, the port refuses and nobody else can take it.
        self._reservation = self._bind(0)
        self.port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.card = self._card(streaming)
        self._forget()

    @property
    def methods(self):
        return [request["method"] for request in self.requests]

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exc_info):
        await self.stop()
        await self._handler.aclose()
        self._reservation.close()

    async def start(self):
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            timeout_keep_alive=600,
        )
        self._uvicorn = uvicorn.Server(config)
        self._uvicorn.capture_signals = nullcontext
        self._listener = self._bind(self.port)
        self._listener.listen()
        self._serving = asyncio.create_task(self._uvicorn.serve([self._listener]))

    async def stop(self):
        """Leave the network. Tasks go on."""
        for listener in getattr(self._uvicorn, "servers", ()):
            listener.close()
        self.drop_connections()
        self._serving.cancel()  # Its own shutdown sleeps for up to 0.2 s.
        with suppress(asyncio.CancelledError):
            await self._serving
        self._listener.close()

    async def forget(self):
        """What a restart does to a server that keeps its tasks in memory."""
        handler = self._handler
        self._forget()
        await handler.aclose()

    def drop_connections(self):
        for connection in list(self._uvicorn.server_state.connections):
            connection.transport.close()

    def release(self):
        for job in self.hanging:
            job.released.set()

    async def execute(self, context, event_queue):
        self.jobs.append(job := Job(self, context, event_queue))
        await self.behaviour(job)

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    def _describe(self):
        return f"{len(self.jobs)} jobs, and these requests: {self.methods[-10:]}"

    def _bind(self, port):
        bound = socket.socket(proto=socket.IPPROTO_TCP)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def _card(self, streaming):
        rpc = AgentInterface(
            url=self.url + RPC_PATH, protocol_binding="JSONRPC", protocol_version=self.version
        )
        return AgentCard(
            name="Scripted",
            description="Does what a test tells it to.",
            version="1",
            supported_interfaces=[rpc],
            capabilities=AgentCapabilities(streaming=streaming),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="any", name="Any", description="Anything.", tags=["test"])],
        )

    def _forget(self):
        self._handler = DefaultRequestHandler(self, _Store(self), self.card)
        routes = create_jsonrpc_routes(self._handler, RPC_PATH, enable_v0_3_compat=True)
        self._app = Starlette(routes=routes + create_agent_card_routes(self.card))

    async def _serve(self, scope, receive, send):
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        if self.api_key and request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return await JSONResponse({}, 401)(scope, receive, send)
        body = await request.body()
        self.requests.append(rpc := json.loads(body))
        self._changed()
        is_known = ("/" in rpc["method"]) == (self.version == "0.3")
        if code := self.refuse(rpc) if is_known else -32601:
            error = {"jsonrpc": "2.0", "id": rpc["id"], "error": {"code": code, "message": "No."}}
            return await JSONResponse(error)(scope, receive, send)
        unread, is_muted = [{"type": "http.request", "body": body}], self.mute

        async def receive_again():
            return unread.pop() if unread else await receive()

        async def send_unless_muted(event):
            if not is_muted:
                await send(event)

        await self._app(scope, receive_again, send_unless_muted)
        if is_muted:
            await receive()  # Until the client has gone.
        return None
