"""One run of an Agents SDK agent: the conversation that goes in, and the turn that comes out."""

from typing import Any

from agents import Agent, RunConfig, RunResultStreaming, RunState, Session, ToolApprovalItem
from openai.types.responses import ResponseFunctionToolCall

from turnkeeper import File, HistoryEntry
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.openai_agents import sessions
from turnkeeper_adapters.agents.frameworks.openai_agents.copies import Copies
from turnkeeper_adapters.agents.frameworks.prompt import UserMessage
from turnkeeper_adapters.agents.prompts import DENIED, data_url
from turnkeeper_adapters.agents.showing import Piece


async def run(
    agent: Agent[Any],
    attempt: Attempt,
    context: Any,
    session: Session | None,
    config: RunConfig,
    most_calls: int,
) -> None:
    if session is None:
        earlier = attempt.conversation.messages(_read, _from_words)
    else:
        earlier = await sessions.history(session)
    attempt.holds_text |= bool(config.input_guardrails or config.output_guardrails)
    copies, items = Copies(attempt), [*earlier, _user_item(attempt.prompt)]
    options = {"run_config": config, "max_turns": most_calls}
    result = await _ended(copies.start(agent, items, context=context, **options))
    while result.interruptions:
        result = await _ended(copies.start(agent, await _decided(result, attempt), **options))
    await attempt.conclude(result.final_output)

    made = [it.to_input_item() for it in result.new_items if not isinstance(it, ToolApprovalItem)]
    turn = [{"role": "user", "content": attempt.prompt.remembered}, *made]
    await attempt.remember(turn if session is None else None)
    if session is not None:
        await sessions.add_once(session, turn, attempt)


async def _ended(result: RunResultStreaming) -> RunResultStreaming:
    async for _ in result.stream_events():
        pass
    return result


async def _decided(result: RunResultStreaming, attempt: Attempt) -> RunState[Any]:
    state = result.to_state()
    for call in result.interruptions:
        if await _is_approved(call, attempt):
            state.approve(call)
        else:
            state.reject(call, rejection_message=DENIED)
    return state


async def _is_approved(call: ToolApprovalItem, attempt: Attempt) -> bool:
    name, call_id, arguments = call.name or "", call.call_id or "", call.arguments or ""
    if isinstance(call.raw_item, ResponseFunctionToolCall):
        return await attempt.approve_tool(name, call_id, arguments)
    return await attempt.approve(call_id, f"{name} {arguments}")  # The provider will run it.


def _read(stored: Any) -> list[Any]:
    if not all(isinstance(item, dict) and ("role" in item or "type" in item) for item in stored):
        raise ValueError("these are not input items")
    return list(stored)


def _from_words(entry: HistoryEntry) -> Any:
    return {"role": entry.role, "content": entry.text}


def _user_item(prompt: UserMessage) -> Any:
    return {"role": "user", "content": prompt.plain or list(map(_part, prompt.pieces))}


def _part(piece: Piece) -> dict[str, str]:
    return {"type": "input_text", "text": piece} if isinstance(piece, str) else _file_part(piece)


def _file_part(file: File) -> dict[str, str]:
    url = data_url(file)
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": url}
