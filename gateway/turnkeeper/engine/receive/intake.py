"""The way in: messages are screened and stored before their platform is acknowledged."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from turnkeeper.core import admission, rates
from turnkeeper.core.arrivals import Arrival, Bounced, Deleted, Edited, Inbound, Unreadable
from turnkeeper.core.record import codec
from turnkeeper.core.record.files import File, FileState
from turnkeeper.core.record.ids import make_key
from turnkeeper.core.record.message import (
    Command,
    Errand,
    Message,
    Refusal,
    tags,
    unreadable_message,
)
from turnkeeper.core.record.timeline import Entry, Happening, Label, Outcome
from turnkeeper.core.rules.inbox import starts_at_once
from turnkeeper.engine import pairing
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.receive import changes, tabs, talk
from turnkeeper.engine.receive.addressing import is_addressed
from turnkeeper.engine.receive.uploads import Uploads
from turnkeeper.engine.scheduler import Scheduler
from turnkeeper.engine.session.send import report_lack
from turnkeeper.ports.chat import Receipt, Status
from turnkeeper.ports.store import Acceptance, Cursor, IfIdle, Item, StoreUnavailable

_Source: TypeAlias = Inbound | Unreadable | Bounced | Message
_CHANGES = (Errand.EDIT, Errand.DELETE)
_PROMPT_ERRANDS = (Errand.BOUNCE, Errand.STOP, Errand.DISMISS, Errand.REFUND, *_CHANGES)
_ACCEPTED = Receipt(Status.ACCEPTED)
# Room past `max_queued`, so that a full inbox can still refuse visibly, and still be stopped.
_ROOM_FOR_REFUSALS = 100
_ROOM_FOR_COMMANDS = 120
# Records of messages that anybody can send: for each adapter and reason, and for one sender.
_MOST_UNANSWERED = 5000
_MOST_UNANSWERED_OF_ONE = 50


def listener_lock(adapter: str) -> str:
    return f"listen:{adapter}"


def state_space(adapter: str) -> str:
    return f"adapter:{adapter}"


class Intake:
    def __init__(self, context: Context, scheduler: Scheduler) -> None:
        self._context = context
        self._scheduler = scheduler

    async def accept(
        self,
        channel: Channel,
        items: Sequence[Arrival],
        cursor: Mapping[str, str] | None,
    ) -> list[Receipt]:
        """Store a batch for good: whatever cannot be taken is stored as a refusal."""
        self._context.replica.watch.require_working()
        async with Uploads(self._context) as uploads:
            messages: list[Message] = []
            sources = []
            for arrival in items:
                item = await self._resolved(channel, arrival, messages)
                sources.append(item)
                message = await self._admit(channel, item, items, messages)
                if isinstance(item, Inbound) and message.attachments:
                    message = await uploads.put(message, admission.files_of(item, channel.policy))
                elif message.refusal is Refusal.NOT_ALLOWED:
                    message = await self._with_pairing_code(channel, message)
                messages.append(message)
            return await self._store_all(channel, sources, messages, cursor)

    async def _resolved(self, channel: Channel, item: Arrival, before: list[Message]) -> _Source:
        if not isinstance(item, Edited | Deleted):
            return item
        context = self._context
        return await changes.resolve(
            context.store, channel, item, before, context.replica.clock.now()
        )

    async def _store_all(
        self,
        channel: Channel,
        items: Sequence[_Source],
        messages: list[Message],
        cursor: Mapping[str, str] | None,
    ) -> list[Receipt]:
        entries = [
            self._item(channel, message, item)
            for message, item in zip(messages, items, strict=True)
        ]
        results = await self._store(channel, messages, entries, cursor)
        # What the inbox turned away becomes a refusal with a notice, and failing that, without.
        for with_notice in (True, False):
            full = [n for n, result in enumerate(results) if result is Acceptance.FULL]
            if not full:
                break
            for n in full:
                messages[n] = admission.refused(messages[n], Refusal.INBOX_FULL)
            again = [messages[n] for n in full]
            entries = [
                queued(m, channel.policy.max_queued) if with_notice else closed(m) for m in again
            ]
            for n, result in zip(
                full, await self._store(channel, again, entries, cursor), strict=True
            ):
                results[n] = result
        return list(map(_receipt, messages, results))

    async def offer(self, channel: Channel, item: Inbound) -> Receipt:
        """Store one message, or nothing at all if its sender can fix it or come again."""
        self._context.replica.watch.require_working()
        message = await self._admit(channel, item, (), ())
        if message.refusal in (Refusal.TOO_FAST, Refusal.STILL_TOO_FAST):
            rate = channel.policy.rate
            wait = await tabs.wait_for_room(self._context.store, message, rate) if rate else None
            return Receipt(Status.BUSY, Refusal.TOO_FAST, wait)
        if message.refusal and message.refusal not in admission.UNANSWERED:
            return Receipt(Status.REFUSED, message.refusal)
        async with Uploads(self._context) as uploads:
            if message.attachments:
                if any(file.state is FileState.GONE for file in message.attachments):
                    return Receipt(Status.REFUSED, Refusal.FILE_TOO_LARGE)
                message = await uploads.put(message, admission.files_of(item, channel.policy))
                if any(file.state is FileState.GONE for file in message.attachments):
                    return Receipt(Status.BUSY, Refusal.NO_ROOM_FOR_FILES)
            entry = self._item(channel, message, item)
            [result] = await self._store(channel, [message], [entry], None)
        if result is Acceptance.FULL:
            return Receipt(Status.BUSY, Refusal.INBOX_FULL)
        return _receipt(message, result)

    async def submit(self, channel: Channel, message: Message) -> Acceptance:
        """Store a message of the operator's or an agent's, which needs no screening."""
        [result] = await self._store(
            channel, [message], [queued(message, channel.policy.max_queued)], None
        )
        return result

    async def _admit(
        self, channel: Channel, item: _Source, batch: Sequence[Arrival], before: Sequence[Message]
    ) -> Message:
        now = self._context.replica.clock.now()
        if isinstance(item, Message):
            return item
        if isinstance(item, Unreadable):
            return admission.unreadable(channel.name, item, now)
        if isinstance(item, Bounced):
            report_lack(self._context, channel, item.reason, item.fix)
            reason = self._context.redact(item.reason)
            return admission.bounce(channel.name, replace(item, reason=reason), now)
        store, policy = self._context.store, channel.policy
        addressed = item.update is not None or await is_addressed(
            store, channel, item, batch, before, now
        )
        paired = (addressed or policy.group_context > 0) and await self.is_paired(
            channel, item.user, item.chat if item.in_group else None
        )
        admit = partial(
            admission.admit,
            channel.name,
            item,
            policy,
            now,
            addressed=addressed,
            paired=paired,
        )
        # Hashing a file's bytes is too slow for the event loop.
        files = admission.files_of(item, policy) if item.attachments or item.context else ()
        has_bytes = files and any(isinstance(file, File) for file in files)
        message = await asyncio.to_thread(admit) if has_bytes else admit()
        if policy.traits.most_in_a_row and message.refusal not in admission.UNANSWERED:
            message = await tabs.within_row(store, message, policy.traits.most_in_a_row)
        if policy.rate and rates.counts(message):
            message = await tabs.within_rate(store, message, policy.rate)
        if policy.group_context and message.in_group and message.is_speech and not message.refusal:
            message = await talk.with_talk(store, message, before, policy.group_context)
        return message

    async def is_paired(self, channel: Channel, user: str, group: str | None) -> bool:
        """Whether pairing lets in somebody whom the config does not."""
        if not channel.settings.pairing or channel.policy.lists(user, group):
            return False
        return await pairing.is_paired(self._context.store, channel.name, user)

    async def _with_pairing_code(self, channel: Channel, message: Message) -> Message:
        is_quiet = message.update and message.update.is_quiet
        if not channel.settings.pairing or message.in_group or is_quiet:
            return message
        code = await pairing.code_for(
            self._context.store, channel.name, message.user, message.key, message.received_at
        )
        return replace(message, refusal=Refusal.UNPAIRED, text=code) if code else message

    def _item(self, channel: Channel, message: Message, source: _Source) -> Item:
        if message.refusal not in admission.UNANSWERED:
            return queued(message, channel.policy.max_queued)
        detail = (
            self._context.redact(source.reason) if isinstance(source, Unreadable | Bounced) else ""
        )
        item, quotas = closed(message, detail), _quotas(message)
        if talk.is_talk(message):
            quotas[talk.tag(message)] = channel.policy.group_context
        return replace(item, tags=(*item.tags, *quotas), quotas=tuple(quotas.items()))

    async def _store(
        self,
        channel: Channel,
        messages: Sequence[Message],
        items: Sequence[Item],
        values: Mapping[str, str] | None,
    ) -> list[Acceptance]:
        context, name = self._context, channel.name
        cursor = Cursor(listener_lock(name), state_space(name), values) if values else None
        claim = self._scheduler.takes_new(name, messages)
        items = list(map(partial(self._for_now, channel, claim), messages, items))
        marked, accepted = [str(item.session) for item in items if item.if_idle], None
        try:
            accepted = await context.store.accept(
                context.replica.id, items, claim=claim, cursor=cursor
            )
        except StoreUnavailable as error:
            context.replica.report(error)
            raise
        finally:
            self._scheduler.end_promises(marked, is_confirmed=accepted is not None)
        self._scheduler.take(accepted)
        for message, item, result in zip(messages, items, accepted.results, strict=True):
            if item.session is None and result is Acceptance.STORED:
                context.metrics.outcomes[name, Outcome.REFUSED].inc()
                self._log_refusal(message)
        return list(accepted.results)

    def _for_now(self, channel: Channel, claim: bool, message: Message, item: Item) -> Item:
        """Where a turn could start at once, storing its message can mark it too."""
        runner = self._scheduler.runner(item.session or "")
        if runner and runner.runs_from_inbox:  # That message is not one of `max_queued`.
            return replace(item, inbox_limit=item.inbox_limit + 1)
        if not (claim and item.session and starts_at_once(message, channel.policy)):
            return item
        if not (promised := self._scheduler.promise_room(message.route)):
            return item
        agent, line = promised
        mail = codec.encode(replace(message, marked_for=agent))
        return replace(item, if_idle=IfIdle(mail, Label.IN_FLIGHT.value, line.settings.history))

    def _log_refusal(self, message: Message) -> None:
        log = self._context.log
        chatter = message.refusal in (Refusal.NOT_ADDRESSED, Refusal.FROM_BOT)
        (log.debug if chatter else log.info)(
            "refused", message=message.key, user=message.user, reason=message.refusal
        )


def _quotas(message: Message) -> dict[str, int]:
    """Kept apart, so that neither a busy group nor one flooder pushes out a stranger's refusal."""
    kind = f"refused:{make_key(message.route.adapter, str(message.refusal))}"
    if message.refusal not in (Refusal.NOT_ALLOWED, Refusal.FROM_BOT, Refusal.STILL_TOO_FAST):
        return {kind: _MOST_UNANSWERED}
    return {f"{kind}/{message.user}": _MOST_UNANSWERED_OF_ONE, kind: _MOST_UNANSWERED}


