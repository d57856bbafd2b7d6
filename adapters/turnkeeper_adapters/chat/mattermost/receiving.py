"""One connection: catch-up, then the socket's events, in order.

The server answers a ping behind all that it has sent before. So once the answer is read, whatever
was published up to the time in it is stored, and that time is the cursor for all channels.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import count
from time import monotonic

from turnkeeper import Arrival, ChatHost, TryLater
from turnkeeper_adapters.chat.mattermost.api import BAD_TOKEN, Api, time_of, tolerant
from turnkeeper_adapters.chat.mattermost.history import History
from turnkeeper_adapters.chat.mattermost.posts import Reader
from turnkeeper_adapters.kit import Json, Socket, Unreachable, child, number, open_socket, string

_OVERLAP = 30_000
"""A post gets its time before it is saved and published, so it may come after a later one."""
_GREETING_DEADLINE = 10.0


@asynccontextmanager
async def connect(api: Api, host: ChatHost) -> AsyncIterator[tuple[Socket, int, int]]:
    """A socket that has answered, the server's time then, and the number of its next event."""
    url = f"{api.root}/websocket"
    try:
        async with open_socket(host, "Mattermost", url, headers=api.headers) as socket:
            await socket.send({"seq": 1, "action": "ping"})
            expected = 0
            while (frame := await socket.receive(_GREETING_DEADLINE)) is not None:
                if now := _server_time(frame):
                    yield socket, now, expected
                    return
                expected += "event" in frame  # Catch-up brings what it says.
            raise Unreachable("Mattermost's socket does not answer; check the network")
    except Unreachable as error:
        raise TryLater(f"{error.reason}, and that any proxy passes WebSockets on") from None


async def receive(api: Api, host: ChatHost, heartbeat: float) -> None:
    """Returns when an event was lost, which the next connection's catch-up makes good."""
    reader = Reader(api, await api.me(afresh=True))
    history = History(api, host, reader)
    async with connect(api, host) as (socket, now, expected):
        events = _Events(host, reader, history, now, expected)
        await events.catch_up()
        for seq in count(2):
            await socket.send({"seq": seq, "action": "ping"})
            ends = monotonic() + heartbeat
            while (left := ends - monotonic()) > 0:
                if (frame := await socket.receive(left)) and not await events.take(frame):
                    return
            history.report()  # The others have been served, and the next connection tries again.


class _Events:
    def __init__(
        self, host: ChatHost, reader: Reader, history: History, now: int, expected: int
    ) -> None:
        self._host = host
        self._reader = reader
        self._history = history
        self._key = f"reached/{reader.bot}"
        self._expected = expected
        self._first_start = self._reached = self._before_any_gap = now

    async def catch_up(self) -> None:
        stored = await self._host.recall(self._key) or f"{self._reached} {self._reached}"
        first_start, reached, *latest = stored.split()
        self._first_start = int(first_start)
        self._reader.latest.extend(latest)
        since = max(self._first_start, int(reached) - _OVERLAP)
        await self._history.read_since(since, self._cursor())

    async def take(self, frame: Json) -> bool:
        """Says whether all events so far have come."""
        if now := _server_time(frame):
            await self._store([], now)
        elif "event" in frame:
            if number(frame, "seq") != self._expected:
                await self._store([], self._before_any_gap)
                return False
            if frame["event"] in ("posted", "post_edited", "post_deleted"):
                await self._take_post(frame["event"], child(frame, "data"))
            self._expected, self._before_any_gap = self._expected + 1, self._reached
        self._history.beat()
        return True

    async def _take_post(self, event: str, data: Json) -> None:
        post = tolerant(string(data, "post").encode())
        channel, made = string(post, "channel_id"), time_of(post)
        if string(data, "channel_type") == "D":
            self._reader.direct.add(channel)
        if event == "post_deleted":
            post["delete_at"] = made  # It comes as it was before.
        if channel in self._history.failing:  # Its history brings this too, and in order.
            return
        if items := await self._reader.items([post], made - (event == "posted")):
            await self._store(items, self._reached)

    async def _store(self, items: Sequence[Arrival], reached: int) -> None:
        self._reached = reached
        await self._host.accept(items, cursor=self._cursor())

    def _cursor(self) -> dict[str, str]:
        return {self._key: f"{self._first_start} {self._reached} {' '.join(self._reader.latest)}"}


def _server_time(frame: Json) -> int | None:
    if number(child(frame, "error"), "status_code") == 401:  # The socket itself stays open.
        raise TryLater(BAD_TOKEN)
    return number(child(frame, "data"), "server_time") if "seq_reply" in frame else None
