"""Connecting to Redis."""

import asyncio
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from turnkeeper.store import limits

FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
"""What a call can raise. `TimeoutError` is an `OSError`."""

IDLE_BEFORE_PING = 5.0

PLAIN_CLIENT: dict[str, Any] = {
    "protocol": 2,
    # A hidden repeat of `accept` would report a message that it stored as a duplicate.
    "retry": Retry(NoBackoff(), 0),
    "driver_info": None,  # Announcing the library is one more command for an ACL to allow.
}


class _Pool(ConnectionPool):
    """Replaces a connection that went stale while idle, before a command is sent on it."""

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        if connection.is_connected:
            try:
                async with asyncio.timeout(limits.DEADLINE / 2):
                    await connection.check_health()  # type: ignore[no-untyped-call]
            except FAILURES:
                await connection.disconnect(nowait=True)
        await super().ensure_connection(connection)


def connect(**options: Any) -> Redis:
    """A client of one server, which connects on first use."""
    pool = _Pool(
        socket_timeout=None,  # The store puts one deadline round each whole call.
        socket_connect_timeout=limits.DEADLINE,
        health_check_interval=IDLE_BEFORE_PING,
        **PLAIN_CLIENT,
        **options,
    )
    return Redis.from_pool(pool)
