"""Getting a session: resuming the stored one where Discord still has it, or logging in.

At 1,000 logins in a day, Discord resets the bot's token. Our budget is a bucket of 100 that gains
one every two minutes: at most 820 in any day, and never a long lock-out. It is stored as the time
at which it will be full again, so it outlives a crash loop.
"""

import sys
from contextlib import suppress
from time import time

from turnkeeper import ChatHost, TryLater
from turnkeeper_adapters.chat.discord.connection import Op, SessionEnded, connect
from turnkeeper_adapters.chat.discord.cursors import Session
from turnkeeper_adapters.chat.discord.events import Events
from turnkeeper_adapters.kit import Unreachable, child, number, stay_connected, string

BURST = 100
REFILL = 120.0
_RESERVE = 10
_GUILDS, _GUILD_MESSAGES, _DIRECT_MESSAGES, _MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
_INTENTS = _GUILDS | _GUILD_MESSAGES | _DIRECT_MESSAGES | _MESSAGE_CONTENT
_PROPERTIES = {"os": sys.platform, "browser": "turnkeeper", "device": "turnkeeper"}
# Discord ends sockets as a matter of routine. Two ends closer than this are a failure.
_ROUTINE_GAP = 10


class Listener(Events):
    async def run(self) -> None:
        await stay_connected(self._connection, routine_gap=_ROUTINE_GAP)

    async def _connection(self) -> None:
        try:
            await (self._resume(s) if (s := self._cursors.session) else self._log_in())
        except SessionEnded:
            await self._cursors.end_session()
            raise

    async def _log_in(self) -> None:
        api, host = self._api, self._host
        gateway = await api.call("GET", "/gateway/bot")
        async with connect(host, string(gateway, "url"), api.user_agent) as connection:
            await spend_login(host, self._cursors.bot, child(gateway, "session_start_limit"))
            identity = {"token": api.token, "intents": _INTENTS, "properties": _PROPERTIES}
            await connection.send(Op.IDENTIFY, identity)
            await self.receive(connection)

    async def _resume(self, session: Session) -> None:
        with suppress(Unreachable):  # The session's own server may be gone for good.
            await self._resume_at(session.url, session)
        await self._resume_at(string(await self._api.call("GET", "/gateway/bot"), "url"), session)

    async def _resume_at(self, url: str, session: Session) -> None:
        async with connect(self._host, url, self._api.user_agent) as connection:
            connection.stored_seq = session.seq
            request = {"token": self._api.token, "session_id": session.id, "seq": session.seq}
            await connection.send(Op.RESUME, request)
            await self.receive(connection)


async def spend_login(host: ChatHost, bot: str, session_start_limit: object) -> None:
    """Count a login that is about to be made, or raise `TryLater`."""
    # Discord's own count includes other programs with this token, and a store that was emptied.
    remaining = number(session_start_limit, "remaining")
    if remaining is not None and remaining <= _RESERVE:
        raise TryLater(
            f"Discord allows only {remaining} more logins today, so they are saved; "
            "stop any other program that uses this token",
            retry_after=REFILL,
        )
    key, now = f"{bot}:logins", time()
    owed = max(float(await host.recall(key) or 0) - now, 0)
    if (wait := owed - (BURST - 1) * REFILL) > 0:
        raise TryLater(
            "the login budget is spent, so logins are spaced out before Discord resets the token; "
            "look for a crash loop",
            retry_after=min(wait, REFILL),
        )
    await host.remember(key, str(now + owed + REFILL), ttl=owed + REFILL)
