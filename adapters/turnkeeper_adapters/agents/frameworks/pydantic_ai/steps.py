"""The capabilities that make steps of a run's model calls, tools and approvals."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    ModelSettings,
    NativeToolCallPart,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import SkipToolExecution, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel

from turnkeeper import Alive, report_usage
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.prompts import DENIED, FROM_GATEWAY

_NOT_HERE = f"{FROM_GATEWAY} Nothing here can carry out this call."
_RETURNS: TypeAdapter[list[ToolReturn]] = TypeAdapter(
    list[ToolReturn], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)


@dataclass
class InSteps(AbstractCapability[Any]):
    attempt: Attempt

    def get_ordering(self) -> CapabilityOrdering:
        """So that the agent's own hooks around a tool are part of its step."""
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _SteppedModel(model, self.attempt)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        fresh: list[Any] = []

        async def run() -> Any:
            try:
                fresh.append(await handler(args))
            except SkipToolExecution as skip:
                fresh.append(skip.result)
            except Exception as error:
                if (stored := _stored_error(error)) is None:
                    raise
                fresh.append(error)
                return stored
            return _stored_result(fresh[0])

        name, arguments = call.tool_name, call.args_as_json_str()
        stored = await self.attempt.tool(name, call.tool_call_id, arguments, run)
        outcome = fresh[0] if fresh else _restored(stored)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@dataclass
class AskInChat(AbstractCapability[Any]):
    attempt: Attempt

    def get_ordering(self) -> CapabilityOrdering:
        """So that it gets only what the agent's own handlers have left."""
        return CapabilityOrdering(position="innermost")

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        approvals: dict[str, bool | ToolDenied] = {}
        for call in requests.approvals:
            name, arguments = call.tool_name, call.args_as_json_str()
            is_approved = await self.attempt.approve_tool(name, call.tool_call_id, arguments)
            approvals[call.tool_call_id] = is_approved or ToolDenied(DENIED)
        calls: dict[str, Any] = {
            call.tool_call_id: ToolFailed(_NOT_HERE) for call in requests.calls
        }
        return requests.build_results(approvals=approvals, calls=calls)


class _SteppedModel(WrapperModel):
    def __init__(self, wrapped: Model, attempt: Attempt) -> None:
        super().__init__(wrapped)
        self._attempt = attempt

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await self._response(messages, model_settings, model_request_parameters)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        parameters = model_request_parameters
        response = await self._response(messages, model_settings, parameters, run_context)
        yield CompletedStreamedResponse(
            response, model_request_parameters=parameters, replay_events=True
        )

    async def _response(self, *call: Any) -> ModelResponse:
        async def ask() -> Any:
            await attempt.require_tools_replayed()
            return ModelMessagesTypeAdapter.dump_python([await self._streamed(*call)], mode="json")

        attempt = self._attempt
        attempt.take_back()
        stored, is_replayed = await attempt.model("", ask)
        [response] = ModelMessagesTypeAdapter.validate_json(msgspec.json.encode(stored))
        assert isinstance(response, ModelResponse)
        for part in response.parts if is_replayed else ():
            await self._show(part, replayed=True)
        if response.tool_calls:
            attempt.paragraph()
        return response

    async def _streamed(self, *call: Any) -> ModelResponse:
        async with self.wrapped.request_stream(*call) as stream:
            try:
                async for event in stream:
                    await self._pass_on(event)
            finally:
                report_usage(stream.usage.input_tokens, stream.usage.output_tokens)
            return stream.get()

    async def _pass_on(self, event: object) -> None:
        match event:
            case PartStartEvent(part=part):
                await self._show(part, replayed=False)
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                await self._attempt.write(text)
            case _:
                await self._attempt.emit(Alive())

    async def _show(self, part: object, *, replayed: bool) -> None:
        if isinstance(part, TextPart):
            await self._attempt.write(part.content, replayed=replayed)
        elif isinstance(part, NativeToolCallPart):
            self._attempt.paragraph()


def _stored_result(result: object) -> Any:
    if isinstance(result, str):
        return result
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    [stored] = _RETURNS.dump_python([whole], mode="json", by_alias=True)
    return {"return_value": None} | {key: it for key, it in stored.items() if it is not None}


def _stored_error(error: Exception) -> Any:
    """None unless it is a way for a tool to answer the model."""
    match error:
        case ToolRetryError() | ModelRetry() | ValidationError():
            return {"retry": str(error)}
        case ToolFailedError() | ToolFailed():
            return {"failed": str(error)}
        case ApprovalRequired():
            return {"needs_approval": error.metadata}
        case CallDeferred():
            return {"deferred": error.metadata}
    return None


def _restored(stored: Any) -> Any:
    match stored:
        case str():
            return stored
        case {"retry": message}:
            return ModelRetry(message)
        case {"failed": message}:
            return ToolFailed(message)
        case {"needs_approval": metadata}:
            return ApprovalRequired(metadata)
        case {"deferred": metadata}:
            return CallDeferred(metadata)
    return _RETURNS.validate_json(msgspec.json.encode([stored]))[0]
