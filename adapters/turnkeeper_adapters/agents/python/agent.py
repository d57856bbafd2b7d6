"""An agent that is a function in the gateway's own process.

async def answer(request):
    return f"Hello, {request.user}"

async def stream(request):
    yield Committed()
    yield "Hello, "
    yield {"type": "text", "text": request.user}
    if (yield Ask("1", "Say more?")):
        yield "!"
"""

import asyncio
import inspect
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from msgspec.structs import asdict

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Ask,
    Attachable,
    Buttons,
    Committed,
    File,
    MaybeDone,
    Say,
    Silent,
    Step,
    Text,
    Tool,
    TurnRequest,
    Usage,
    Work,
)
from turnkeeper_adapters.agents.buttons import FORM, Warn, as_choices
from turnkeeper_adapters.agents.decisions import Decisions
from turnkeeper_adapters.agents.failures import after_start, unusable
from turnkeeper_adapters.agents.python.exits import as_agent, crashed, is_being_cancelled, is_ctrl_c
from turnkeeper_adapters.agents.python.target import load_target
from turnkeeper_adapters.agents.wire import Done, read_answer, read_event

_WIRE_TYPES: dict[type, str] = {
    Alive: "alive",
    Ask: "approval",
    Buttons: "buttons",
    Committed: "committed",
    File: "file",
    Say: "say",
    Silent: "silent",
    Step: "step",
    Text: "text",
    Tool: "tool",
    Usage: "usage",
    Work: "work",
}


class PythonAgent:
    class Settings(AgentSettings):
        target: Any
        """`"module:name"` or, in a program that embeds the gateway, the function itself."""

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        self._function = load_target(settings.target, host.config_dir)
        self._warn = host.warn
        self._decisions = Decisions()

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        try:
            call = self._function(request)
            if not inspect.isasyncgen(call):
                for part in _read_result(await as_agent(call), self._warn):
                    yield part
                return
            async with aclosing(call), aclosing(self._drive(call, request)) as events:
                async for event in events:
                    yield event
        except (AgentError, AgentUnavailable, GeneratorExit):
            raise
        except BaseException as error:
            is_stop = isinstance(error, asyncio.CancelledError) and is_being_cancelled()
            if is_stop or is_ctrl_c(error):
                raise
            raise _as_failure(error) from None

    async def decide(self, request: TurnRequest, ask_id: str, *, approved: bool) -> None:
        self._decisions.give((request.turn_id, request.attempt, ask_id), approved=approved)

    async def _drive(
        self, call: AsyncGenerator[object, Any], request: TurnRequest
    ) -> AsyncGenerator[AgentEvent, None]:
        """Pass on what the generator yields, and send it the decision about each `Ask`."""
        approved, has_started = None, False
        while True:
            try:
                event = _read_item(await as_agent(call.asend(approved)), self._warn)
            except StopAsyncIteration:
                return
            except AgentUnavailable as error:
                if has_started:
                    raise after_start(error) from None
                raise
            if isinstance(event, Done):
                for last in event.last_events:
                    yield last
                return
            approved, has_started = None, has_started or not isinstance(event, Alive | Usage)
            if isinstance(event, Ask):
                key = (request.turn_id, request.attempt, event.id)
                with self._decisions.awaiting(key) as decision:
                    yield event
                    approved = await decision
            else:
                yield event
            # A generator that never awaits would hold the loop, and ignore every deadline.
            await asyncio.sleep(0)


def _as_failure(error: BaseException) -> AgentError:
    if isinstance(error, BaseExceptionGroup):  # A `TaskGroup`'s, which itself names no cause.
        first = (error.subgroup(MaybeDone) or error).exceptions[0]
        return _as_failure(first.with_traceback(first.__traceback__ or error.__traceback__))
    if isinstance(error, AgentError):  # Its tasks' other errors may not be safe to retry.
        return AgentError(error.reason, detail=error.detail, declined=error.declined)
    return crashed(error)


def _read_result(result: object, warn: Warn) -> list[AgentEvent]:
    if result is None:
        return [Silent()]
    if isinstance(result, dict) and "type" not in result:
        return read_answer(result, warn)
    event = _read_item(result, warn)
    if isinstance(event, Ask):
        raise unusable("it returned an approval, which only a generator can wait for")
    return [*event.last_events] if isinstance(event, Done) else [event]


def _read_item(item: Any, warn: Warn) -> AgentEvent | Done:
    """Event objects pass the wire's checks too, since nothing has checked their fields."""
    if isinstance(item, str):
        return read_event({"type": "text", "text": item}, warn)
    if isinstance(item, dict):
        event = read_event(item, warn)
        return Alive() if isinstance(event, Attachable) else event  # It dies with its process.
    if wire_type := _WIRE_TYPES.get(type(item)):
        fields = {"buttons": item.choices} if isinstance(item, Buttons) else asdict(item)
        if as_choices(fields.get("buttons", ())) is None:
            raise unusable(f"its buttons are not {FORM}")
        return read_event({"type": wire_type, **fields}, warn)
    raise unusable(f"it is of type {type(item).__name__}, and neither text nor an event")
