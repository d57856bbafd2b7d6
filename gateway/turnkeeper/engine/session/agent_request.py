"""What an agent is sent about a turn: the request to do it, or word of its end."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal
from zlib import crc32

from msgspec.structs import replace

from turnkeeper.core.record import codec
from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.quotes import Quote
from turnkeeper.core.record.session import HistoryEntry, Session, Turn
from turnkeeper.core.record.steps import Step
from turnkeeper.core.text import prompts, quoting
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import error_fields, persistently
from turnkeeper.engine.session.material import Material
from turnkeeper.engine.session.steps import read_heads
from turnkeeper.ports.agent import (
    AgentError,
    AgentInterrupted,
    AgentUnavailable,
    Sender,
    TurnRequest,
)
from turnkeeper.ports.store import Store

_DEADLINE = 60
_NOTHING = Material()


def request_for(
    session: Session,
    route: Route,
    platform: str = "",
    material: Material = _NOTHING,
    history: tuple[HistoryEntry, ...] = (),
    steps: Mapping[str, Step] | None = None,
    checkpoint: bytes | None = None,
    unfinished: Sequence[str] = (),
) -> TurnRequest:
    turn = session.turn
    assert turn is not None
    continuing, note = turn.mode == "continue", prompts.note(turn, unfinished)
    lead, context = turn.lead, _context(turn, material)
    pointed_at = (it.text for it in context if it.kind in ("reply", "forward") and it.text)
    return TurnRequest(
        turn_id=turn.id,
        session_id=session.id,
        attempt=turn.attempt,
        mode=turn.mode,
        text=prompts.prompt(turn),
        note=note,
        original_text=(prompts.captured_text(turn) or None) if continuing else None,
        user=lead.user,
        attachments=_sent_files(turn, material) if material.files else (),
        history=history,
        quoted="\n\n".join(pointed_at) or None,
        adapter=route.adapter,
        chat=route.chat,
        thread=route.thread,
        binding=session.bindings.get(turn.agent),
        handle=turn.handle,
        attachable=turn.attachable,
        steps=steps or {},
        checkpoint=checkpoint,
        lasting_note=note and prompts.note(turn, unfinished, lasting=True),
        origin_id=turn.origin_id,
        message_key=lead.key,
        update=lead.update,
        sender=Sender(lead.user, lead.user_name, lead.handle, lead.language),
        platform=platform,
        chat_kind="group" if lead.in_group else "private",
        message_id=lead.id,
        sent_at=lead.sent_at or lead.received_at,
        metadata=next((m.metadata for m in turn.messages[::-1] if m.metadata is not None), None),
        context=context,
        pressed=next((m.pressed for m in turn.messages[::-1] if m.pressed is not None), None),
        transcribed=tuple(file.name for file in turn.attachments if file.heard),
    )


def _context(turn: Turn, material: Material) -> tuple[Quote, ...]:
    if not (material.earlier or material.thread or any(each.quotes for each in turn.messages)):
        return ()
    earlier = [Quote(kind="earlier", files=material.earlier)] if material.earlier else []
    return (*earlier, *quoting.for_agent(turn.messages, material.files, material.thread))


def _sent_files(turn: Turn, material: Material) -> tuple[File, ...]:
    """An agent may act on each as on an upload, so they are only what the sender has just sent."""
    forwards = {it.key for each in turn.messages for it in each.context if it.kind == "forward"}
    return tuple(
        replace(material.files[file.digest], name=file.name, media_type=file.media_type)
        for file in turn.attachments
        if file.digest in material.files and file.quote in {"", *forwards}
    )


async def whole_request(
    store: Store,
    session: Session,
    route: Route,
    platform: str,
    material: Material,
    steps: Mapping[str, Step],
    turns: int,
) -> TurnRequest:
    """With what the store has of the conversation: its checkpoint, and up to `turns` of history."""
    turn, checkpoint = session.turn, None
    assert turn is not None
    if session.checkpoint and session.checkpoint.agent == turn.agent:
        checkpoint = await persistently(store.checkpoint, route.key)
        if checkpoint is not None and crc32(checkpoint) == session.checkpoint.checksum:
            turns = min(turns, session.checkpoint.behind)
        else:
            checkpoint = None  # The history still has the words.
    history: list[HistoryEntry] = []
    stored: Sequence[bytes] = (material.history or ())[-turns:] if turns else ()
    if turns and material.history is None:
        stored = await persistently(store.history, route.key, turns)
    for data in stored:
        with suppress(codec.Damaged):  # Context is worth less than an answer.
            history += codec.decode_exchange(data)
    unfinished: list[str] = []
    for each in session.unfinished:
        if each.steps_under != turn.steps_under:
            heads = await read_heads(store, each.steps_under)
            unfinished += prompts.unfinished_work(each.asked, heads)
    return request_for(
        session, route, platform, material, tuple(history), steps, checkpoint, unfinished
    )


async def tell_of_end(
    context: Context,
    agents: Mapping[str, AgentLine],
    session: Session,
    route: Route,
    word: Literal["cancel", "release"],
) -> bool:
    """About the turn that was open in `session`. False if it is worth another try."""
    line, request = (
        agents.get(session.turn.agent if session.turn else ""),
        request_for(session, route),
    )
    try:
        async with asyncio.timeout(_DEADLINE):
            if line and line.cancels and word == "cancel":
                await line.cancels.cancel(request)
            elif line and line.releases and word == "release":
                await line.releases.release_turn(request)
    except (AgentUnavailable, AgentInterrupted, TimeoutError):
        return False
    except AgentError as error:
        reason = context.redact(error.reason)
        context.log.warning(
            f"could not {word} on the agent's side", turn=request.turn_id, reason=reason
        )
        return not error.retry
    except Exception as error:  # noqa: BLE001 - a faulty agent must not keep its chat busy for ever
        context.log.error("agent crashed", turn=request.turn_id, **error_fields(error))
    return True
