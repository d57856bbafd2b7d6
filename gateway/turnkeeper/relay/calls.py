"""Passing one call of a bot's to its platform, or answering it from its step."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import ClientResponse, ClientSession, ClientTimeout
from msgspec.structs import replace
from yarl import URL

from turnkeeper.core.policy import doubling_delay
from turnkeeper.core.record.calls import Caller, Made
from turnkeeper.core.rules import calls
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.trouble import RETRIED_WITHIN
from turnkeeper.ports.bot import BotCall, BotReply, Front
from turnkeeper.ports.chat import PlatformError, Rejected, TryLater, Unconfirmed
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import NOT_CONNECTED, TRANSPORT_ERRORS
from turnkeeper.relay.bodies import Body
from turnkeeper.relay.steps import CallSteps, Place

_LARGEST_HELD = 1024**2
_LONGEST_TRANSFER = 3600
_MAX_BACKOFF = 5
_NOT_PASSED_BACK = frozenset(
    {"connection", "content-encoding", "content-length", "date", "keep-alive", "server"}
    | {"set-cookie", "strict-transport-security", "transfer-encoding"}
)


@dataclass
class Sending:
    """A request as it is to go out."""

    method: str
    query: str
    headers: dict[str, str]
    body: Body


@dataclass
class Passed:
    reply: BotReply
    failure: PlatformError | None = None
    wait: float | None = None
    """When the caller should try again, if it should."""
    rest: ClientResponse | None = None
    """Where a body that is too large to hold goes on."""


class Calls:
    def __init__(
        self,
        context: Context,
        channel: Channel,
        front: Front,
        http: ClientSession,
        steps: CallSteps,
    ) -> None:
        self.steps = steps
        self._context = context
        self._channel = channel
        self._front = front
        self._http = http
        silence = channel.policy.traits.send_deadline
        self._deadline = ClientTimeout(_LONGEST_TRANSFER, http.timeout.connect, silence)

    @asynccontextmanager
    async def make(
        self, call: BotCall, sending: Sending, caller: Caller | None
    ) -> AsyncIterator[Passed]:
        """Raises `StoreUnavailable` only for a caller that waits. Any other is better off sent."""
        place = None
        try:
            place = caller and await self.steps.take(call, caller)
        except StoreUnavailable:
            if caller and caller.waits:
                raise
        if place and place.made.state == "done":
            yield Passed(BotReply(200, (place.made.response or "").encode()))
            return
        async with AsyncExitStack() as stack:
            if place and caller:
                with self.steps.sending(place):
                    passed = await self._send(call, sending, stack)
                    await self.steps.end(place, self._conclude(place, passed, caller))
            else:
                passed = await self._send(call, sending, stack)
            if call.shows and not passed.failure:
                self._channel.sending.worked(call.chat or "")
            yield passed

    async def _send(self, call: BotCall, sending: Sending, stack: AsyncExitStack) -> Passed:
        url = URL(f"{call.url}?{sending.query}" if sending.query else call.url, encoded=True)
        body, headers = sending.body, sending.headers
        if body.size:
            headers["Content-Length"] = str(body.size)
        try:
            request = self._http.request(
                sending.method,
                url,
                data=body.content() or None,
                headers=headers,
                timeout=self._deadline,
                allow_redirects=False,
            )
            response = await stack.enter_async_context(request)
            held = bytearray()
            while len(held) <= _LARGEST_HELD and (chunk := await response.content.readany()):
                held += chunk
        except TRANSPORT_ERRORS as error:
            name = type(error).__name__
            failure: PlatformError = Unconfirmed(f"the platform did not answer ({name})")
            if isinstance(error, NOT_CONNECTED):
                failure = TryLater(f"the platform cannot be reached ({name})")
            return Passed(self._front.error(502, failure.reason), failure)
        back = {k: v for k, v in response.headers.items() if k.lower() not in _NOT_PASSED_BACK}
        reply = BotReply(response.status, bytes(held), back)
        if len(held) > _LARGEST_HELD:
            return Passed(reply, rest=response)
        try:
            self._front.judge(call, reply)
        except PlatformError as error:
            return Passed(reply, error)
        return Passed(reply)

    def _conclude(self, place: Place, passed: Passed, caller: Caller) -> Made:
        """The step as it is to be stored. `passed` becomes what the bot is to get."""
        made, call, redact = place.made, place.call, self._context.redact
        is_doubtful = isinstance(passed.failure, Rejected) and made.may_have_acted
        if is_doubtful and (success := self._front.as_repeat(call, passed.reply)):
            passed.reply = BotReply(200, made.response.encode()) if made.response else success
            passed.failure = None
        if not (failure := passed.failure):
            is_kept = call.effect != "none" and not passed.rest
            response = redact(passed.reply.body.decode(errors="replace")) if is_kept else None
            return replace(made, state="done", response=response)
        made = replace(made, reason=redact(failure.reason))
        if isinstance(failure, Rejected):
            return replace(made, state="rejected")
        wait = failure.retry_after if isinstance(failure, TryLater) else None
        wait = wait or doubling_delay(caller.tries - 1, _MAX_BACKOFF, 1)
        if isinstance(failure, Unconfirmed):
            made = replace(made, may_have_acted=True)
            if made.creates and not failure.responded:
                made = replace(made, unanswered=made.unanswered + 1)
                if (wait := calls.pause_after_silence(made.unanswered)) is None:
                    return replace(made, state="rejected")
        passed.wait = wait
        self._channel.sending.is_out(call.chat or "", made.reason, RETRIED_WITHIN + wait)
        return replace(made, state="later", retry_after=wait)
