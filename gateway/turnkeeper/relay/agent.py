"""A bot as an agent: its turn lasts as long as the request that brings it the update."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress

import msgspec
from aiohttp import ClientResponse
from aiohttp.http import HttpProcessingError
from pydantic import Field

from turnkeeper.bots import protocol
from turnkeeper.core.record.calls import Caller, Made
from turnkeeper.core.rules import calls
from turnkeeper.ports.agent import (
    Acted,
    AgentError,
    AgentEvent,
    AgentHost,
    AgentInterrupted,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Attachable,
    Silent,
    TurnRequest,
)
from turnkeeper.ports.bot import BotCall, BotReply, PlatformAway
from turnkeeper.ports.settings import Secret, Url
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import NOT_CONNECTED, TRANSPORT_ERRORS, BadInput, retry_after
from turnkeeper.relay.bodies import Body
from turnkeeper.relay.calls import Sending
from turnkeeper.relay.proxy import Proxy

_WRONG_SECRET = "the bot refused the secret; give it the adapter's token, and the agent's secret"
_SETTING_FAULTS = {401: _WRONG_SECRET, 403: _WRONG_SECRET} | dict.fromkeys(
    (301, 302, 307, 308, 404, 405), "the bot takes no updates at that path; check url"
)
_CHECK_DEADLINE = 10


class _Line(msgspec.Struct):
    type: str
    calls: int = 0
    name: str = ""
    content_type: str = ""
    body: str = ""


class BotSettings(AgentSettings):
    url: Url
    secret: Secret | None = None
    """What the bot checks. Left out, it is derived from the bot's token."""
    ordered: bool = True
    """Whether a chat's updates wait for each other."""
    history: int = Field(default=0, ge=0, le=0)


