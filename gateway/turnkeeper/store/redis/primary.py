"""The one server that holds a namespace, wherever it is now.

A namespace is one hash slot, so Sentinel and Cluster differ from a lone server only in how that
server is found. redis-py's clients for them find it, and every command then goes over a plain
connection: `WAIT` must share one with its write, and no write may be repeated behind our back.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from redis.asyncio import Redis

from turnkeeper.config.store_url import Address
from turnkeeper.store import limits
from turnkeeper.store.redis.connection import FAILURES
from turnkeeper.store.redis.errors import is_read_only


class Primary(Protocol):
    async def client(self) -> Redis:
        """It neither retries commands nor decodes replies."""

    async def failed(self, error: Exception) -> None:
        """Hear of a failed call, which may mean that the primary has moved."""

    async def close(self) -> None: ...


class Locator(Protocol):
    trusted_for: float
    """Seconds that an answer stands while no call fails."""

    async def locate(self) -> Address: ...

    async def close(self) -> None: ...


class FixedPrimary:
    def __init__(self, client: Redis) -> None:
        self._client = client

    async def client(self) -> Redis:
        return self._client

    async def failed(self, error: Exception) -> None:
        # A managed service fails over by pointing the name elsewhere, and may leave us connected.
        if is_read_only(error):
            with suppress(*FAILURES):
                await self._client.connection_pool.disconnect(inuse_connections=False)

    async def close(self) -> None:
        await self._client.aclose()


class MovingPrimary:
    def __init__(self, locator: Locator, connect: Callable[[Address], Redis]) -> None:
        self._locator = locator
        self._connect = connect
        self._address: Address | None = None
        self._client: Redis | None = None
        self._search: asyncio.Task[None] | None = None
        self._problem: Exception = TimeoutError()
        self._trusted_until = 0.0
        self._in_doubt = True

    async def client(self) -> Redis:
        must_wait = self._in_doubt or self._client is None
        if must_wait or time.monotonic() > self._trusted_until:
            if self._search is None or self._search.done():
                self._search = asyncio.create_task(self._find(), name="find the primary")
            if must_wait:
                await asyncio.wait([self._search])
        if self._client is None:
            raise self._problem.with_traceback(None)
        return self._client

    async def failed(self, error: Exception) -> None:
        self._in_doubt = True

    async def close(self) -> None:
        if self._search is not None:
            self._search.cancel()
            await asyncio.wait([self._search])
        try:
            await self._locator.close()
        finally:
            if self._client is not None:
                await self._client.aclose()

    async def _find(self) -> None:
        old = None
        try:
            async with asyncio.timeout(limits.DEADLINE * 2):
                address = await self._locator.locate()
        except FAILURES as error:
            self._problem = error  # The last known primary may well serve without its sentinels.
        else:
            if address != self._address:
                old, self._address, self._client = self._client, address, self._connect(address)
        self._in_doubt = False
        self._trusted_until = time.monotonic() + self._locator.trusted_for
        if old is not None:
            with suppress(*FAILURES):
                await old.aclose()  # This ends the calls that hang on it.
