"""Showing an answer as it is written. All of it is best effort."""

import asyncio
from itertools import count

from turnkeeper.core.events import PreviewWanted
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.replies import Piece
from turnkeeper.core.record.session import Turn
from turnkeeper.core.text.notices import word
from turnkeeper.core.text.prompts import is_blank
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.session.answer import Answer
from turnkeeper.engine.session.owner import Owner
from turnkeeper.engine.session.send import PREVIEW_DEADLINE, rendered
from turnkeeper.ports.chat import Edits, Outgoing, PlatformError, Rejected

# A quick answer is better sent once, whole.
_QUIET_START = 1
_POLL = 0.25


class Previewer:
    def __init__(self, owner: Owner, adapter: Edits, turn: Turn, answer: Answer) -> None:
        self._owner = owner
        self._adapter = adapter
        self._turn = turn
        self._answer = answer
        self._refused = False

    async def run(self) -> None:
        owner, channel, turn = self._owner, self._owner.channel, self._turn
        await asyncio.sleep(_QUIET_START)
        while not (self._progress() and self._is_clear()):  # noqa: ASYNC110 - paced, not waiting
            await asyncio.sleep(_POLL)
        owner.may_edit = None
        await owner.apply(PreviewWanted(turn.id, turn.call))
        shown, numbers = "", count()
        while not self._refused:
            preview, progress = owner.session.preview, self._progress()
            if not (preview and progress and progress != shown and self._is_clear()):
                await asyncio.sleep(_POLL)
                continue
            shown = progress
            share = self._adapter.edit_interval / channel.policy.traits.previews_at_once
            channel.next_edit_at = steady() + share
            pieces = await rendered(owner.context, channel.policy, progress)
            piece = pieces[0] if pieces else Piece(progress)
            part = Outgoing(
                id=derive_id(turn.id, turn.call, next(numbers)),
                route=owner.route,
                kind="preview",
                text=piece.text,
                rich=piece.rich,
            )
            # In a task of its own, which outlasts the call: the answer must know how it ended.
            owner.may_edit = verdict = asyncio.get_running_loop().create_future()
            owner.context.tasks.start(self._edit(preview.message_id, part, verdict))
            await asyncio.wait([verdict])
            await asyncio.sleep(self._adapter.edit_interval)

    def _is_clear(self) -> bool:
        owner = self._owner
        return (
            not owner.session.outbox
            and not owner.channel.sending.reason
            and owner.context.replica.holds_lease
            and steady() >= owner.channel.next_edit_at
        )

    def _progress(self) -> str:
        policy = self._owner.channel.policy
        text = self._answer.opening((policy.traits.max_text or 4000) * 3 // 4)
        lines = [] if is_blank(text) else [f"{text} {policy.notices['preview']}"]
        if tools := self._answer.tools:
            lines.append(word(policy.notices, "preview_tool", tool=tools[-1].title or tools[-1].id))
        return "\n\n".join(lines)

    async def _edit(self, message_id: str, part: Outgoing, verdict: asyncio.Future[bool]) -> None:
        may_edit, self._refused = False, True
        try:
            async with asyncio.timeout(PREVIEW_DEADLINE):
                await self._adapter.edit(message_id, part)
            may_edit, self._refused = True, False
        except (PlatformError, TimeoutError) as error:
            may_edit = isinstance(error, Rejected)  # Which was about this text alone.
        finally:
            verdict.set_result(may_edit)
