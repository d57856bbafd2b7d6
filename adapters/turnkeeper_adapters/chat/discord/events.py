"""Storing each event of the socket, together with the cursors that it moves."""

from collections import deque
from collections.abc import Sequence
from urllib.parse import quote

from msgspec.structs import replace

from turnkeeper import (
    Arrival,
    ChatHost,
    Deleted,
    Edited,
    Inbound,
    PlatformError,
    Rejected,
    Unreadable,
)
from turnkeeper_adapters.chat.discord import inbound
from turnkeeper_adapters.chat.discord.api import Api, is_snowflake, position, snowflake
from turnkeeper_adapters.chat.discord.connection import PULSE, Connection, Event
from turnkeeper_adapters.chat.discord.cursors import Channel, Cursors, Session
from turnkeeper_adapters.chat.discord.history import History
from turnkeeper_adapters.chat.discord.reading import Reader
from turnkeeper_adapters.kit import Json, child, children, field, iso_moment, number, string

_HOUSEKEEPING = ("RESUMED", "GUILD_", "CHANNEL_", "THREAD_", "STAGE_", "VOICE_")
_COMMAND, _PRESS = 2, 3
_NOTED = {
    _PRESS: {"type": 6},  # Ends the button's spinner, and shows nothing.
    _COMMAND: {"type": 4, "data": {"content": "Received.", "flags": 64}},  # Only its user sees it.
}
_PRESS_DEADLINE = 3.0
_OWN_MESSAGES_KNOWN = 1000


class Events:
    def __init__(self, api: Api, host: ChatHost, cursors: Cursors, reader: Reader) -> None:
        self._api = api
        self._host = host
        self._cursors = cursors
        self._reader = reader
        self._history = History(api, host, cursors, reader)
        self._own: deque[str] = deque(maxlen=_OWN_MESSAGES_KNOWN)
        """The bot's latest messages, since a deletion does not say whose it was."""

    async def receive(self, connection: Connection) -> None:
        """Ends only by raising."""
        admitted = False  # Discord answers heartbeats even on a socket that it is about to refuse.
        while True:
            event = await connection.next(self._history.due_in if admitted else None)
            if event is PULSE:
                if admitted:
                    self._host.beat()
            elif event:
                await self._store(event)
                admitted = True
                if session := self._cursors.session:
                    connection.stored_seq = session.seq
            if admitted and self._history.due_in == 0:
                await self._history.step()

    async def _store(self, event: Event) -> None:
        items = await self._apply(event)
        self._cursors.reach(event.seq)
        await self._cursors.store(items)
        if any(isinstance(item, Inbound) and item.is_press for item in items):
            await self._answer_press(event.data)

    async def _apply(self, event: Event) -> Sequence[Arrival]:
        data, cursors = event.data, self._cursors
        match event.kind:
            case "READY":
                url = string(data, "resume_gateway_url")
                cursors.begin_session(Session(string(data, "session_id"), url, event.seq))
            case "GUILD_CREATE":
                self._on_guild(data)
            case "CHANNEL_DELETE" | "THREAD_DELETE":
                await cursors.forget(snowflake(data))
            case "MESSAGE_CREATE":
                return await self._on_message(event)
            case "MESSAGE_UPDATE":
                return await self._on_update(data)
            case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK":
                return self._on_deletion(data)
            case "INTERACTION_CREATE":
                channel = await self._channel(data) if number(data, "type") in _NOTED else None
                item = inbound.from_interaction(data, channel, cursors.bot) if channel else None
                return [item or self._unreadable(event, "an interaction of an unknown kind")]
            case kind if not kind.startswith(_HOUSEKEEPING):
                return [self._unreadable(event, "an event of an unknown kind")]
        return []

    def _on_guild(self, guild: Json) -> None:
        self._history.survey(guild)
        for role in children(guild, "roles"):
            if snowflake(role) and snowflake(child(role, "tags"), "bot_id") == self._cursors.bot:
                self._cursors.add_role(snowflake(role))

    async def _on_message(self, event: Event) -> Sequence[Arrival]:
        cursors, message = self._cursors, event.data
        if not (channel := await self._channel(message)):
            reason = "a malformed message, or one in a channel that is gone"
            return [self._unreadable(event, reason)]
        if snowflake(child(message, "author")) == cursors.bot:
            self._own.append(snowflake(message))
        cursors.put(channel)
        await self._history.before_live(channel.id)
        if (current := cursors.channels.get(channel.id)) and not current.behind:
            cursors.put(replace(current, after=max(current.after, position(message))))
        return await self._reader.read([message], current or channel, cursors)

    async def _on_update(self, message: Json) -> list[Edited]:
        """A link preview or a pin leaves the time of the last edit alone, so it is no new one."""
        at = iso_moment(string(message, "edited_timestamp"))
        is_whole = "content" in message and not child(message, "author").get("bot")
        if not (at and is_whole and (channel := await self._channel(message))):
            return []
        await self._history.before_live(channel.id)
        item = await self._reader.read_one(message, channel, self._cursors)
        return [Edited(id=f"{at:.6f}", message=item, at=at)] if isinstance(item, Inbound) else []

    def _on_deletion(self, data: Json) -> list[Deleted]:
        """No message is stored from a channel that has no cursor."""
        if not (channel := self._cursors.channels.get(snowflake(data, "channel_id"))):
            return []
        ids = [it for it in field(data, "ids", list) or [data.get("id")] if isinstance(it, str)]
        return [
            Deleted(id=each, chat=channel.chat, scope=self._cursors.bot)
            for each in ids
            if is_snowflake(each) and each not in self._own
        ]

    async def _channel(self, data: Json) -> Channel | None:
        """Where a message or a press took place."""
        channel_id = snowflake(data, "channel_id")
        if not (channel_id and snowflake(data)):
            return None
        if known := self._cursors.channels.get(channel_id):
            return known
        if not snowflake(data, "guild_id"):
            # Nothing lists a bot's DMs, so what this one got while we were down shows only now.
            return Channel(channel_id, in_group=False, after=self._cursors.first_start, behind=True)
        try:
            # A message does not name its thread's parent.
            found = child(data, "channel") or await self._api.call("GET", f"/channels/{channel_id}")
        except Rejected:
            return None
        return replace(inbound.describe_channel(found), id=channel_id)

    async def _answer_press(self, press: Json) -> None:
        path = f"/interactions/{snowflake(press)}/{quote(string(press, 'token'), safe='')}/callback"
        try:
            await self._api.call("POST", path, json=_NOTED[press["type"]], deadline=_PRESS_DEADLINE)
        except PlatformError as error:  # It counts all the same, though its user sees it fail.
            self._host.warn(
                "a press or a slash command was not answered in time", reason=error.reason
            )

    def _unreadable(self, event: Event, reason: str) -> Unreadable:
        session = self._cursors.session.id if self._cursors.session else ""
        return Unreadable(id=f"event-{session}-{event.seq}", scope=self._cursors.bot, reason=reason)
