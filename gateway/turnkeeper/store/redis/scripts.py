"""The Lua scripts, each joined to the prelude and run by its SHA."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha1
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import hiredis
from redis.asyncio import Redis
from redis.exceptions import NoScriptError

from turnkeeper.ports.store import StoreUnavailable

Argument = str | bytes | float

WAIT_MILLISECONDS = 2500
"""Well within a call's deadline, so that missing replicas are not reported as a time-out."""

_PRELUDE = [
    f"prelude/{name}" for name in ("base", "files", "messages", "sessions", "state", "repairs")
]
_USES = {"write": ["accept", "commit"]}
# redis-py ends up here too, after walking the arguments three times in Python.
_pack: Callable[[Any], bytes] = hiredis.pack_command


class Script:
    def __init__(self, source: str) -> None:
        self._source = source
        self._sha = sha1(source.encode(), usedforsecurity=False).hexdigest()

    async def run(
        self, client: Redis, keys: Sequence[str], arguments: Sequence[Argument], replicas: int
    ) -> Any:
        """Returns once `replicas` replicas have what it wrote."""
        rest = (len(keys), *keys, *arguments)
        try:
            return await _send(client, ("EVALSHA", self._sha, *rest), replicas)
        except NoScriptError:
            # Unlike SCRIPT LOAD, this leaves no gap in which the script can be dropped again.
            return await _send(client, ("EVAL", self._source, *rest), replicas)


async def _send(client: Redis, command: tuple[Argument, ...], replicas: int) -> Any:
    # One connection, since WAIT speaks only for its own writes. It is also the shortest way.
    packed = [_pack(command)]
    if replicas:
        packed.append(_pack(("WAIT", replicas, WAIT_MILLISECONDS)))
    pool = client.connection_pool
    connection = await pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        await connection.send_packed_command(packed, False)
        reply = await connection.read_response()
        reached = await connection.read_response() if replicas else 0
    except BaseException:
        await connection.disconnect(nowait=True)  # A reply may be left unread on it.
        raise
    finally:
        await pool.release(connection)
    if reached < replicas:
        raise StoreUnavailable(
            f"A write reached {reached} of Redis's replicas in time; wait_replicas is {replicas}."
        )
    return reply


@cache
def load_scripts() -> dict[str, Script]:
    """Every script of the gateway's, by its verb."""
    return scripts_in(files(__package__) / "lua", _USES)


def scripts_in(folder: Traversable, uses: Mapping[str, list[str]]) -> dict[str, Script]:
    """`uses` names the files that come before a verb's own, and are no verbs themselves."""
    prelude = _read(files(__package__) / "lua", _PRELUDE)
    verbs = {file.name.removesuffix(".lua") for file in folder.iterdir() if file.is_file()}
    verbs = verbs.difference(*uses.values())
    return {verb: Script(prelude + _read(folder, [*uses.get(verb, []), verb])) for verb in verbs}


def _read(folder: Traversable, names: list[str]) -> str:
    return "".join(folder.joinpath(f"{name}.lua").read_text("utf-8") for name in names)
