"""Connecting to Redis, and saying why it failed."""

import asyncio
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError
from redis.backoff import NoBackoff

from turnkeeper.ports.store import StoreUnavailable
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

_READ_ONLY = "read only replica"
_MOVING = "is moving this namespace's slot to another node"

_CAUSES = {
    exceptions.AuthenticationError: "refused the user name or password",
    exceptions.BusyLoadingError: "is loading its data (LOADING)",
    exceptions.TimeoutError: "timed out",
    TimeoutError: "timed out",
    exceptions.MovedError: (
        "has this namespace on another node (MOVED). If this lasts, use a redis+cluster:// URL"
    ),
    exceptions.AskError: f"{_MOVING} (ASK)",
    exceptions.TryAgainError: f"{_MOVING} (TRYAGAIN)",
    exceptions.SlotNotCoveredError: "Cluster has no node for this namespace's slot",
}

# Found by wording, since Redis 6.2 wraps a script's errors and redis-py strips some codes.
_REFUSALS = {
    "used memory > 'maxmemory'": "is out of memory (OOM)",
    _READ_ONLY: "is a read-only replica (READONLY)",
    "MISCONF": "cannot write to its disk (MISCONF)",
    "is busy running": "is busy with a script (BUSY)",
    "NOREPLICAS": "has too few replicas to take writes (NOREPLICAS)",
    "Link with MASTER is down": "has lost its primary (MASTERDOWN)",
    "permissions": "denies this user a command or key (NOPERM)",
    "user executing the script": "denies this user a command or key (NOPERM)",
    "DB index is out of range": "has no database with the number in the URL",
    "WRONGTYPE": "holds another program's key in this namespace (WRONGTYPE)",
    "The cluster is down": "Cluster is down (CLUSTERDOWN)",
    "Cluster mode is not enabled": "is no cluster, or denies this user CLUSTER SLOTS",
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


def is_read_only(error: Exception) -> bool:
    return _READ_ONLY in str(error)


def unavailable(error: Exception) -> StoreUnavailable:
    """Never quotes a server's error, which may hold a command's arguments."""
    if isinstance(error, MasterNotFoundError):
        return StoreUnavailable(f"Redis Sentinel {_why_no_primary(str(error))}.")
    cause = error.__cause__
    if isinstance(error, exceptions.RedisClusterException) and isinstance(cause, Exception):
        return unavailable(cause)
    for kind, words in _CAUSES.items():
        if isinstance(error, kind):
            return StoreUnavailable(f"Redis {words}.")
    for wording, words in _REFUSALS.items():
        if wording in str(error):
            return StoreUnavailable(f"Redis {words}.")
    if isinstance(error, exceptions.ConnectionError | OSError):
        return StoreUnavailable(f"Redis cannot be reached: {error}")
    code = getattr(error, "status_code", None) or type(error).__name__
    return StoreUnavailable(f"Redis refused a command ({code}).")


def _why_no_primary(report: str) -> str:
    """redis-py gathers the sentinels' errors as text."""
    if "Authentication" in report:
        return "refused the login; check sentinel_username and sentinel_password in the URL"
    if "NoPermission" in report:
        return "denies this user SENTINEL MASTERS (NOPERM)"
    if "CERTIFICATE_VERIFY_FAILED" in report:
        return "has a certificate that cannot be verified"
    return "cannot be reached, or knows no working primary for the service in the URL"