def _receipt(message: Message, result: Acceptance) -> Receipt:
    if message.refusal:
        return Receipt(Status.REFUSED, message.refusal)
    return _ACCEPTED if result is Acceptance.STORED else Receipt(Status.DUPLICATE)


def queued(message: Message, max_queued: int) -> Item:
    room = max_queued
    acts_at_once = message.command and message.command is not Command.RETRY
    if acts_at_once or message.agent or message.errand in _PROMPT_ERRANDS:
        room += _ROOM_FOR_COMMANDS
    elif message.refusal:
        room += _ROOM_FOR_REFUSALS
    return Item(
        key=message.key,
        body=codec.encode(message),
        entry=codec.encode(Entry(message.received_at, Happening.RECEIVED)),
        tags=tags(message),
        session=message.route.key,
        inbox_limit=room,
        label=None if message.errand in _CHANGES else str(Label.QUEUED),
    )


def closed(message: Message, detail: str = "") -> Item:
    """A refusal that is only recorded."""
    reason = str(message.refusal)
    entry = Entry(message.received_at, Happening.CLOSED, reason, Outcome.REFUSED, detail=detail)
    return Item(
        key=message.key, body=codec.encode(message), entry=codec.encode(entry), tags=tags(message)
    )


def tombstone(message: Message, now: float) -> Item:
    """Nothing of a message but its key, so that it still counts as seen."""
    entry = Entry(now, Happening.CLOSED, "the chat was forgotten", Outcome.STOPPED)
    body = codec.encode(unreadable_message(message.key, message.route))
    return Item(key=message.key, body=body, entry=codec.encode(entry))
