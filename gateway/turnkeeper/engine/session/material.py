"""What a call is given beside its record: the bytes of files, and the thread that it is in."""

import asyncio
from collections.abc import Mapping

from msgspec import Struct, field

from turnkeeper.core.record.files import Attachment, File
from turnkeeper.core.record.quotes import Quoted
from turnkeeper.core.record.session import Session, Turn
from turnkeeper.core.text import quoting
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.engine.session.owner import Owner
from turnkeeper.ports.agent import AgentSettings
from turnkeeper.ports.chat import PlatformError

_THREAD_DEADLINE = 5


class Material(Struct, frozen=True):
    files: Mapping[str, File] = field(default_factory=dict)
    """Those of the turn's messages, by digest."""
    earlier: tuple[File, ...] = ()
    thread: tuple[Quoted, ...] = ()
    history: tuple[bytes, ...] | None = None
    """If it has been read already."""


def _keeps_its_own(session: Session, turn: Turn, settings: AgentSettings) -> bool:
    return not settings.history or (settings.binding_has_history and turn.agent in session.bindings)


def earlier_files(session: Session, turn: Turn, settings: AgentSettings) -> list[Attachment]:
    """The latest that fit, of the turns that the agent is reminded of."""
    if not session.backdrop or _keeps_its_own(session, turn, settings):
        return []
    recent = [each for each in session.backdrop.recent if each.turns_since < settings.history]
    known, room, taken = {file.digest for file in turn.attachments}, settings.earlier_files, []
    for file in reversed([file for each in recent for file in each.files]):
        if file.digest not in known and file.size and file.size <= room:
            known.add(file.digest)
            room -= file.size
            taken.append(file)
    return taken[::-1]


def joined_at(session: Session, turn: Turn, settings: AgentSettings) -> str | None:
    """The message to read the thread up to. No history has the thread, so each turn reads it."""
    joined = session.backdrop.joined_at if session.backdrop else None
    if not joined or any(it.kind == "thread" for it in turn.messages[0].context):
        return None
    is_first = joined == turn.messages[0].id
    return joined if is_first or not _keeps_its_own(session, turn, settings) else None


async def read_thread(owner: Owner, message_id: str) -> tuple[Quoted, ...]:
    context, channel = owner.context, owner.channel
    if channel.threads is None:
        return ()
    try:
        async with asyncio.timeout(_THREAD_DEADLINE):
            found = await channel.threads.thread_before(
                owner.route, message_id, quoting.MOST_QUOTES
            )
        return tuple(quoting.thread(found))
    except (PlatformError, TimeoutError) as error:
        reason = context.redact(getattr(error, "reason", "it took too long"))
        context.log.warning("could not read a thread", adapter=channel.name, reason=reason)
    except Exception as error:  # noqa: BLE001 - context is worth less than an answer
        context.log.error("reading a thread crashed", adapter=channel.name, **error_fields(error))
    return ()
