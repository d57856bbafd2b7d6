"""One streamed chat completion for each turn. The gateway owns the history."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

import msgspec
from aiohttp import ClientResponse
from pydantic import Field, JsonValue

from turnkeeper import (
    TRANSPORT_ERRORS,
    AgentError,
    AgentEvent,
    AgentHost,
    AgentSettings,
    AgentUnavailable,
    BadInput,
    BaseUrl,
    SetupError,
    TurnRequest,
    parse_json,
    read_body,
)
from turnkeeper_adapters.agents.endpoint import ApiKey, Endpoint, Headers
from turnkeeper_adapters.agents.failures import (
    Misfit,
    cut_short,
    deadline,
    read_said,
    status_failure,
)
from turnkeeper_adapters.agents.fitting import lighter
from turnkeeper_adapters.agents.openai.completion import Completion
from turnkeeper_adapters.agents.openai.messages import (
    history_messages,
    system_messages,
    user_message,
)
from turnkeeper_adapters.agents.openai.models import is_azure, judge_models, knock
from turnkeeper_adapters.agents.openai.placeholders import filled
from turnkeeper_adapters.agents.sse import EVENT_STREAM, EventFramer

_PATH = "/chat/completions"
_WITH_USAGE = {"stream_options": {"include_usage": True}}
_OF_USAGE = re.compile("stream_?options|include_?usage", re.IGNORECASE)
_USAGE_FOLLOWS_WITHIN = 1


class _OptionRefused(Exception):
    """The server does not take `stream_options`, and says so."""


class OpenAIAgent:
    class Settings(AgentSettings):
        base_url: BaseUrl
        model: str = Field(min_length=1)
        api_key: ApiKey = None
        headers: Headers = Field(default_factory=dict)
        system_prompt: str = ""
        options: dict[str, JsonValue] = Field(default_factory=dict)
        """Added to each request's body as they are: `temperature`, `max_tokens` and so on."""
        max_concurrent: int = Field(default=16, gt=0)

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        for key in ("model", "messages"):
            if key in settings.options:
                raise SetupError(f"options.{key}", "leave it out: the gateway sets it")
        base = urlsplit(settings.base_url)
        root = base.path.rstrip("/").removesuffix(_PATH)
        url = base._replace(path=root + _PATH).geturl()
        # llama.cpp drops a connection after a stream without saying so, failing the next turn.
        self._endpoint = Endpoint(host, url, settings.api_key, settings.headers, keep_alive=False)
        self._models = self._endpoint.at(base._replace(path=root + "/models").geturl())
        self._model = settings.model
        self._is_azure = is_azure(base, settings.headers)
        self._latest_status = 0
        self._limits = host.limits
        self._system_prompt = settings.system_prompt
        self._fields = {"model": settings.model, "stream": True, **settings.options}
        is_ours_to_ask = self._fields["stream"] and "stream_options" not in settings.options
        self._takes_usage_option: bool | None = None if is_ours_to_ask else False
        """None until the server has shown whether it takes `stream_options`."""

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        sent, refused_with_option = request, None
        while True:
            asks = not refused_with_option and self._takes_usage_option is not False
            try:
                async with aclosing(self._complete(sent, asks_for_usage=asks)) as events:
                    async for event in events:
                        yield event
                if sent is refused_with_option:  # So nothing else stood in the way.
                    self._takes_usage_option = False
                return
            except _OptionRefused:
                refused_with_option = sent
            except Misfit as refusal:
                try:
                    sent = lighter(sent, refusal)
                except AgentError:
                    # Not every server names the field that it does not know.
                    if not asks or refusal.meaning or self._takes_usage_option:
                        raise
                    sent = refused_with_option = request

    async def check(self) -> str:
        if self._is_azure:  # It lists the models that could be deployed, and not those that are.
            await knock(self._endpoint, self._model)
            return f"Azure takes the credentials, and knows the deployment for {self._model!r}"
        async with deadline("GET /models"), self._models.request("GET") as response:
            finding = await judge_models(
                response, self._model, self._limits, exact=self._latest_status == 404
            )
        if self._latest_status in (401, 402, 403, 404):  # Some show their list to anybody.
            await knock(self._endpoint, self._model)
        return finding

    async def _complete(
        self, request: TurnRequest, *, asks_for_usage: bool
    ) -> AsyncGenerator[AgentEvent, None]:
        messages = [
            *system_messages(filled(self._system_prompt, request), request.note),
            *history_messages(request.history),
            user_message(request),
        ]
        fields = self._fields | _WITH_USAGE if asks_for_usage else self._fields
        body = msgspec.json.encode({**fields, "messages": messages})
        completion = Completion()
        try:
            async with self._endpoint.post(body) as response:
                self._latest_status = response.status
                if response.status >= 300:
                    raise await _refusal(response, asked_for_usage=asks_for_usage)
                if asks_for_usage:
                    self._takes_usage_option = True
                async with aclosing(self._read(response, completion)) as events:
                    async for event in events:
                        yield event
        except (AgentError, AgentUnavailable):
            for usage in completion.usage:
                yield usage
            raise
        for usage in completion.usage:
            yield usage
        for event in completion.end():
            yield event

    async def _read(
        self, response: ClientResponse, completion: Completion
    ) -> AsyncGenerator[AgentEvent, None]:
        """A stream ends at a finish reason or at `[DONE]`, since some servers send only one."""
        max_bytes, max_depth = self._limits.body, self._limits.json_depth
        if response.content_type != EVENT_STREAM:
            whole = parse_json(await read_body(response, max_bytes), max_depth)
            if output := completion.read(whole):
                yield output
            return
        async with aclosing(self._chunks(response)) as chunks:
            async for chunk in chunks:
                if output := completion.read(chunk):
                    yield output
                if completion.finish_reason:
                    if not completion.usage:
                        await _await_usage(chunks, completion)
                    return

    async def _chunks(self, response: ClientResponse) -> AsyncGenerator[object, None]:
        framer = EventFramer(self._limits.body)
        while received := await response.content.readany():
            for data in filter(None, framer.feed(received)):  # A comment shows no work.
                if data.strip() == b"[DONE]":
                    return
                yield parse_json(data, self._limits.json_depth)
        raise cut_short()


async def _refusal(response: ClientResponse, *, asked_for_usage: bool) -> Exception:
    said = await read_said(response)
    failure = status_failure(response, said)
    if asked_for_usage and _OF_USAGE.search(said.message):
        return _OptionRefused()
    if response.status in (400, 422) and said.meaning is None:
        # No table has every wording, and a refused request is not billed: a lighter one will tell.
        return Misfit(failure.reason, detail=said.message)
    return failure


async def _await_usage(chunks: AsyncIterator[object], completion: Completion) -> None:
    """It comes after the finish reason. The answer is whole, so nothing here may fail it."""
    with suppress(AgentError, BadInput, *TRANSPORT_ERRORS):
        async with asyncio.timeout(_USAGE_FOLLOWS_WITHIN):
            async for chunk in chunks:
                completion.count(chunk)
