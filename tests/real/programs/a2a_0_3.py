"""The server of a2a-sdk 0.3, in a virtual environment of its own. Run as a script, this is it."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

PACKAGES = ("a2a-sdk[http-server]==0.3.26", "uvicorn==0.58.0")

_HOME = Path(__file__).parents[3] / ".cache" / "a2a-sdk-0.3.26"
_PYTHON = _HOME / "bin" / "python"


def install():
    from tests.real.programs.venvs import install_once  # This file also runs in that environment.

    install_once(_HOME, *PACKAGES)


def start(listener, *, streaming):
    """Serve on this socket. GET /seen tells what has happened, and POST /release ends a wait."""
    command = [_PYTHON, "-I", __file__, str(listener.fileno()), str(int(streaming))]
    env = {"PATH": os.environ["PATH"], "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"}
    return subprocess.Popen(command, env=env, pass_fds=[listener.fileno()])


def _serve(descriptor, streaming):
    import socket

    import uvicorn
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.apps import A2AStarletteApplication
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
    from a2a.types import AgentCapabilities, AgentCard, Part, TextPart
    from a2a.utils import new_agent_text_message, new_task
    from starlette.responses import JSONResponse

    listener, released, tasks = (
        socket.socket(fileno=descriptor),
        asyncio.Event(),
        InMemoryTaskStore(),
    )
    seen = {"jobs": [], "polls": 0}

    class Executor(AgentExecutor):
        async def execute(self, context, queue):
            text = context.get_user_input()
            seen["jobs"].append({"text": text, "task": context.task_id, "in": context.context_id})
            if not context.current_task:
                await queue.enqueue_event(new_task(context.message))
            task = TaskUpdater(queue, context.task_id, context.context_id)
            await task.start_work()
            if text in ("ask", "log in"):
                pause = task.requires_input if text == "ask" else task.requires_auth
                return await pause(new_agent_text_message(f"Please, {text}."), final=True)
            await task.add_artifact([Part(TextPart(text="re: "))], "answer")
            if text == "slowly":
                await released.wait()
            for part in context.message.parts:
                await task.add_artifact([part], "answer", append=True)
            return await task.complete()

        async def cancel(self, context, queue):
            await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    class Handler(DefaultRequestHandler):
        async def on_get_task(self, params, context=None):
            seen["polls"] += 1
            return await super().on_get_task(params, context)

    async def tell(request):
        states = [task.status.state.value for task in tasks.tasks.values()]
        return JSONResponse(seen | {"states": states})

    async def release(request):
        released.set()
        return JSONResponse({})

    card = AgentCard(
        name="Old",
        description="Repeats what it is told.",
        version="1",
        url=f"http://127.0.0.1:{listener.getsockname()[1]}/",
        capabilities=AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[],
    )
    app = A2AStarletteApplication(card, Handler(Executor(), tasks)).build()
    app.add_route("/seen", tell)
    app.add_route("/release", release, methods=["POST"])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "1")
