"""Saying why a call to Redis failed, and what to do about it."""

import re

from redis import exceptions
from redis.asyncio.sentinel import MasterNotFoundError

from turnkeeper.ports.store import StoreUnavailable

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
    _READ_ONLY: "is a read-only replica (READONLY)",
    "MISCONF": "cannot write to its disk (MISCONF)",
    "is busy running": "is busy with a script (BUSY)",
    "NOREPLICAS": "has too few replicas to take writes (NOREPLICAS)",
    "Link with MASTER is down": "has lost its primary (MASTERDOWN)",
    "DB index is out of range": "has no database with the number in the URL",
    "The cluster is down": "Cluster is down (CLUSTERDOWN)",
    "Cluster mode is not enabled": "is no cluster, or denies this user CLUSTER SLOTS",
    "<pieces are missing>": "has lost part of a large request",
}
_FULL = "used memory > 'maxmemory'"
_MORE_MEMORY = (
    "Raise Redis's maxmemory, or wait for old records to expire. To need less of it, lower"
    " turns.retention or limits.stored_files."
)
# Those in angle brackets come from prelude/base.lua.
_DENIED = re.compile(r"<(\w+) is denied>|permissions|user executing the script")
_WRONG_TYPE = re.compile(r"<(\w+) cannot use (.+)>")


class TurnedDown(StoreUnavailable):
    """Redis is full, or refuses for a reason that we do not know. A smaller write may pass."""


class CutShort(StoreUnavailable):
    """An ACL or a key of the wrong type has stopped a script, perhaps halfway."""

    def __init__(self, cause: str, fix: str, failed: tuple[str, str] | None = None) -> None:
        super().__init__(cause)
        self.fix = fix
        self.failed = failed
        """The command and the key of the wrong type."""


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
    if refusal := _with_a_fix(str(error)):
        return refusal
    for wording, words in _REFUSALS.items():
        if wording in str(error):
            return StoreUnavailable(f"Redis {words}.")
    if isinstance(error, exceptions.ConnectionError | OSError):
        return StoreUnavailable(f"Redis cannot be reached: {error}")
    code = getattr(error, "status_code", None) or type(error).__name__
    return TurnedDown(f"Redis refused a command ({code}).")


def _with_a_fix(report: str) -> StoreUnavailable | None:
    if _FULL in report:
        full = TurnedDown("Redis is out of memory (OOM).")
        full.fix = _MORE_MEMORY
        return full
    if "<a restore is unfinished>" in report:
        unfinished = StoreUnavailable("Redis holds a restore that has not finished.")
        unfinished.fix = "Wait for `turnkeeper restore` to end, or run it again if it was cut off."
        return unfinished
    if found := _WRONG_TYPE.search(report):
        return CutShort(
            f"Redis holds something else under the key {found[2]} (WRONGTYPE).",
            "Delete that key, and keep other programs out of this namespace.",
            (found[1], found[2]),
        )
    if found := _DENIED.search(report):
        return CutShort(
            f"Redis denies this user {found[1] or 'a command'} or a key (NOPERM).",
            "Give the user every rule of the ACL line in docs/redis.md.",
        )
    return None


def _why_no_primary(report: str) -> str:
    """redis-py gathers the sentinels' errors as text."""
    if "Authentication" in report:
        return "refused the login; check sentinel_username and sentinel_password in the URL"
    if "NoPermission" in report:
        return "denies this user SENTINEL MASTERS (NOPERM)"
    if "CERTIFICATE_VERIFY_FAILED" in report:
        return "has a certificate that cannot be verified"
    return "cannot be reached, or knows no working primary for the service in the URL"
