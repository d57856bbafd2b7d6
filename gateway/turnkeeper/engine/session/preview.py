"""Showing an answer as it is written. All of it is best effort."""

import asyncio
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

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
from turnkeeper.ports.chat import Drafts, Edits, Outgoing, PlatformError, Rejected

# A quick answer is better sent once, whole.
_QUIET_START = 1
_POLL = 0.25


class Previewer:
    def __init__(self, owner: Owner, turn: Turn, answer: Answer) -> None:
        self._owner = owner
        self._turn = turn
        self._answer = answer
        self._policy = owner.channel.policy.in_language(turn.lead.language)
        self._refused = False

    async def run(self) -> None:
        channel = self._owner.channel
        await asyncio.sleep(_QUIET_START)
        if channel.drafts and (lasts := channel.drafts.draft_lasts(self._owner.route)):
            await self._show_drafts(channel.drafts, lasts)
        if channel.edits:
            await self._show_previews(channel.edits)

    async def _show_drafts(self, adapter: Drafts, lasts: float) -> None:
        """Until the platform refuses them for good."""
        shown: str | None = None
        fades_at = 0.0

        def has_news() -> bool:
            return self._progress() != shown or steady() > fades_at

        while True:
            await self._wait_until(has_news)
            shown, fades_at = self._progress(), steady() + lasts * 0.8
            part = await self._part(derive_id(self._turn.id), shown)
            try:
                async with asyncio.timeout(PREVIEW_DEADLINE):
                    await adapter.show_draft(replace(part, reply_to=self._turn.lead.reply_target))
            except Rejected:
                return
            except (PlatformError, TimeoutError) as error:
                await asyncio.sleep(getattr(error, "retry_after", None) or PREVIEW_DEADLINE)
            await asyncio.sleep(_POLL)

    async def _show_previews(self, adapter: Edits) -> None:
        owner, channel, turn = self._owner, self._owner.channel, self._turn
        await self._wait_until(self._progress)
        owner.may_edit = None
        await owner.apply(PreviewWanted(turn.id, turn.call))
        shown, numbers = "", count()

        def has_news() -> bool:
            return bool(owner.session.preview) and self._progress() not in ("", shown)

        while not self._refused:
            await self._wait_until(has_news)
            preview, shown = owner.session.preview, self._progress()
            assert preview
            share = adapter.edit_interval / channel.policy.traits.previews_at_once
            owner.channel.next_edit_at = steady() + share  # A reload makes it another.
            part = await self._part(derive_id(turn.id, turn.call, next(numbers)), shown)
            # In a task of its own, which outlasts the call: the answer must know how it ended.
            owner.may_edit = verdict = asyncio.get_running_loop().create_future()
            owner.context.tasks.start(self._edit(adapter, preview.message_id, part, verdict))
            await asyncio.wait([verdict])
            await asyncio.sleep(adapter.edit_interval)

    async def _wait_until(self, has_news: Callable[[], object]) -> None:
        """And until the platform's budget has room for showing it."""
        while True:
            if has_news() and self._is_clear():
                await self._owner.channel.pacer.wait(self._owner.route)
                if has_news() and self._is_clear():
                    return
            await asyncio.sleep(_POLL)

    async def _part(self, part_id: str, progress: str) -> Outgoing:
        so_far = self._opening()
        pieces = await rendered(self._owner.context, self._policy, progress)
        piece = pieces[0] if pieces else Piece(progress)
        return Outgoing(
            id=part_id,
            route=self._owner.route,
            kind="preview",
            text=piece.text,
            rich=piece.rich,
            user=self._turn.lead.user,
            so_far=so_far,
        )

    def _is_clear(self) -> bool:
        owner = self._owner
        return (
            not owner.session.outbox
            and not owner.channel.sending.reason
            and owner.context.replica.holds_lease
            and steady() >= owner.channel.next_edit_at
        )

    def _opening(self) -> str:
        return self._answer.opening((self._policy.traits.max_text or 4000) * 3 // 4)

    def _progress(self) -> str:
        policy, text = self._policy, self._opening()
        lines = [] if is_blank(text) else [f"{text} {policy.notices['preview']}"]
        if tools := self._answer.tools:
            lines.append(word(policy.notices, "preview_tool", tool=tools[-1].title or tools[-1].id))
        return "\n\n".join(lines)

    async def _edit(
        self, adapter: Edits, message_id: str, part: Outgoing, verdict: asyncio.Future[bool]
    ) -> None:
        may_edit, self._refused = False, True
        try:
            async with asyncio.timeout(PREVIEW_DEADLINE):
                await adapter.edit(message_id, part)
            may_edit, self._refused = True, False
        except (PlatformError, TimeoutError) as error:
            may_edit = isinstance(error, Rejected)  # Which was about this text alone.
        finally:
            verdict.set_result(may_edit)
