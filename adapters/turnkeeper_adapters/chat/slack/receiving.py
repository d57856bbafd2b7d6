"""The one way into the store, for live events and for history alike.

Slack repeats an event for about five minutes and promises no order, so an event says nothing about
the messages before it. It may therefore begin a cursor, but only a reading of history moves one.
Whatever is read twice, the store drops as a repeat.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from decimal import Decimal
from time import monotonic, time
from typing import NoReturn

from msgspec.structs import replace

from turnkeeper import (
    Arrival,
    ChatClosed,
    ChatHost,
    Edited,
    Inbound,
    PlatformError,
    Refusal,
    TryLater,
)
from turnkeeper_adapters.chat.slack import details, events, quotes
from turnkeeper_adapters.chat.slack.api import Bot, WebApi
from turnkeeper_adapters.chat.slack.cursors import MOST_CURSORS, Cursors, Stream
from turnkeeper_adapters.chat.slack.errors import BadToken, NotGranted, Refused
from turnkeeper_adapters.chat.slack.patience import LEAST_OF_USE, Patience
from turnkeeper_adapters.chat.slack.stamps import time_of, timestamp
from turnkeeper_adapters.kit import CatchUp, Json, Page, child, children, number, string

_MOST_PAGES = 5
_HOLD_LIVE = 1.5
"""How long a live message waits for those that were missed before it."""
_READ_AT_ONCE = 10
_HURRIED_PAUSE = 1.5
"""Slack allows 50 readings a minute, and live messages and look-ups need some of them."""
_LONGEST_WAIT = 120.0
_UNHEARD = (Refusal.NOT_ADDRESSED, Refusal.NOT_ALLOWED, Refusal.FROM_BOT, Refusal.UNREADABLE)
_USE_A_THREAD = (
    "I did not act on that: in a channel, each conversation is a thread, and a slash command "
    "cannot reach one. Mention me in the thread, followed by your words or by a command such as "
    "/stop, /new, /retry, /status or /help."
)


class Receiver(CatchUp[Stream]):
    at_once = 1
    """How many of a socket's envelopes may wait for their acknowledgement."""

    def __init__(
        self,
        api: WebApi,
        host: ChatHost,
        catch_up: float,
        recheck: float,
        people: details.Details,
        command: str | None = None,
        *,
        keeps_talk: bool = False,
    ) -> None:
        super().__init__(host)
        self._api = api
        self._catch_up = catch_up
        self._recheck = recheck
        self._command = command
        self._cursors = Cursors(host, api)
        self._details = people
        self._keeps_talk = keeps_talk
        self._patience = Patience()
        self._limited_until = 0.0
        self._in_order = asyncio.Lock()
        self._has_failed = False
        """Whether this round left a stream for which another try soon might do better."""
        self._joined: set[Stream] = set()
        """The streams whose live messages need no longer wait for history."""

    async def take(self, payload: Json) -> Json | None:
        """Store a delivery. Returns what its acknowledgement should say, if anything."""
        async with self._in_turn() as bot:
            if not (message := events.message_in(payload)):
                await self._take_other(payload, bot)
            elif events.is_change(message):
                await self._take_change(message, bot)
            else:
                await self._take_message(message, bot)
        return {"text": _USE_A_THREAD} if events.is_channel_command(payload) else None

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[Bot]:
        try:
            async with self._in_order:
                yield await self._api.bot()
        except BaseException:
            self._joined.clear()  # This one is now missing too.
            raise

    @asynccontextmanager
    async def catching_up(self) -> AsyncIterator[asyncio.TaskGroup]:
        """Read history beside the body, which receives live events. Either may fail both."""
        self._joined.clear()
        try:
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(self._keep_up())
                yield tasks
                reading.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _keep_up(self) -> NoReturn:
        """Read every followed stream, the liveliest at once, and then again at leisure."""
        at_once, pause = _READ_AT_ONCE, min(self._recheck / 100, _HURRIED_PAUSE)
        while True:
            self._has_failed = False
            for count, stream in enumerate(await self._cursors.prune()):
                await asyncio.sleep(0 if count < at_once else pause)
                async with self._in_order:  # A live delivery goes first.
                    pass
                await self.read(stream)
            at_once, pause = 1, self._recheck / 100
            await asyncio.sleep(self._recheck / 10 if self._has_failed else self._recheck)

    async def failed(self, stream: Stream, error: PlatformError) -> None:
        """Only a bad token stops the live events."""
        if isinstance(error, BadToken):
            raise error
        self.host.warn("cannot catch up", chat=stream.channel, reason=error.reason)
        if isinstance(error, NotGranted):
            self.host.report(f"missed messages cannot be read: {error.cause}", error.fix)
        thread_is_gone = isinstance(error, Refused) and error.code == "thread_not_found"
        if isinstance(error, ChatClosed) or (stream.thread and thread_is_gone):
            await self._cursors.forget(stream)
        else:
            self._has_failed = True

    async def _take_other(self, payload: Json, bot: Bot) -> None:
        item = events.interaction(payload, bot, self._command)
        if isinstance(item, Inbound):
            with self._patience.spending(details.DEADLINE) as seconds:
                await self._details.names([item.user], seconds)
            item = self._with_sender(item)
        await self.host.accept([item])

    async def _take_change(self, event: Json, bot: Bot) -> None:
        item = events.change(event, bot)
        if isinstance(item, Edited):
            with self._patience.spending(details.DEADLINE) as seconds:
                message = await self._detailed(item.message, events.subject_of(event), bot, seconds)
            item = replace(item, message=message)
        if item:
            await self.host.accept([item])

    async def _take_message(self, message: Json, bot: Bot) -> None:
        channel = string(message, "channel")
        item = events.translate(message, channel, bot, {})
        if isinstance(item, Inbound):
            # The channel comes first: the mention that began this thread may have been missed.
            await self._join([Stream(channel), Stream(channel, events.parent_of(message))])
            with self._patience.spending(details.DEADLINE) as seconds:
                item = await self._detailed(item, message, bot, seconds)
        if item:
            heard = await self._store([item])
            if heard or not events.is_direct(channel):
                await self._cursors.begin(Stream(channel), timestamp(message))

    async def _join(self, streams: Sequence[Stream]) -> None:
        """Store what was missed in these streams. Failing that, it comes later, out of order."""
        with self._patience.spending(_HOLD_LIVE) as seconds, suppress(TimeoutError, PlatformError):
            if not seconds or self._limited_until > monotonic() + seconds:
                return
            async with asyncio.timeout(seconds):
                for stream in streams:
                    if stream not in self._joined:
                        self._mark_joined(stream)
                        await self.read_or_raise(stream)

    def _mark_joined(self, stream: Stream) -> None:
        if len(self._joined) > 10 * MOST_CURSORS:
            self._joined.clear()
        self._joined.add(stream)

    async def cursor(self, stream: Stream) -> str | None:
        return await self._cursors.get(stream)

    async def page(self, stream: Stream, after: str | None) -> Page[Stream]:
        """All that was missed at once, since Slack lists a channel from its newest message back."""
        if not (after and (messages := await self._history(stream, after))):
            return Page()
        items = await self._missed(messages, stream.channel, await self._api.bot())
        parents = [timestamp(m) for m in messages if number(m, "reply_count")]
        threads = [(Stream(stream.channel, ts), ts) for ts in parents if not stream.thread]
        return Page(items, timestamp(messages[-1]), threads=threads)

    async def _missed(self, messages: Sequence[Json], channel: str, bot: Bot) -> Sequence[Arrival]:
        items: list[Arrival | None] = []
        for message in messages:
            item = events.translate(message, channel, bot, {})
            if isinstance(item, Inbound):
                item = await self._detailed(item, message, bot, details.DEADLINE)
            items.append(item)
            # It may have come live, and been changed while no events did.
            if isinstance(item, Inbound) and (at := timestamp(child(message, "edited"))):
                items.append(Edited(id=at, message=item, at=time_of(at)))
        return [item for item in items if item]

    async def store(self, stream: Stream, page: Page[Stream]) -> None:
        """It does not beat, since history says nothing of the socket."""
        await self._store(page.items)
        if page.cursor and await self.cursor(stream):
            await self._cursors.move(stream, page.cursor)

    async def _history(self, stream: Stream, after: str) -> list[Json]:
        """The messages after a time, oldest first, as far as the bounds allow."""
        oldest = max(after, f"{max(time() - self._catch_up, 0):.6f}", key=Decimal)
        found: dict[Decimal, Json] = {}
        cursor = ""
        for _ in range(_MOST_PAGES):
            page, cursor = await self._page(stream, oldest, cursor)
            for message in children(page, "messages"):
                if ts := timestamp(message):
                    found[Decimal(ts)] = message
            if not cursor:
                break
        else:
            self.host.warn("too many messages to catch up on", chat=stream.channel)
        # A thread's parent is listed whatever the range.
        return [found[ts] for ts in sorted(found) if ts > Decimal(oldest)]

    async def _page(self, stream: Stream, oldest: str, cursor: str) -> tuple[Json, str]:
        """Waits out the rate limit, since a reading that began again might never reach its end."""
        while True:
            try:
                return await self._api.page(*stream, oldest, cursor)
            except TryLater as error:
                if error.retry_after is None:
                    raise
                wait = min(max(error.retry_after, 0.1), _LONGEST_WAIT)
                self._limited_until = monotonic() + wait
                await asyncio.sleep(wait)

    async def _store(self, items: Sequence[Arrival]) -> bool:
        """Store, and follow each thread in which the bot was spoken to. Says if it ever was."""
        if not items:
            return False
        heard = False
        for item, receipt in zip(items, await self.host.accept(items), strict=True):
            if isinstance(item, Inbound) and receipt.refusal not in _UNHEARD:
                heard = True
                if item.thread and self._follows_thread(item):
                    await self._cursors.begin(Stream(item.chat, item.thread), item.id)
        return heard

    def _follows_thread(self, item: Inbound) -> bool:
        return True

    async def _detailed(self, item: Inbound, message: Json, bot: Bot, seconds: float) -> Inbound:
        """With its names and, if it calls the bot into a thread, that thread's parent."""
        is_reply = item.thread not in (None, item.id)
        if item.from_bot or not (item.addressed or is_reply or self._keeps_talk):
            return item
        clock, ids = asyncio.get_running_loop().time, quotes.ids_in(message)
        ends_at = clock() + seconds
        calls_in = is_reply and item.addressed and not item.context
        parent, names = await asyncio.gather(
            self._new_parent(item, seconds if calls_in else 0), self._details.names(ids, seconds)
        )
        named = events.translate(message, item.chat, bot, names)
        assert isinstance(named, Inbound)
        if parent:
            left = ends_at - clock()
            names = await self._details.names(quotes.ids_in(parent), left * (left >= LEAST_OF_USE))
            named = replace(named, context=(quotes.cited("reply", parent, bot, names),))
        return self._with_sender(named)

    async def _new_parent(self, item: Inbound, seconds: float) -> Json:
        thread = Stream(item.chat, item.thread)
        if not (seconds and item.thread) or await self._cursors.get(thread):
            return {}
        return await self._details.parent(item.chat, item.thread, seconds)

    def _with_sender(self, item: Inbound) -> Inbound:
        profile = self._details.profile(item.user)
        return replace(
            item,
            user_name=profile.name or item.user_name,
            handle=profile.handle or item.handle,
            language=profile.language,
        )
