"""`/bots/ADAPTER/…`: the platform's API root, for the one bot whose token the adapter has."""

import secrets
from asyncio import timeout
from contextlib import suppress
from pathlib import Path

from aiohttp import ClientPayloadError, ClientSession, web
from aiohttp.http import HttpProcessingError

from turnkeeper.bots import protocol
from turnkeeper.core.record.calls import Caller
from turnkeeper.core.record.ids import make_key
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.ports.bot import BotCall, BotReply, BotRequest, Front
from turnkeeper.ports.callers import CALLER
from turnkeeper.ports.settings import Limits
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import TRANSPORT_ERRORS, BadInput, has_bearer, read_body, well_formed
from turnkeeper.relay.bodies import Bodies
from turnkeeper.relay.calls import Calls, Passed, Sending
from turnkeeper.relay.open_turns import OpenTurns
from turnkeeper.relay.steps import CallSteps

_PASSED_ON = ("Accept", "Authorization", "Content-Type", "Range", "User-Agent")
_LARGEST_OWN_STEP = 1024**2
_SHORT_WAIT = 0.25
_WRITE_DEADLINE = 120


class Proxy:
    def __init__(
        self,
        context: Context,
        channel: Channel,
        front: Front,
        http: ClientSession,
        limits: Limits,
        state_dir: Path,
    ) -> None:
        self.front = front
        self.calls = Calls(context, channel, front, http, CallSteps(context, channel.policy))
        self.bodies = Bodies(state_dir, limits)
        self.open_turns = OpenTurns(context, channel.name, channel.policy.work_timeout)
        self.underway = 0
        self._context = context
        self._name = channel.name

    def refit(self, channel: Channel, front: Front, http: ClientSession, limits: Limits) -> None:
        """For a reload. It still knows which calls are under way."""
        self.front = front
        self.calls = Calls(self._context, channel, front, http, self.calls.steps)
        self.calls.steps.policy, self.bodies.limits = channel.policy, limits
        self.open_turns.longest_turn = channel.policy.work_timeout

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Refusals are in the platform's form, and none names the path, which may hold a token."""
        self.underway += 1
        try:
            return await self._serve(request, request.rel_url.raw_path.split("/", 3)[3])
        except BadInput as error:
            return self._refusal(error.status, error.reason, waits=error.status == 429)
        except StoreUnavailable:
            return self._refusal(503, "Turnkeeper's store is unavailable", waits=True)
        except (TimeoutError, ConnectionError, ClientPayloadError, HttpProcessingError):
            return self._refusal(400, "the body was cut short")
        except Exception as error:  # noqa: BLE001 - a faulty adapter costs one call
            self._context.log.error("request crashed", adapter=self._name, **error_fields(error))
            return self._refusal(500, "Turnkeeper met an internal error")
        finally:
            self.underway -= 1

    async def _serve(self, request: web.Request, path: str) -> web.StreamResponse:
        is_own = path.startswith(protocol.STEPS)
        front = self.front
        if not (
            has_bearer(request, front.token) if is_own else front.admits(path, request.headers)
        ):
            raise BadInput(
                "this is not the token of the bot that Turnkeeper stands in front of", 401
            )
        if standing := CALLER.get():
            standing.prove()
        if self._context.replica.stage not in (Stage.RUNNING, Stage.DRAINING):
            return self._refusal(503, "Turnkeeper is shutting down", waits=True)
        if is_own:
            return await self._keep(request, path.removeprefix(protocol.STEPS))
        async with self.bodies.read(request) as body:
            call = front.read_call(
                BotRequest(request.method, path, {**request.query, **body.params})
            )
            if isinstance(call, BotReply):
                return _response(call)
            headers = {
                name: request.headers[name] for name in _PASSED_ON if name in request.headers
            }
            sending = Sending(request.method, request.rel_url.raw_query_string, headers, body)
            async with self.calls.make(call, sending, await self._caller(request, call)) as passed:
                if passed.rest:
                    return await _stream(request, passed)
                return _response(passed.reply, passed.wait, has_acted=call.effect != "none")

    async def _keep(self, request: web.Request, name: str) -> web.Response:
        value, caller = await read_body(request, _LARGEST_OWN_STEP), self._named_caller(request)
        if not (caller and (plain := name.removeprefix(protocol.MADE)).isidentifier()):
            raise BadInput("a step needs a running handler, and a plain name")
        if plain != name:
            made = self.bodies.parse("application/json", value)
            summary, failure = (well_formed(str(made.get(it, ""))) for it in ("summary", "failure"))
            call = BotCall(
                name=plain, url="", effect="creates", identity=summary, shows=True, summary=summary
            )
            await self.calls.steps.note(call, caller, failure)
            return _response(BotReply(200, b"{}"), has_acted=True)
        return _response(BotReply(200, await self.calls.steps.keep(caller.message, name, value)))

    async def _caller(self, request: web.Request, call: BotCall) -> Caller | None:
        if (run := request.headers.get(protocol.RUN)) == protocol.LATE and call.shows:
            self.open_turns.was_late()
        if run is not None:
            return self._named_caller(request)
        with suppress(StoreUnavailable):  # It would not try again.
            if call.chat is not None:
                return await self.open_turns.caller(
                    call.chat, secrets.token_hex(8), shows=call.shows
                )
        return None

    def _named_caller(self, request: web.Request) -> Caller | None:
        headers = request.headers
        if headers.get(protocol.RUN, protocol.NO_RUN) in (protocol.NO_RUN, protocol.LATE):
            return None
        names = (protocol.MESSAGE, protocol.RUN, protocol.TICKET, protocol.ATTEMPT, protocol.TRY)
        message, run, ticket, *numbers = values = [headers.get(name, "") for name in names]
        if not (
            message.startswith(make_key(self._name, ""))  # Or one bot could read another's steps.
            and all(value.isascii() and 0 < len(value) < 1000 for value in values)
            and all(number.isdigit() and len(number) < 10 for number in numbers)
        ):
            raise BadInput("the Turnkeeper headers name no turn of this bot")
        return Caller(message, run, int(numbers[0]), ticket, waits=True, tries=int(numbers[1]))

    def _refusal(self, status: int, words: str, *, waits: bool = False) -> web.Response:
        return _response(self.front.error(status, words), _SHORT_WAIT if waits else None)


def _response(
    reply: BotReply, wait: float | None = None, *, has_acted: bool = False
) -> web.Response:
    headers = {**reply.headers, protocol.RUN: protocol.ACTED if has_acted else protocol.PASSED}
    if wait is not None:
        headers[protocol.WAIT] = f"{wait:g}"
    return web.Response(status=reply.status, body=reply.body, headers=headers)


async def _stream(request: web.Request, passed: Passed) -> web.StreamResponse:
    assert passed.rest
    response = web.StreamResponse(status=passed.reply.status, headers=passed.reply.headers)
    if "Content-Encoding" not in passed.rest.headers:
        response.content_length = passed.rest.content_length
    try:
        await response.prepare(request)
        chunk = passed.reply.body
        while chunk:
            async with timeout(_WRITE_DEADLINE):
                await response.write(chunk)
            chunk = await passed.rest.content.readany()
    except (*TRANSPORT_ERRORS, ConnectionError):
        if request.transport:
            request.transport.abort()  # Half a file must not pass for a whole one.
    return response
