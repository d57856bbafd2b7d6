"""An operator's changes. Each goes through a session's inbox, as durably as a user's message."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from msgspec.structs import replace

from turnkeeper.core.admission import content_refusal, describe
from turnkeeper.core.record import codec
from turnkeeper.core.record.files import File, FileState
from turnkeeper.core.record.ids import Route, chat_of, derive_id
from turnkeeper.core.record.message import Errand, Message, Refusal, operators_message
from turnkeeper.core.record.timeline import RETRIABLE, Entry, Outcome, current_outcome
from turnkeeper.core.text.parts import make_parts
from turnkeeper.core.text.prompts import is_blank
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.receive.uploads import Uploads
from turnkeeper.engine.session.send import render_pieces
from turnkeeper.operator.forget import forget
from turnkeeper.operator.lookup import Seen
from turnkeeper.operator.reports import (
    obstacle_to_retry,
    stored_answer,
    stored_message,
    was_dismissed,
)
from turnkeeper.operator.unanswered import Retried, Skipped, Unanswered
from turnkeeper.ports.agent import AgentUnavailable
from turnkeeper.ports.store import Acceptance
from turnkeeper.ports.web import BadInput, refusal_error


class Operator:
    """Its methods raise `BadInput` and `StoreUnavailable`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context

    async def send(
        self, route: Route, idempotency_key: str, text: str, attached: Sequence[File] = ()
    ) -> tuple[str, bool]:
        """Send Markdown to a chat. Returns the message's key, and whether it is new."""
        async with self._message(route, "send", idempotency_key, text, attached) as message:
            policy = self._engine.channels[route.adapter].policy
            seed = derive_id(message.key, message.received_at)
            text = "" if is_blank(text) else text
            pieces = await render_pieces(policy, text)
            parts = make_parts(policy, seed, text, pieces, message.attachments, None)
            return await self._submit(replace(message, errand=Errand.SEND, parts=parts))

    async def start_turn(
        self,
        route: Route,
        idempotency_key: str,
        text: str,
        attached: Sequence[File] = (),
        ends_work: str | None = None,
    ) -> tuple[str, bool]:
        """Prompt a chat's agent, whose answer goes to that chat."""
        if route.adapter in self._engine.proxies:
            raise BadInput(
                "this adapter's agent is a bot, which takes only its platform's updates", 409
            )
        async with self._message(route, "turn", idempotency_key, text, attached) as message:
            return await self._submit(replace(message, ends_work=ends_work))

    async def retry(self, key: str, *, closed_at: float | None = None) -> tuple[str, bool]:
        """Run a parked or failed turn again, or send an undeliverable answer again.

        With `closed_at`, only if it has not been retried since it ended then.
        """
        message, entries = await self._read(key)
        closing = current_outcome(entries)
        if closed_at is not None and (closing is None or closing.at != closed_at):
            return key, False
        if obstacle := obstacle_to_retry(message, entries):
            raise BadInput(obstacle, 409)
        assert closing
        turn = await self._turn_of(message, closing)
        errand = await self._retry_errand(turn[-1], closing.at)
        if not await self._has_access(message):
            raise BadInput("its sender is no longer allowed", 409)
        if closing.outcome is Outcome.UNDELIVERABLE:
            errand = replace(errand, errand=Errand.SEND, about=turn[-1].key, carried=turn[:-1])
            errand = replace(errand, parts=stored_answer(entries))
        else:
            errand = replace(errand, errand=Errand.RERUN, carried=turn)
        _, is_new = await self._submit(errand)
        return key, is_new

    async def retry_each(self, found: Sequence[Unanswered], done: Retried) -> None:
        """One after another, and none past one that found no room: each chat keeps its order."""
        full = refusal_error(Refusal.INBOX_FULL, self._engine.limits)
        busy = {chat_of(each.key) for each in done.skipped if each.is_busy}
        for record, closing in found:
            key, chat = record.key, chat_of(record.key)
            done.matched += 1
            if chat in busy:
                done.skipped.append(Skipped(key=key, reason=full.reason, is_busy=True))
                continue
            try:
                _, is_new = await self.retry(key, closed_at=closing.at)
            except BadInput as error:
                if error.status == full.status:
                    busy.add(chat)
                done.skipped.append(Skipped(key=key, reason=error.reason, is_busy=chat in busy))
            else:
                done.retried += is_new
                done.duplicates += not is_new

    async def stop(self, key: str) -> tuple[Literal["stop", "dismiss"], bool]:
        """End an open turn, or dismiss an unanswered one. Says which, and whether that is new."""
        message, entries = await self._read(key)
        closing = current_outcome(entries)
        errand = self._blank(message.route, "stop", derive_id(key, len(entries)))
        if message.errand in (Errand.EDIT, Errand.DELETE):
            raise BadInput("it is an edit or a deletion, which awaits no answer", 409)
        if closing is None:
            _, is_new = await self._submit(replace(errand, errand=Errand.STOP, about=key))
            return "stop", is_new
        if closing.outcome not in RETRIABLE:
            raise BadInput(f"it has ended already, as {closing.outcome}", 409)
        if was_dismissed(entries):
            seen = await Seen.of(self._context.store, message.route.key)
            if key not in seen.retried:
                return "dismiss", False
        turn = await self._turn_of(message, closing)
        _, is_new = await self._submit(replace(errand, errand=Errand.DISMISS, carried=turn))
        return "dismiss", is_new

    async def _read(self, key: str) -> tuple[Message, list[Entry]]:
        record = await self._context.store.message(key)
        if record is None:
            raise BadInput("there is no such message; it may have expired", 404)
        return stored_message(record), codec.decode_timeline(record.entries)

    async def _turn_of(self, message: Message, closing: Entry) -> tuple[Message, ...]:
        """With the others that went unanswered in the same turn, and still are."""
        records = await self._context.store.messages(closing.together) if closing.together else ()
        turn = [
            stored_message(record)
            for record in records
            if current_outcome(codec.decode_timeline(record.entries)) == closing
        ]
        return tuple(turn) or (message,)

    async def _retry_errand(self, message: Message, closed_at: float) -> Message:
        """Named after the outcome, so that asking twice retries once, unless that was stopped."""
        name = derive_id(message.key, closed_at)
        while True:
            errand = self._blank(message.route, "retry", name)
            earlier = await self._context.store.message(errand.key)
            ended = current_outcome(codec.decode_timeline(earlier.entries if earlier else ()))
            if ended is None or ended.outcome is not Outcome.STOPPED:
                return errand
            name = derive_id(name)

    async def _has_access(self, message: Message) -> bool:
        channel = self._engine.channels[message.route.adapter]
        paired = await self._engine.intake.is_paired(channel, message.user, None)
        return channel.policy.allows(replace(message, paired=paired))

    async def forget(self, adapter: str, chat: str) -> int:
        """Erase a chat's data, also of an adapter that is no longer configured."""
        context = self._context
        erased = await forget(context.store, adapter, chat, context.replica.clock.now())
        for runner in self._engine.scheduler.runners:
            if (runner.route.adapter, runner.route.chat) == (adapter, chat):
                runner.look_for_mail()  # It finds itself fenced, and cancels its call.
        await context.store.scrub()
        try:
            for line in list(self._engine.agents.values()):  # A reload may change them.
                if line.host:
                    await line.host.forget(adapter, chat)
        except AgentUnavailable as error:
            reason = f"the store is erased, but {error.reason}; do this again when it answers"
            raise BadInput(reason, 503) from None
        return erased

    def _blank(self, route: Route, kind: str, message_id: str) -> Message:
        channels = self._engine.channels
        if route.adapter not in channels:
            raise BadInput(f"there is no such adapter; choose from {', '.join(channels)}", 404)
        return operators_message(route, kind, message_id, self._context.replica.clock.now())

    @asynccontextmanager
    async def _message(
        self, route: Route, kind: str, message_id: str, text: str, attached: Sequence[File]
    ) -> AsyncIterator[Message]:
        """Its files are kept only if it is submitted within the block."""
        limits = self._engine.limits
        message = self._blank(route, kind, message_id)
        policy = self._engine.channels[route.adapter].policy
        if refusal := content_refusal(text, len(attached), policy):
            raise refusal_error(refusal, limits)
        if any(len(file.data) > limits.attachment for file in attached):
            raise refusal_error(Refusal.FILE_TOO_LARGE, limits)
        described = [
            await asyncio.to_thread(describe, file, message.key, limits.attachment)
            for file in attached
        ]
        message = replace(message, text=text, attachments=tuple(described))
        async with Uploads(self._context) as uploads:
            message = await uploads.put(message, attached)
            if any(file.state is FileState.GONE for file in message.attachments):
                raise refusal_error(Refusal.NO_ROOM_FOR_FILES, limits)
            yield message

    async def _submit(self, message: Message) -> tuple[str, bool]:
        channel = self._engine.channels[message.route.adapter]
        self._context.replica.watch.require_working()
        result = await self._engine.intake.submit(channel, message)
        if result is Acceptance.FULL:
            raise refusal_error(Refusal.INBOX_FULL, self._engine.limits)
        return message.key, result is Acceptance.STORED


def fresh_key() -> str:
    """An idempotency key for a caller that has none."""
    return secrets.token_hex(8)
