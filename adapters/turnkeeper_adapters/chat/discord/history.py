"""Catching up from channel history on what was written between two sessions."""

from time import monotonic, time

from msgspec.structs import replace

from turnkeeper import ChatHost, PlatformError, Rejected, TryLater
from turnkeeper_adapters.chat.discord.api import PAGE, Api, Gone, position, position_at, snowflake
from turnkeeper_adapters.chat.discord.cursors import Cursors
from turnkeeper_adapters.chat.discord.inbound import HAS_MESSAGES, describe_channel
from turnkeeper_adapters.chat.discord.reading import Reader
from turnkeeper_adapters.kit import CatchUp, Json, Page, children, iso_moment, number, string

_PACE = 0.1  # Leaves most of the 50 requests a second to answers.
_PAUSE_AFTER_FAILURE = 5.0
_PAGES_BEFORE_LIVE = 10


class History(CatchUp[str]):
    """Reads a page at a time between live events, so that one long gap holds up no other chat."""

    def __init__(self, api: Api, host: ChatHost, cursors: Cursors, reader: Reader) -> None:
        super().__init__(host)
        self._api = api
        self._cursors = cursors
        self._reader = reader
        self._due = 0.0
        self._failing: set[str] = set()
        self._latest: dict[str, int] = {}
        """The last message of each channel in which a survey showed a gap."""

    @property
    def due_in(self) -> float | None:
        return max(self._due - monotonic(), 0) if self._cursors.behind else None

    def survey(self, guild: Json) -> None:
        """A server names each channel's last message, which shows gaps even in ones new to us."""
        joined = iso_moment(string(guild, "joined_at")) or 0
        floor = max(self._cursors.first_start, position_at(joined))
        for data in children(guild, "channels") + children(guild, "threads"):
            if not snowflake(data) or number(data, "type") not in HAS_MESSAGES:
                continue
            known = self._cursors.channels.get(snowflake(data))
            after = max(known.after if known else 0, floor)
            behind = position(data, "last_message_id") > after
            if behind:
                self._latest[snowflake(data)] = position(data, "last_message_id")
            if known or behind:
                self._cursors.put(replace(describe_channel(data), after=after, behind=behind))

    async def step(self) -> None:
        await self.read(next(iter(self._cursors.behind)), most_pages=1)

    async def before_live(self, channel_id: str) -> None:
        """Close a channel's gap now, to keep its order. If that fails, the live one goes first."""
        if channel_id in self._cursors.behind and channel_id not in self._failing:
            await self.read(channel_id, most_pages=_PAGES_BEFORE_LIVE)

    async def cursor(self, stream: str) -> str:
        return str(self._cursors.channels[stream].after)

    async def page(self, stream: str, after: str | None) -> Page[str]:
        channel = self._cursors.channels[stream]
        messages = await self._api.read_page(stream, after=channel.after)
        latest = self._latest.get(stream, 0)
        if not messages and latest > channel.after and await self._api.withholds(stream, latest):
            self.host.warn("the bot lacks Read Message History", chat=stream)
            self.host.report(
                "messages were missed in a channel whose history the bot may not read",
                "Grant it Read Message History in each channel that the log names.",
            )
        items = await self._reader.read(messages, channel, self._cursors)
        end = max([channel.after, *map(position, messages)])
        return Page(items, str(end), more=len(messages) >= PAGE)

    async def store(self, stream: str, page: Page[str]) -> None:
        self._failing.discard(stream)
        await self._move(stream, page)
        self._due = monotonic() + _PACE

    async def failed(self, stream: str, error: PlatformError) -> None:
        pause = _PACE
        if isinstance(error, Gone):
            await self._cursors.forget(stream)
        elif isinstance(error, Rejected):
            self.host.warn("history is closed to the bot", chat=stream, reason=error.reason)
            # Should the bot be let in later, it must not answer what was said without it.
            await self._move(stream, Page(cursor=str(position_at(time()) - 1)))
        else:
            if stream not in self._failing:
                self.host.warn("cannot read history yet", chat=stream, reason=error.reason)
            self._failing.add(stream)
            self._cursors.put(self._cursors.channels[stream])  # To the back of the line.
            told = error.retry_after if isinstance(error, TryLater) else None
            pause = told or _PAUSE_AFTER_FAILURE
        self._due = monotonic() + pause

    async def _move(self, stream: str, page: Page[str]) -> None:
        channel = self._cursors.channels[stream]
        after = int(page.cursor or channel.after)
        self._cursors.put(replace(channel, after=after, behind=page.more))
        await self._cursors.store(page.items)
