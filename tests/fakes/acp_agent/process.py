"""One run of the fake agent: the SDK's `Agent`, with what a process holds in memory."""

import asyncio
import json
import secrets
from contextlib import suppress

import psutil
from acp import RequestError, schema

from tests.fakes.acp_agent.session import Prompt, Session


class Process:
    def __init__(self, agent, hello, writer):
        self.agent = agent
        self.cwd, self.env = hello["cwd"], hello["env"]
        self.body = psutil.Process(hello["pid"])
        self.survivors = agent.alive()
        """What was left of earlier processes, and of their tools, when this one started."""
        self.loaded = set()
        self.login = None
        self._writer = writer
        self._running = {}

    def write(self, data):
        """Straight to standard output, past the SDK."""
        self._writer.write(data)

    def order(self, order, argument=None):
        self.write(b"!" + json.dumps([order, argument]).encode() + b"\n")

    async def spawn_tool(self):
        """A real process that outlives this one."""
        name = f"600.{secrets.randbelow(10**9)}"
        self.order("tool", name)
        while True:
            for child in self.body.children():
                if child.cmdline() == ["sleep", name]:
                    self.agent.tools.append(child)
                    return child
            await asyncio.sleep(0.01)

    async def round_trip(self):
        with suppress(RequestError):
            await self.client.ext_method("ping", {})

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        await self.agent.called("initialize", self)
        can = self.agent.can
        session = {name: {} for name in ("resume", "list", "close") if name in can}
        prompt = {name: name in can for name in ("image", "audio", "embeddedContext")}
        return schema.InitializeResponse(
            protocol_version=self.agent.version,
            agent_info={"name": "scripted", "version": "1.0"},
            auth_methods=[schema.AuthMethodAgent(id=id, name=id) for id in self.agent.auth_methods],
            agent_capabilities={
                "loadSession": "load" in can,
                "sessionCapabilities": session,
                "promptCapabilities": prompt,
            },
        )

    async def authenticate(self, method_id, **_):
        await self.agent.called("authenticate", self)
        self.login = method_id
        return schema.AuthenticateResponse()

    async def new_session(self, cwd, **_):
        await self.agent.called("new", self)
        session_id = self.agent.create(cwd)
        self.loaded.add(session_id)
        return schema.NewSessionResponse(session_id=session_id)

    async def load_session(self, cwd, session_id, **_):
        await self.agent.called("load", self)
        session = Session(self, session_id)
        history = self._history(session_id, cwd)
        early = history[: self.agent.replays_in_time]
        for update in early:
            await session.send(update)
        self._metadata = asyncio.create_task(self._send_metadata(session, history[len(early) :]))
        return schema.LoadSessionResponse()

    async def resume_session(self, session_id, cwd, **_):
        await self.agent.called("resume", self)
        self._history(session_id, cwd)
        return schema.ResumeSessionResponse()

    async def list_sessions(self, cwd=None, cursor=None, **_):
        await self.agent.called("list", self)
        ids, at = self.agent.sessions(cwd), int(cursor or 0)
        return schema.ListSessionsResponse(
            sessions=[{"sessionId": id, "cwd": cwd} for id in ids[at : at + 1]],
            next_cursor=str(at + 1) if at + 1 < len(ids) else None,
        )

    async def close_session(self, session_id, **_):
        self.loaded.discard(session_id)
        await self.agent.called("close", self)
        return schema.CloseSessionResponse()

    async def prompt(self, session_id, prompt, **meta):
        if session_id not in self.loaded:
            raise RequestError.internal_error({"details": "Session not found"})
        blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in prompt]
        self._running[session_id] = call = Prompt(self, session_id, blocks, meta)
        self.agent.prompts.append(call)
        await self.agent.called("prompt", self)
        stop_reason = await self.agent.behave(call) or "end_turn"
        return schema.PromptResponse(stop_reason=stop_reason, usage=self.agent.usage)

    async def cancel(self, session_id, **_):
        if session_id in self._running:
            self._running[session_id].cancelled.set()
        await self.agent.called("cancel", self)

    def _history(self, session_id, cwd):
        is_known = session_id in self.agent.sessions(cwd)
        if not is_known and self.agent.unknown_session:
            raise RequestError(self.agent.unknown_session, "Something went wrong")
        self.loaded.add(session_id)
        return self.agent.history(session_id) if is_known else []

    async def _send_metadata(self, session, late_history):
        """Just after the response to a load, as real agents do."""
        await asyncio.sleep(0)
        with suppress(ConnectionError):
            await session.update("available_commands_update", availableCommands=[])
            await session.update("session_info_update", title="An old conversation")
            for update in late_history:
                await self.agent.called("replay", self)
                await session.send(update)
                await asyncio.sleep(0.01)
