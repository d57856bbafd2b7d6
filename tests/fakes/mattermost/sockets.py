"""The WebSocket: numbered events, and the answers to actions, in one queue for each connection."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.fakes.mattermost.world import new_id


@dataclass(eq=False)
class Link:
    transport: asyncio.Transport
    queue: asyncio.Queue = field(default_factory=asyncio.Queue)
    token: str = ""
    seq: int = 0
    silent: bool = False

    def event(self, kind, data, channel_id=""):
        broadcast = {"omit_users": None, "user_id": "", "channel_id": channel_id, "team_id": ""}
        self.put({"event": kind, "data": data, "broadcast": broadcast, "seq": self.seq})
        self.seq += 1

    def put(self, frame):
        if not self.silent:
            self.queue.put_nowait(frame)


class Sockets:
    def __init__(self, server):
        self.links = set()
        self.pings = 0
        self.losing = False
        """Events get their numbers, and are not sent."""
        self._server = server

    def publish(self, kind, data, channel_id):
        for link in filter(self._is_authenticated, self.links):
            if self.losing:
                link.seq += 1
            else:
                link.event(kind, data, channel_id)
        self._server.changes.announce()

    def cut(self):
        for link in self.links:
            link.transport.abort()

    async def serve(self, request):
        """A wrong token is no error here: the socket opens, and nothing comes."""
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.links.add(link := Link(request.transport))
        self._log_in(link, request.headers.get("Authorization", "").removeprefix("Bearer "))
        writer = asyncio.create_task(self._write(link, socket))
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    self._act(link, frame.json())
        finally:
            writer.cancel()
            self.links.discard(link)
            self._server.changes.announce()
            await asyncio.gather(writer, return_exceptions=True)
        return socket

    async def _write(self, link, socket):
        while True:
            await socket.send_json(await link.queue.get())

    def _log_in(self, link, token):
        if self._server.knows(token):
            link.token = token
            link.event("hello", {"connection_id": new_id(), "server_version": "10.11.0"})

    def _is_authenticated(self, link):
        """A session that has ended leaves its socket open, and does not come back."""
        if not self._server.knows(link.token):
            link.token = ""
        return bool(link.token)

    def _act(self, link, request):
        reply = {"status": "OK", "seq_reply": request["seq"]}
        if request["action"] == "authentication_challenge":
            self._log_in(link, request["data"]["token"])
            link.put(reply) if link.token else link.transport.abort()
        elif not self._is_authenticated(link):
            error = {"id": "api.web_socket_router.not_authenticated.app_error", "status_code": 401}
            if link.seq:
                link.put({**reply, "status": "FAIL", "error": error})
        elif request["action"] == "ping":
            link.put({**reply, "data": {"text": "pong", "server_time": self._server.world.now()}})
            self.pings += 1
        self._server.changes.announce()
