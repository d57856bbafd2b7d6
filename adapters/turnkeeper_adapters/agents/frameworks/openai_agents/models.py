"""A model whose calls are steps, whichever API it speaks."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from copy import copy
from typing import Any

from agents import Model, ModelProvider, ModelResponse, Usage
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFailedEvent,
    ResponseIncompleteEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
)

from turnkeeper import Alive, report_usage
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.call_ids import unique

_NESTED_RUN: ContextVar[str] = ContextVar("turnkeeper_nested_run", default="")
_ENDS = (ResponseCompletedEvent, ResponseFailedEvent, ResponseIncompleteEvent)


@contextmanager
def asking_for(nested_run: str) -> Iterator[None]:
    """Around a run whose text is not for the user."""
    before = _NESTED_RUN.set(nested_run)
    try:
        yield
    finally:
        _NESTED_RUN.reset(before)


def stepped_model(model: Model, attempt: Attempt) -> Model:
    """A copy and not a wrapper, since the SDK treats a model by its class."""
    calls, twin = _Calls(model, attempt), copy(model)
    vars(twin).update(get_response=calls.whole, stream_response=calls.streamed)
    return twin


class SteppedProvider(ModelProvider):
    def __init__(self, provider: ModelProvider, attempt: Attempt) -> None:
        self._provider = provider
        self._attempt = attempt

    def get_model(self, model_name: str | None) -> Model:
        return stepped_model(self._provider.get_model(model_name), self._attempt)


class _Unfinished(Exception):
    """Not a response to store. What it means is for the SDK to say."""


class _Calls:
    def __init__(self, model: Model, attempt: Attempt) -> None:
        self._model = model
        self._attempt = attempt

    async def whole(self, *args: Any, **options: Any) -> ModelResponse:
        fresh: list[ModelResponse] = []

        async def ask() -> Any:
            fresh.append(response := await self._model.get_response(*args, **options))
            _report(response)
            taken = _call_ids(*args, **options)
            return _stored(response.response_id, response.output, response.end_turn, taken)

        stored, _ = await self._attempt.model(_NESTED_RUN.get(), ask)
        if fresh:
            return fresh[0]
        return ModelResponse(
            _restored(stored).output, Usage(), stored["id"], end_turn=stored["end_turn"]
        )

    async def streamed(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """The SDK gets a response once it is stored, and the user gets its text as it comes."""
        attempt, run = self._attempt, _NESTED_RUN.get()
        events: list[Any] = []

        async def ask() -> Any:
            if not run:
                await attempt.require_tools_replayed()
            await self._gather(self._model.stream_response(*args, **options), events)
            return _stored_stream(events, _call_ids(*args, **options))

        if not run:
            attempt.take_back()
            attempt.holds_text |= _wants_structure(*args, **options)
        try:
            stored, is_replayed = await attempt.model(run, ask)
        except _Unfinished:
            pass
        else:
            response = _restored(stored)
            if is_replayed:
                events.append(_completed(response, stored["end_turn"]))
            if not run:
                await self._settle_text(response, is_replayed=is_replayed)
        for event in events:
            yield event

    async def _gather(self, stream: Any, events: list[Any]) -> None:
        async with aclosing(stream):
            async for event in stream:
                if isinstance(event, ResponseTextDeltaEvent) and not _NESTED_RUN.get():
                    await self._attempt.write(event.delta)
                else:
                    events.append(event)
                    if isinstance(event, _ENDS):
                        _report(event.response)
                    await self._attempt.emit(Alive())

    async def _settle_text(self, response: Response, *, is_replayed: bool) -> None:
        if is_replayed:
            await self._attempt.write(response.output_text, replayed=True)
        if any(item.type in ("function_call", "mcp_approval_request") for item in response.output):
            self._attempt.paragraph()


def _report(response: Response | ModelResponse) -> None:
    if usage := response.usage:
        report_usage(usage.input_tokens, usage.output_tokens)


def _wants_structure(*args: Any, output_schema: Any = None, **_: Any) -> bool:
    schema = args[4] if len(args) > 4 else output_schema
    return schema is not None and not schema.is_plain_text()


def _call_ids(*args: Any, input: Any = (), **_: Any) -> set[str]:
    items = args[1] if len(args) > 1 else input
    return {item["call_id"] for item in items if isinstance(item, dict) and "call_id" in item}


def _stored_stream(events: list[Any], taken: set[str]) -> Any:
    end = next((event for event in events if isinstance(event, ResponseCompletedEvent)), None)
    # What `Model.with_turn_decision` sets has no public reader.
    decision = getattr(end, "_agents_control", None)
    if end is None or getattr(decision, "rejected", False):
        raise _Unfinished
    items = [event.item for event in events if isinstance(event, ResponseOutputItemDoneEvent)]
    return _stored(
        end.response.id, end.response.output or items, getattr(decision, "end_turn", None), taken
    )


def _stored(
    response_id: str | None, output: list[Any], end_turn: bool | None, taken: set[str]
) -> Any:
    for item in output:
        if item.type == "function_call":  # The SDK fails on an id that it has seen in the run.
            item.call_id = unique(item.call_id, taken)
    items = [item.to_dict(mode="json", warnings=False) for item in output]
    return {"id": response_id, "output": items, "end_turn": end_turn}


def _restored(stored: Any) -> Response:
    return Response.construct(id=stored["id"], output=stored["output"], status="completed")


def _completed(response: Response, end_turn: bool | None) -> ResponseCompletedEvent:
    event = ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)
    return Model.with_turn_decision(event, end_turn=end_turn)
