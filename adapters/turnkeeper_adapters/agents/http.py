"""An agent behind one URL, which answers a POST with JSON or with a stream of events."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec
from aiohttp import ClientResponse
from pydantic import Field

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentInterrupted,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Attachable,
    Silent,
    Step,
    TurnRequest,
    Url,
    Usage,
    parse_json,
    read_body,
)
from turnkeeper_adapters.agents.endpoint import ApiKey, Endpoint, Headers
from turnkeeper_adapters.agents.failures import (
    Misfit,
    after_start,
    cut_short,
    deadline,
    raise_for_status,
)
from turnkeeper_adapters.agents.fitting import lighter, without_context_files
from turnkeeper_adapters.agents.sse import EVENT_STREAM, EventFramer
from turnkeeper_adapters.agents.wire import Done, read_answer, read_event

# The hook is for `Prompt`, a subclass of str.
_to_json = msgspec.json.Encoder(enc_hook=str).encode


_FIRST_FIELDS = (
    *("turn_id", "session_id", "attempt", "mode", "text", "note", "original_text", "user"),
    *("attachments", "history", "quoted", "adapter", "chat", "thread"),
)
_FIELDS = (
    *_FIRST_FIELDS,
    *("sender", "platform", "chat_kind", "message_id", "sent_at", "metadata", "context", "pressed"),
)
# How validators name a field that they do not know, or say that there is one.
_OF_A_FIELD = re.compile(r"\bsender\b|chat_kind|additional ?propert", re.IGNORECASE)
_BREAKS = "http.breaks"
_MOST_BREAKS = 2


def _encode(request: TurnRequest, names: tuple[str, ...]) -> bytes:
    fields = {name: getattr(request, name) for name in names}
    # Only an agent that has sent steps gets the field: another may refuse what it does not know.
    if steps := {key: it.result for key, it in request.steps.items() if it.kind == "work"}:
        fields["steps"] = steps
    return _to_json(fields)


def _plainer(
    request: TurnRequest, names: tuple[str, ...], status: int, error: AgentError
) -> tuple[TurnRequest, tuple[str, ...]] | None:
    """What to post to an agent that refuses fields which it does not know, or the body's size."""
    if status not in (400, 422) or error.declined or names == _FIRST_FIELDS:
        return None
    if _OF_A_FIELD.search(error.detail):
        return request, _FIRST_FIELDS
    light = without_context_files(request)  # Django's 413 is a 400.
    return (light, names) if light else None


class HttpAgent:
    class Settings(AgentSettings):
        url: Url
        approval_url: Url | None = None
        """Where all but turns is posted, with the same credentials. Left out: `url`."""
        api_key: ApiKey = None
        """Sent as a bearer token."""
        headers: Headers = Field(default_factory=dict)

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        self._endpoint = Endpoint(host, settings.url, settings.api_key, settings.headers)
        self._approvals = self._endpoint
        if url := settings.approval_url:
            self._approvals = Endpoint(host, url, settings.api_key, settings.headers)
        self._limits = host.limits
        self._warn = host.warn
        self._latest_status = 0

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        """Some servers meet a large body with a 500, or hang up. So the last try is a light one."""
        breaks = request.steps[_BREAKS].result if _BREAKS in request.steps else 0
        light, has_heard = without_context_files(request), False
        try:
            sent = light if light and breaks >= _MOST_BREAKS else request
            async with aclosing(self._post(sent)) as events:
                async for event in events:
                    has_heard = True
                    yield event
        except AgentError as error:
            if light and error.retry and not has_heard:
                yield Step(_BREAKS, breaks + 1, kind="state")
            raise

    async def _post(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        max_bytes, max_depth = self._limits.body, self._limits.json_depth
        names: tuple[str, ...] = _FIELDS
        while True:
            async with self._endpoint.post(_encode(request, names)) as response:
                if response.status == 404 and request.mode == "attach":
                    raise AgentInterrupted("the agent no longer has the turn")
                self._latest_status = response.status
                try:
                    await raise_for_status(response)
                except Misfit as refusal:
                    request = lighter(request, refusal)
                    continue
                except AgentError as error:
                    if not (plainer := _plainer(request, names, response.status, error)):
                        raise
                    request, names = plainer
                    continue
                if response.status == 204:
                    yield Silent()
                elif response.content_type != EVENT_STREAM:
                    whole = parse_json(await read_body(response, max_bytes), max_depth)
                    for part in read_answer(whole, self._warn):
                        yield part
                else:
                    async with aclosing(self._stream(response, request)) as events:
                        async for event in events:
                            yield event
                return

    async def _stream(
        self, response: ClientResponse, request: TurnRequest
    ) -> AsyncGenerator[AgentEvent, None]:
        framer, max_depth = EventFramer(self._limits.body), self._limits.json_depth
        has_output, is_attachable = False, request.attachable
        try:
            while chunk := await response.content.readany():
                for data in framer.feed(chunk):
                    event = read_event(parse_json(data, max_depth), self._warn) if data else Alive()
                    if isinstance(event, Done):
                        for last in event.last_events:
                            yield last
                        return
                    has_output = has_output or not isinstance(event, Alive | Attachable | Usage)
                    is_attachable = is_attachable or isinstance(event, Attachable)
                    yield event
        except (AgentError, AgentUnavailable) as error:
            if is_attachable and getattr(error, "retry", True):
                yield Attachable(still=False)  # Attaching would only bring the same error.
            if has_output and isinstance(error, AgentUnavailable):
                raise after_start(error) from None
            raise
        raise cut_short()

    async def decide(self, request: TurnRequest, ask_id: str, *, approved: bool) -> None:
        decision = {
            "type": "decision",
            "turn_id": request.turn_id,
            "session_id": request.session_id,
            "id": ask_id,
            "approved": approved,
        }
        try:
            async with deadline("a decision"), self._approvals.post(_to_json(decision)) as response:
                await raise_for_status(response, "to a decision")
        except AgentUnavailable as error:
            raise after_start(error) from None

    async def cancel(self, request: TurnRequest) -> None:
        await self._tell("cancel", request)

    async def release_turn(self, request: TurnRequest) -> None:
        await self._tell("release", request)

    async def _tell(self, kind: str, request: TurnRequest) -> None:
        end = {"type": kind, "turn_id": request.turn_id, "session_id": request.session_id}
        async with deadline(f"a {kind}"), self._approvals.post(_to_json(end)) as response:
            if response.status != 404:
                await raise_for_status(response, f"to a {kind}")

    async def check(self) -> str:
        return await self._endpoint.try_options(self._latest_status)
