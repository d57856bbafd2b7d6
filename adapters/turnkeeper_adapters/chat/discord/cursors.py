"""How far the bot has read: in its session, and in each channel's history."""

from collections.abc import Mapping, Sequence
from time import time

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper import Arrival, ChatHost
from turnkeeper_adapters.chat.discord.api import position_at


class Session(Struct, frozen=True):
    """What a resume needs."""

    id: str
    url: str
    seq: int


class Channel(Struct, frozen=True, omit_defaults=True):
    """A DM, a server's channel or a thread."""

    id: str
    in_group: bool
    parent: str | None = None
    """Of a thread."""
    after: int = 0
    """Every message up to this id is stored."""
    behind: bool = False
    """Later messages may have been missed, so only reading history may move `after`."""

    @property
    def chat(self) -> str:
        return self.parent or self.id


class Cursors:
    """Changes wait here until `store` writes them, in one step with the messages that they cover.

    After a failed write this copy is ahead of the store, and must be loaded again.
    """

    def __init__(self, host: ChatHost, bot: str, stored: Mapping[str, str]) -> None:
        self.bot = bot
        self._host = host
        self._unwritten: dict[str, str] = {}
        self.session: Session | None = None
        self.first_start = position_at(time())
        """No history is read from before it."""
        self.roles: set[str] = set()
        """The roles that Discord made for the bot. They bear its name, so people mention them."""
        self.channels: dict[str, Channel] = {}
        self.behind: dict[str, None] = {}
        """The channels that are behind, in the order in which to read them."""
        for key, value in stored.items():
            self._load(key, value)

    def _load(self, key: str, value: str) -> None:
        match key.split(":"):
            case [self.bot, "session"]:
                self.session = msgspec.json.decode(value, type=Session)
            case [self.bot, "first_start"]:
                self.first_start = int(value)
            case [self.bot, "role", role]:
                self.roles.add(role)
            case [self.bot, "channel", _]:
                self._index(msgspec.json.decode(value, type=Channel))

    def begin_session(self, session: Session) -> None:
        """Nothing is replayed to a new session, so any channel may have a gap."""
        self.session = session
        self._write("first_start", self.first_start)
        self.behind.clear()
        for channel in sorted(self.channels.values(), key=lambda channel: -channel.after):
            self.put(replace(channel, behind=True))

    async def end_session(self) -> None:
        self.session = None
        await self._host.remember(f"{self.bot}:session", None)

    def reach(self, seq: int) -> None:
        if self.session and seq >= self.session.seq:
            self.session = replace(self.session, seq=seq)
            self._write("session", self.session)

    def add_role(self, role: str) -> None:
        self.roles.add(role)
        self._write(f"role:{role}", True)

    def put(self, channel: Channel) -> None:
        if channel != self.channels.get(channel.id):
            self._write(f"channel:{channel.id}", channel)
        self._index(channel)

    async def forget(self, channel_id: str) -> None:
        self.behind.pop(channel_id, None)
        if self.channels.pop(channel_id, None):
            key = f"{self.bot}:channel:{channel_id}"
            self._unwritten.pop(key, None)
            await self._host.remember(key, None)

    async def store(self, items: Sequence[Arrival]) -> None:
        values, self._unwritten = self._unwritten, {}
        await self._host.accept(items, cursor=values)
        self._host.beat()

    def _index(self, channel: Channel) -> None:
        self.channels[channel.id] = channel
        self.behind.pop(channel.id, None)
        if channel.behind:
            self.behind[channel.id] = None

    def _write(self, key: str, value: object) -> None:
        self._unwritten[f"{self.bot}:{key}"] = msgspec.json.encode(value).decode()