class BotAgent:
    Settings = BotSettings

    def __init__(self, settings: BotSettings, host: AgentHost) -> None:
        self.settings = settings
        self.proxies: dict[str, Proxy] = {}
        """Of all adapters, since an open turn keeps its bot when its adapter is given another."""
        self.probed_through: Proxy | None = None
        """That of an adapter which the config gives it, and so has its token."""
        self._host = host
        self._uses_serve = False
        """As its latest response showed."""

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        if not (request.update and (proxy := self.proxies.get(request.adapter))):
            raise AgentError("the message holds no update of the platform's, which a bot needs")
        caller = Caller(request.message_key, secrets.token_hex(8), request.attempt, "response")
        is_noted, failure = not self._uses_serve, None
        if is_noted:
            await proxy.open_turns.begin(request.chat, caller.message, caller.run, caller.attempt)
        try:
            async with aclosing(self._deliver(proxy, request, caller)) as events:
                async for event in events:
                    yield event
        except AgentError as error:
            failure = error
        except BaseException:
            if is_noted:
                proxy.open_turns.abandon(request.chat, caller.message, caller.run)
            raise
        made = await proxy.calls.steps.of_turn(caller.message)
        has_shown = calls.has_shown(made)
        if is_noted:
            was_mute = not (has_shown or failure or self._uses_serve)
            await proxy.open_turns.end(request.chat, caller.message, was_mute=was_mute)
        _raise_unless_over(made, caller, failure)
        if has_shown:
            proxy.open_turns.was_in_time()
        yield Acted(is_answer=True) if has_shown else Silent()

    async def cancel(self, request: TurnRequest) -> None:
        if proxy := self.proxies.get(request.adapter):
            async with self._post(proxy, request, "{}", "cancel"):
                pass

    async def release_turn(self, request: TurnRequest) -> None:
        """`serve` keeps only how a handler ended, and only for the latest ones."""

    async def check(self) -> str:
        """OPTIONS, with no update in it and without the platform's proof, starts no handler."""
        secret = self._secret(self.probed_through) if self.probed_through else ""
        headers = protocol.signed(secret, "", "", b"{}")
        try:
            async with (
                asyncio.timeout(_CHECK_DEADLINE),
                self._request("OPTIONS", headers, b"{}") as response,
            ):
                if response.status in (502, 503):
                    raise AgentUnavailable(f"the bot's server answered {response.status}")
                if response.content_type != protocol.LINES:
                    return "it answers, without serve, so its webhook must wait for each handler"
                if response.status == 401:
                    raise AgentUnavailable(_WRONG_SECRET)
                return "it runs on serve, and takes the secret"
        except TimeoutError:
            raise AgentUnavailable("the bot did not answer in time") from None

    async def _deliver(
        self, proxy: Proxy, request: TurnRequest, caller: Caller
    ) -> AsyncGenerator[AgentEvent, None]:
        assert request.update
        mode, update = "attach" if request.mode == "attach" else "", request.update.body
        async with self._post(proxy, request, update, mode) as response:
            status, is_serve = response.status, response.content_type == protocol.LINES
            if status == 404 and is_serve:
                raise AgentInterrupted("the bot no longer has the update")
            if status == 404:
                async with proxy.bodies.read(response) as body:
                    if await _take_response(proxy, update, body, caller, status):
                        return
            if status in (429, 502, 503, *_SETTING_FAULTS):
                reason = _SETTING_FAULTS.get(
                    status, f"the bot is not taking updates (HTTP {status})"
                )
                raise AgentUnavailable(
                    reason, retry_after=retry_after(response.headers), taken=status == 502
                )
            self._uses_serve = is_serve
            if status >= 300:
                raise AgentError(f"the bot answered HTTP {status}")
            if not is_serve:
                async with proxy.bodies.read(response) as body:
                    await _take_response(proxy, update, body, caller)
                return
            if request.update.expires_at:  # It may not be replayed, so it must be found again.
                yield Attachable()
            async with aclosing(self._follow(proxy, update, response, caller)) as events:
                async for event in events:
                    yield event

    async def _follow(
        self, proxy: Proxy, update: str, response: ClientResponse, caller: Caller
    ) -> AsyncGenerator[AgentEvent, None]:
        made, is_done = 0, False
        async for data in _lines(response, self._host.limits.body):
            match (line := msgspec.json.decode(data, type=_Line)).type:
                case "done":
                    is_done = True  # Its end is read too, so that the connection is kept.
                case "error":
                    name = line.name if line.name.isidentifier() else "an error"
                    raise AgentError(f"the bot's handler raised {name}", detail=line.body)
                case "response":
                    body = Body(line.content_type)
                    body.data = line.body.encode()
                    body.params = proxy.bodies.parse(line.content_type, body.data)
                    body.size = len(body.data)
                    await _take_response(proxy, update, body, caller)
                case "ping":
                    # Not before: a repeated update finds a quick handler as well, for no write.
                    yield Attachable()
                    yield Acted() if line.calls > made else Alive()
                    made = line.calls
        if not is_done:
            raise AgentInterrupted("the bot stopped before its handler had ended")

    def _secret(self, proxy: Proxy) -> str:
        secret = self.settings.secret
        return secret.get_secret_value() if secret else protocol.derived_secret(proxy.front.token)

    @asynccontextmanager
    async def _post(
        self, proxy: Proxy, request: TurnRequest, update: str, mode: str
    ) -> AsyncIterator[ClientResponse]:
        secret = self._secret(proxy)
        native, body = proxy.front.webhook(update, secret)
        headers = {
            **native,
            **protocol.signed(secret, request.turn_id, mode, body),
            protocol.MESSAGE: request.message_key,
            protocol.ATTEMPT: str(request.attempt),
        }
        if request.traceparent:
            headers["traceparent"] = request.traceparent
        async with self._request("POST", headers, body) as it:
            yield it

    @asynccontextmanager
    async def _request(
        self, method: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[ClientResponse]:
        http, url = self._host.http, self.settings.url
        try:
            async with http.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as it:
                yield it
        except NOT_CONNECTED as error:
            name = type(error).__name__
            raise AgentUnavailable(
                f"the bot cannot be reached ({name}); start it, or check url"
            ) from None
        except (*TRANSPORT_ERRORS, ConnectionError) as error:
            raise AgentInterrupted(
                f"the bot dropped the connection ({type(error).__name__})"
            ) from None
        except (BadInput, msgspec.DecodeError, HttpProcessingError) as error:
            raise AgentError("the bot's response cannot be read", detail=str(error)) from None


async def _lines(response: ClientResponse, longest: int) -> AsyncIterator[bytearray]:
    rest = bytearray()
    while chunk := await response.content.readany():
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            for line in lines:
                yield line
        if len(rest) > longest:
            raise BadInput("a line is larger than limits.body")


def _raise_unless_over(made: list[Made], caller: Caller, failure: AgentError | None) -> None:
    """By its calls, since a bot's response tells little of whether anything arrived."""
    in_this_run = (each for each in made if each.run == caller.run)
    if refused := calls.held_back(in_this_run, has_failed=bool(failure)):
        raise PlatformAway(refused.reason, retry_after=refused.retry_after, taken=True)
    if failure:
        raise failure
    if rejected := calls.was_only_refused(made):
        raise AgentError(f"nothing that the bot sent arrived: {rejected.reason}")


async def _take_response(
    proxy: Proxy, update: str, body: Body, caller: Caller, status: int = 200
) -> BotCall | None:
    headers = {"Content-Type": body.content_type} if body.content_type else {}
    reply = BotReply(status, body.data, headers)
    call = await proxy.front.take_response(update, reply, body.params)
    if call and call.url:
        async with proxy.calls.make(call, Sending("POST", "", dict(headers), body), caller):
            pass
    elif call:
        with suppress(StoreUnavailable):
            await proxy.calls.steps.note(call, caller)
    return call
