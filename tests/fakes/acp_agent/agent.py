"""The fake agent as a test sees it: its script, its disk, and all that happened to it."""

import asyncio
import json
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from acp import RequestError, run_agent

from tests.fakes.acp_agent.process import Process
from tests.fakes.http_agent import Observable


async def reply(prompt):
    """The default behaviour."""
    prompt.keep()
    await prompt.say(f"re: {prompt.subject}")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class FakeAcpAgent(Observable):
    def __init__(self, folder, behaviour=reply):
        super().__init__()
        self.behaviour = behaviour
        self.can = {"load", "list", "close", "image", "embeddedContext"}
        self.version = 1
        self.keeps_attachments = True
        self.unknown_session = -32002
        """The error for opening a session that it lacks. With None, it loads as empty."""
        self.outlives_its_input = False
        self.auth_methods = []
        self.needs_login = set()
        """The calls that a process refuses until it has been sent `authenticate`."""
        self.replays_in_time = None
        """If set, how many updates precede the response to a load. The rest follow it."""
        self.usage = None
        """What it reports at the end of each prompt."""
        self.before = {}
        """By "initialize", "new", "load" and so on: an async function to await with the process."""
        self.calls = []
        self.prompts = []
        self.processes = []
        self.tools = []
        self._folder = Path(folder)
        self._links = {}
        self._errors = []

    async def __aenter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=2**27)
        port = self._server.sockets[0].getsockname()[1]
        body = Path(__file__).with_name("body.py")
        self.command = [sys.executable, "-I", "-S", str(body), str(port)]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for process in self.alive():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await asyncio.gather(*self._links)
        for writer in self._links.values():
            writer.close()
        if self._errors:
            raise self._errors[0]

    def script(self, *behaviours):
        """One for each of the next prompts, and then the default."""
        left = list(behaviours)
        self.behaviour = lambda prompt: (left.pop(0) if left else reply)(prompt)

    def fail(self, method, code, times=1, message="Something went wrong"):
        left = [code] * times

        async def refuse(process):
            if left:
                raise RequestError(left.pop(), message)

        self.before[method] = refuse

    def hold(self, method):
        """Keep the next call of a method waiting, until the event is set."""
        released = asyncio.Event()

        async def wait(process):
            del self.before[method]
            await released.wait()

        self.before[method] = wait
        return released

    async def held(self):
        """Wait until the latest prompt hangs, and return it."""
        await self.until(lambda: self.prompts and self.prompts[-1].is_held)
        return self.prompts[-1]

    def alive(self):
        return list(filter(is_alive, [*(each.body for each in self.processes), *self.tools]))

    def create(self, cwd):
        session_id = f"ses_{secrets.token_hex(6)}"
        self.append(session_id, {"cwd": cwd})
        return session_id

    def append(self, session_id, record):
        with (self._folder / session_id).open("a") as file:
            file.write(json.dumps(record) + "\n")

    def sessions(self, cwd=None):
        ids = sorted(path.name for path in self._folder.iterdir())
        return [id for id in ids if cwd in (None, self._records(id)[0].get("cwd"))]

    def history(self, session_id):
        return self._records(session_id)[1:]

    def kept(self, session_id):
        """The blocks of every prompt that is on disk."""
        history = self.history(session_id)
        return [it["content"] for it in history if it["sessionUpdate"] == "user_message_chunk"]

    def forget(self):
        for path in self._folder.iterdir():
            path.unlink()

    def announce(self):
        self._changed()

    async def called(self, method, process):
        self.calls.append(method)
        self._changed()
        if method in self.before:
            await self.before[method](process)
        if method in self.needs_login and not process.login:
            raise RequestError.auth_required()

    async def behave(self, prompt):
        try:
            return await self.behaviour(prompt)
        except (RequestError, ConnectionError):
            raise
        except Exception as error:  # The SDK would only send it to the client.
            self._errors.append(error)
            raise
        finally:
            self._changed()

    def _records(self, session_id):
        return [json.loads(line) for line in (self._folder / session_id).read_text().splitlines()]

    def _describe(self):
        return f"calls {self.calls[-20:]} and prompts {[it.texts for it in self.prompts[-3:]]}"

    async def _serve(self, reader, writer):
        self._links[asyncio.current_task()] = writer
        with suppress(ConnectionError, psutil.NoSuchProcess):
            if hello := await reader.readline():
                process = Process(self, json.loads(hello), writer)
                self.processes.append(process)
                await run_agent(process, writer, reader, use_unstable_protocol=True)
        if not self.outlives_its_input:
            writer.close()
        self._changed()
