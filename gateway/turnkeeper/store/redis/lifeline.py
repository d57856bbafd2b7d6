"""A subscription that stands for a replica's life. Redis drops it the moment the process dies.

It also goes when a link is cut, or Redis restarts or fails over, and none of those is a death. So a
peer is given up only if all of this holds, and is otherwise left to its lease:

- We saw its subscription while we held the one that we hold now. After a restart of Redis we hold
  another, and a release without subscriptions is never seen.
- It is the only such peer that is missing, and has been for the whole grace.
- Its lease has not moved since, as it does when a live replica misses its own subscription.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ResponseError

from turnkeeper.ports.store import Lookout

_DENIED = Lookout(
    obstacle="Redis does not let this user subscribe to the namespace's channels and count their"
    " subscribers, so a dead replica's turns wait for recovery.lease. Give the user every rule of"
    " the ACL line in docs/redis.md."
)


class Lifeline:
    """It is given the store's ways to run a script and to make a call."""

    def __init__(
        self, prefix: str, run: Callable[..., Awaitable[Any]], call: Callable[..., Awaitable[Any]]
    ) -> None:
        self._prefix = prefix
        self._run = run
        self._call = call
        self._held: deque[AbstractConnection] = deque()
        self._seen: set[bytes] = set()
        self._suspect: tuple[bytes, ...] = ()
        self._missed_at = 0.0

    async def look_around(self, replica: str, grace: float) -> Lookout:
        suspect = self._suspect if time.monotonic() - self._missed_at >= grace else ()
        found = await self._run("look", replica, *suspect)
        if found == []:
            self._seen, self._suspect = set(), ()
            is_subscribed = await self._call(self._subscribe, replica, queued=False)
            found = is_subscribed and await self._run("look", replica)
        if not found:
            return _DENIED
        there, missing, has_ended = found
        self._review(there, [tuple(each) for each in missing if each[0] in self._seen])
        return Lookout((suspect[0].decode(),) if has_ended else ())

    def _review(self, there: list[bytes], missing: list[tuple[bytes, ...]]) -> None:
        if len(missing) != 1 or self._suspect not in ((), missing[0]):
            self._suspect = ()
        elif not self._suspect:
            self._suspect, self._missed_at = missing[0], time.monotonic()
        self._seen = {*there, *self._suspect[:1]}

    async def _subscribe(self, client: Redis, replica: str) -> bool:
        connection = client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        is_subscribed = False
        try:
            await connection.send_command("SUBSCRIBE", f"{self._prefix}alive:{replica}")
            await connection.read_response()
            is_subscribed = True
        except ResponseError:
            return False
        finally:
            if not is_subscribed:
                await connection.disconnect(nowait=True)
        self._held.append(connection)
        # The one before stays, for peers that have yet to follow a failover.
        if len(self._held) > 2:
            await self._held.popleft().disconnect(nowait=True)
        return True

    async def close(self) -> None:
        await asyncio.gather(*(each.disconnect(nowait=True) for each in self._held))
