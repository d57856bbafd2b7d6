"""What an agent is sent about a turn: the request to do it, or to give it up."""

import asyncio
from contextlib import suppress

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from turnkeeper.core.record import codec
from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.session import HistoryEntry, Session
from turnkeeper.core.text import prompts
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.ports.agent import (
    AgentError,
    AgentInterrupted,
    AgentUnavailable,
    Cancels,
    TurnRequest,
)
from turnkeeper.ports.store import Store

_DEADLINE = 120


def request_for(
    session: Session,
    route: Route,
    attachments: tuple[File, ...] = (),
    history: tuple[HistoryEntry, ...] = (),
) -> TurnRequest:
    turn = session.turn
    assert turn is not None
    continuing = turn.mode == "continue"
    return TurnRequest(
        turn_id=turn.id,
        session_id=session.id,
        attempt=turn.attempt,
        mode=turn.mode,
        text=prompts.prompt(turn),
        note=prompts.note(turn),
        original_text=(prompts.captured_text(turn) or None) if continuing else None,
        user=turn.lead.user,
        attachments=attachments,
        history=history,
        quoted=next((message.quoted for message in turn.messages if message.quoted), None),
        adapter=route.adapter,
        chat=route.chat,
        thread=route.thread,
        binding=session.bindings.get(turn.agent),
        handle=turn.handle,
    )


async def read_history(store: Store, route: Route, turns: int) -> tuple[HistoryEntry, ...]:
    entries: list[HistoryEntry] = []
    for data in await persistently(store.history, route.key, turns):
        with suppress(codec.Damaged):  # Context is worth less than an answer.
            entries += codec.decode_exchange(data)
    return tuple(entries)


async def cancel_remote_work(context: Context, agent: Cancels, request: TurnRequest) -> None:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(AgentUnavailable), wait=wait_random_exponential(0.5, max=10)
    )
    try:
        async with asyncio.timeout(_DEADLINE):
            await retrying(agent.cancel, request)
    except (AgentError, AgentInterrupted, AgentUnavailable, TimeoutError) as error:
        reason = getattr(error, "reason", "no answer")
        context.log.warning(
            "could not cancel on the agent's side", turn=request.turn_id, reason=reason
        )
