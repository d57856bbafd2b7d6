"""A platform of no one's, its adapter, and a bot for it. The relay must need no more than these."""

import asyncio
import json
from collections import deque

import aiohttp
from aiohttp import web

from tests.fakes.http_agent import Observable
from turnkeeper import (
    AdapterSettings,
    BotCall,
    BotReply,
    Inbound,
    Rejected,
    Secret,
    Traits,
    TryLater,
    Unconfirmed,
)
from turnkeeper.bots.runs import Call

TOKEN = "toy-token-for-tests"
_EFFECTS = {"post": "creates", "edit": "sets"}


class Platform(Observable):
    """Each step of `script` is played on one call: a status, "drop", or an event to wait for."""

    def __init__(self):
        super().__init__()
        self.messages = []
        self.notices = []
        self.calls = []
        self.script = deque()
        self.host = None

    def _describe(self):
        return f"{self.messages} and {self.notices}"

    async def __aenter__(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{method}", self._serve)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def say(self, id, text="hello", **fields):
        fields = {"chat": "c1", "user": "ann", "update": json.dumps({"text": text})} | fields
        [receipt] = await self.host.accept([Inbound(id=id, text=text, **fields)])
        return receipt

    async def _serve(self, request):
        method, body = request.match_info["method"], await request.read()
        self.calls.append((method, request, body))
        self._changed()
        step = self.script.popleft() if self.script else None
        if isinstance(step, asyncio.Event):
            await step.wait()
        elif isinstance(step, int):
            return web.json_response({"error": "scripted"}, status=step)
        response = self._act(method, request, body)
        self._changed()
        if step == "drop":
            request.transport.abort()
        return response

    def _act(self, method, request, body):
        if method == "download":
            return web.Response(body=b"x" * int(request.query["size"]))
        params = json.loads(body) if request.content_type == "application/json" else {}
        if method == "post":
            self.messages.append(params.get("text", "a file"))
            return web.json_response({"id": len(self.messages) - 1})
        if method == "edit" and self.messages[params["id"]] == params["text"]:
            return web.json_response({"error": "unchanged"}, status=400)
        if method == "edit":
            self.messages[params["id"]] = params["text"]
        return web.json_response({"did": method})

    def adapter(self):
        platform = self

        class Adapter:
            class Settings(AdapterSettings):
                token: Secret

            traits = Traits(max_text=400)

            def __init__(self, settings, host):
                platform.host = host
                self._token = settings.token.get_secret_value()

            async def send(self, part):
                platform.notices.append(part)
                platform._changed()

            def front(self):
                return Front(platform.url, self._token)

        return Adapter


class Front:
    def __init__(self, url, token):
        self.token = token
        self._url = url

    def admits(self, path, headers):
        return path.startswith(f"{self.token}/")

    def read_call(self, request):
        return self._call(request.path.partition("/")[2], request.params)

    def _call(self, method, params):
        return BotCall(
            name=method,
            url=f"{self._url}/{method}",
            effect=_EFFECTS.get(method, "none"),
            identity=sorted(params.items()),
            chat=params.get("chat"),
            shows=method in _EFFECTS,
            summary=params.get("text", ""),
        )

    def judge(self, call, reply):
        if reply.status == 429:
            raise TryLater("slow down", retry_after=0.01)
        if reply.status >= 500:
            raise Unconfirmed(f"it answered {reply.status}", responded=True)
        if reply.status >= 400:
            raise Rejected(f"it answered {reply.status}")

    def as_repeat(self, call, reply):
        return BotReply(200, b"{}") if b"unchanged" in reply.body else None

    def error(self, status, words):
        return BotReply(status, json.dumps({"error": words}).encode())

    def webhook(self, update, secret):
        return {"Content-Type": "application/json", "X-Toy-Secret": secret}, update.encode()

    async def take_response(self, update, response, params):
        return self._call("post", params) if "text" in params and response.status == 200 else None


class Client:
    """A library's. With `on_serve` it does what `serve` makes one do."""

    def __init__(self, http, *, on_serve):
        self.root = None
        self.longest_pause = 0.05
        self._http = http
        self._on_serve = on_serve

    async def __call__(self, method, **params):
        call, url = Call(), f"{self.root}/{TOKEN}/{method}"
        while True:
            pause, headers = None, call.headers() if self._on_serve else {}
            try:
                async with self._http.post(
                    url, json={"chat": "c1", **params}, headers=headers
                ) as it:
                    if (
                        not self._on_serve
                        or (pause := call.pause_after(it.status, it.headers)) is None
                    ):
                        it.raise_for_status()
                        return await it.json()
            except aiohttp.ClientConnectionError:
                if not self._on_serve or (pause := call.pause_after_error(was_sent=True)) is None:
                    raise
            await asyncio.sleep(min(pause, self.longest_pause))
