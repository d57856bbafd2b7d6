"""Storing each event of the socket, together with the cursors that it moves."""

from urllib.parse import quote

from msgspec.structs import replace

from turnkeeper import ChatHost, Inbound, PlatformError, Rejected, Unreadable
from turnkeeper_adapters.chat.discord import inbound
from turnkeeper_adapters.chat.discord.api import Api, position, snowflake
from turnkeeper_adapters.chat.discord.connection import PULSE, Connection, Event
from turnkeeper_adapters.chat.discord.cursors import Channel, Cursors, Session
from turnkeeper_adapters.chat.discord.history import History
from turnkeeper_adapters.kit import Json, child, children, number, string

_HOUSEKEEPING = ("RESUMED", "GUILD_", "CHANNEL_", "THREAD_", "STAGE_", "VOICE_", "MESSAGE_DELETE")
_COMMAND, _PRESS = 2, 3
_NOTED = {
    _PRESS: {"type": 6},  # Ends the button's spinner, and shows nothing.
    _COMMAND: {"type": 4, "data": {"content": "Received.", "flags": 64}},  # Only its user sees it.
}
_PRESS_DEADLINE = 3.0


class Events:
    def __init__(self, api: Api, host: ChatHost, cursors: Cursors) -> None:
        self._api = api
        self._host = host
        self._cursors = cursors
        self._history = History(api, host, cursors)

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
        item = await self._apply(event)
        self._cursors.reach(event.seq)
        await self._cursors.store([item] if item else [])
        if isinstance(item, Inbound) and item.is_press:
            await self._answer_press(event.data)

    async def _apply(self, event: Event) -> Inbound | Unreadable | None:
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
                if snowflake(child(data, "author")) != cursors.bot:
                    return self._unreadable(event, "an edit of an earlier message")
            case "INTERACTION_CREATE":
                channel = await self._channel(data) if number(data, "type") in _NOTED else None
                item = inbound.from_interaction(data, channel, cursors.bot) if channel else None
                return item or self._unreadable(event, "an interaction of an unknown kind")
            case kind if not kind.startswith(_HOUSEKEEPING):
                return self._unreadable(event, "an event of an unknown kind")
        return None

    def _on_guild(self, guild: Json) -> None:
        self._history.survey(guild)
        for role in children(guild, "roles"):
            if snowflake(role) and snowflake(child(role, "tags"), "bot_id") == self._cursors.bot:
                self._cursors.add_role(snowflake(role))

    async def _on_message(self, event: Event) -> Inbound | Unreadable | None:
        cursors = self._cursors
        if not (channel := await self._channel(event.data)):
            return self._unreadable(event, "a malformed message, or one in a channel that is gone")
        cursors.put(channel)
        await self._history.before_live(channel.id)
        if (current := cursors.channels.get(channel.id)) and not current.behind:
            cursors.put(replace(current, after=max(current.after, position(event.data))))
        return inbound.from_message(event.data, channel, cursors)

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
        # Under its own id, an edit would pass for a repeat of the message that it changes.
        session = self._cursors.session.id if self._cursors.session else ""
        return Unreadable(id=f"event-{session}-{event.seq}", scope=self._cursors.bot, reason=reason)
