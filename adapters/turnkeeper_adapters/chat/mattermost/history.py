"""Reading what was missed in the channels that have news."""

from contextlib import suppress
from functools import partial

from turnkeeper import ChatHost, TryLater, Unconfirmed
from turnkeeper_adapters.chat.mattermost.api import CUT_OFF, Api, Refused, time_of
from turnkeeper_adapters.chat.mattermost.posts import Reader, is_system
from turnkeeper_adapters.kit import Json, Page, Sweep, child, string

_PAGING: Json = {"per_page": 100, "skipFetchThreads": "true"}
_DEADLINE = 10.0
_JOINS = ("system_join_channel", "system_join_team")


class History(Sweep):
    """A channel's cursor is a time and, within a long backlog, the id of a post of that time."""

    def __init__(self, api: Api, host: ChatHost, reader: Reader) -> None:
        super().__init__(host, reader.bot)
        self._api = api
        self._reader = reader

    async def read_since(self, since: int, cursor: dict[str, str]) -> None:
        channels = await self._api.channels()
        self._reader.direct |= {key for key, it in channels.items() if it.get("type") == "D"}
        news = [key for key, it in channels.items() if time_of(it, "last_post_at") > since]
        await self.sweep(channels, news, str(since), cursor)

    def report(self) -> None:
        """Raises for a channel that is still behind, so that health shows it."""
        for channel, error in self.failing.items():
            fix = "; let the bot read it, or remove the bot" if isinstance(error, Refused) else ""
            reason = f"cannot catch up on the channel {channel}: {error.reason}{fix}"
            raise TryLater(reason, retry_after=0)

    async def page(self, stream: str, after: str | None) -> Page[str]:
        time, _, anchor = (after or "0").partition(" ")
        since = int(time)
        if anchor:
            posts = await self._posts(stream, after=anchor)
        elif changed := await self._changed(stream, since):
            return Page(await self._reader.items(changed, max(since, self._joined(changed))))
        else:
            posts = await self._oldest_page(stream, since)
        if not posts:  # The anchor may have been erased, so the time has the last word.
            return Page(cursor=time, more=True)
        since, last = max(since, self._joined(posts)), posts[-1]
        # `after` passes over all posts of its anchor's time, and the page may end among them.
        end = next((it for it in reversed(posts) if time_of(it) < time_of(last)), last)
        cursor = f"{max(since, time_of(end))} {end['id']}"
        return Page(await self._reader.items(posts, since), cursor, more=True)

    async def _changed(self, channel: str, since: int) -> list[Json]:
        """All that was made, edited or deleted after a time, if one call can list it."""
        with suppress(Unconfirmed):  # Too slow or too large.
            if len(posts := await self._posts(channel, since=since)) < CUT_OFF:
                return posts
        return []

    async def _oldest_page(self, channel: str, since: int) -> list[Json]:
        """Pages are found only from a post, so this goes back from the newest, and keeps none."""
        page = await self._posts(channel)
        if not page or time_of(page[-1]) <= since:
            return []
        while time_of(page[0]) > since and not self._joined(page):
            anchor = next((it for it in page if time_of(it) > time_of(page[0])), page[0])
            if not (older := await self._posts(channel, before=anchor["id"])):
                break
            page = older
        return page

    async def _posts(self, channel: str, **where: str | int) -> list[Json]:
        path = f"/channels/{channel}/posts"
        return await self.patiently(partial(self._api.posts, path, _DEADLINE, **_PAGING, **where))

    def _joined(self, posts: list[Json]) -> int:
        """When the bot last came into the channel, if these posts tell."""
        times = [
            time_of(post)
            for post in filter(is_system, posts)
            if string(child(post, "props"), "addedUserId") == self._reader.bot
            or (post["type"] in _JOINS and string(post, "user_id") == self._reader.bot)
        ]
        return max(times, default=0)
