"""The store's port, as Lua scripts on Redis."""

import asyncio
import secrets
from binascii import Error as NotBase64
from binascii import a2b_base64
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from msgspec import json, structs
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from turnkeeper.config.store_url import StoreUrl
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import (
    Accepted,
    Claim,
    Commit,
    Committed,
    Cursor,
    Durability,
    Glimpse,
    Item,
    Lease,
    Lookout,
    MessageRecord,
    Scan,
    StepRecord,
    StoreOptions,
    StoreUnavailable,
    Swap,
    Swapped,
    Tally,
)
from turnkeeper.store import limits
from turnkeeper.store.batching import Accept, Batcher, Underway
from turnkeeper.store.redis import durability, packing, replies, staging
from turnkeeper.store.redis.connection import FAILURES
from turnkeeper.store.redis.errors import CutShort, TurnedDown, unavailable
from turnkeeper.store.redis.lifeline import Lifeline
from turnkeeper.store.redis.primary import Primary
from turnkeeper.store.redis.progress import Progress
from turnkeeper.store.redis.scripts import Argument, load_scripts
from turnkeeper.store.redis.topologies import primary_for

RESUBSCRIBE_DELAY = 0.5
MOST_CONNECTIONS = 16
_NEVER_QUEUED = {"write", "renew", "sweep", "check", "look"}
"""There is one of each at a time, and they must not wait behind a crowd of reads."""
_REPLICATED = frozenset(
    {"write", "put_file", "put_state", "swap_step", "take_again", "erase", "check"}
)
"""These wait for replicas. A later accept cannot wait for a file: a failover may come between."""

# As JSON, a call costs Python one step in C however much it holds, and Lua gets named fields.
_encode = json.Encoder(enc_hook=dict).encode


def _prefix(namespace: str) -> str:
    return f"{{{quote(namespace)}}}:"


class RedisStore:
    kind = "redis"
    _replicated = _REPLICATED

    def __init__(self, primary: Primary, namespace: str, options: StoreOptions) -> None:
        """The store closes `primary`."""
        self._primary = primary
        self._prefix = _prefix(namespace)
        self._keys = (self._prefix + "counters", self._prefix + "absent")
        self._wait_replicas = options.wait_replicas
        self._progress = Progress()
        self._scripts = load_scripts()
        self._settings = _encode(
            structs.asdict(options)
            | {
                "unrecorded_files": limits.UNRECORDED_FILES,
                "released_files": limits.RELEASED_FILES,
                "clock_noted_every": limits.CLOCK_NOTED_EVERY,
                "clock_pace": limits.CLOCK_PACE,
                "sweep_step": limits.SWEEP_STEP,
                "sweep_every": limits.SWEEP_EVERY,
            }
        )
        self._writes: Batcher[bytes] = Batcher(self._flush)
        self._connections = asyncio.Semaphore(MOST_CONNECTIONS)
        self._closed = asyncio.Event()
        self._lifeline = Lifeline(self._prefix, self._run, self._call)
        self._cut_short: set[tuple[str, str] | None] = set()
        """What has stopped a script since a check last passed."""

    @classmethod
    def from_url(
        cls, url: str, namespace: str, options: StoreOptions, folder: Path = Path()
    ) -> Self:
        try:
            parsed = StoreUrl.parse(url)
        except ValueError as error:
            raise SetupError("store", str(error)) from None
        return cls(primary_for(parsed, _prefix(namespace), folder), namespace, options)

    async def open(self) -> None:
        """Nothing to do: each call connects, and loads its script, as needed."""

    async def close(self) -> None:
        self._closed.set()
        await self._writes.close()
        with suppress(*FAILURES):
            async with asyncio.timeout(limits.DEADLINE):
                await self._lifeline.close()
                await self._primary.close()

    async def check(self, *, thorough: bool = False) -> None:
        suspects = set(self._cut_short)
        await self._run("sweep")
        await self._run("check", _encode(list(filter(None, suspects))))
        self._cut_short -= suspects

    async def join(self, replica: str, lease: float) -> Lease:
        reply = await self._run("join", replica, lease)
        # Only now: Redis notes no write under a lease that is yet to stand, so one would seem lost.
        self._progress = Progress(replica)
        return self._granted(self._progress, reply)

    async def renew(self, replica: str, lease: float) -> Lease:
        progress = self._progress
        _, stamp = progress.stamp()
        return self._granted(progress, await self._run("renew", replica, lease, stamp))

    def _granted(self, progress: Progress, reply: Any) -> Lease:
        granted, writes = replies.lease(reply)
        if not self._wait_replicas:  # Or the count has writes that are still to be confirmed.
            progress.writes = writes
        return granted

    async def retire(self, replica: str, *, clean: bool) -> None:
        await self._run("retire", replica, int(clean))

    async def look_around(self, replica: str, grace: float) -> Lookout:
        return await self._lifeline.look_around(replica, grace)

    async def replicas(self) -> Sequence[str]:
        return [name.decode() for name in await self._run("replicas")]

    async def accept(
        self, replica: str, items: Sequence[Item], *, claim: bool, cursor: Cursor | None = None
    ) -> Accepted:
        call = _encode(Accept(replica, tuple(items), claim, cursor))
        return replies.accepted(await self._writes.submit(call, len(call)))

    async def claim(self, replica: str, room: Mapping[str, int]) -> Scan:
        progress = self._progress
        number, stamp = progress.stamp()
        scan = replies.scan(await self._run("claim", replica, _encode(list(room.items())), stamp))
        if scan.claims:
            progress.confirm("claim", number)
        return scan

    async def commit(self, commit: Commit) -> Committed:
        if commit.history:
            history = list(map(packing.history_as_stored, commit.history))
            commit = structs.replace(commit, history=history)
        call = _encode(commit)
        return replies.committed(await self._writes.submit(call, len(call)))

    async def owned(self, replica: str) -> Mapping[str, str]:
        return replies.pairs(await self._run("owned", replica))

    async def hand_back(self, session: str, token: str) -> None:
        await self._run("hand_back", session, token)

    async def take_again(self, session: str, token: str) -> Claim | None:
        reply = await self._run("take_again", session, token)
        return replies.claim(reply) if reply else None

    async def wakeups(self) -> AsyncIterator[None]:
        while not self._closed.is_set():
            with suppress(*FAILURES):
                client = await self._primary.client()
                async with aclosing(client.pubsub()) as subscription:
                    async with asyncio.timeout(limits.DEADLINE):
                        await subscription.subscribe(self._prefix + "wake")
                    # The confirmation counts too, since hints may have been missed before it.
                    while not self._closed.is_set() and await self._primary.client() is client:
                        if await subscription.get_message(timeout=1):
                            yield
            await self._primary.failed(ConnectionError())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closed.wait(), RESUBSCRIBE_DELAY)

    async def knows(self, session: str) -> bool:
        return bool(await self._call(Redis.exists, f"{self._prefix}session:{session}"))

    async def glimpse(self, session: str) -> Glimpse:
        return replies.glimpse(await self._run("glimpse", session))

    async def history(self, session: str, limit: int) -> Sequence[bytes]:
        if limit <= 0:
            return []
        key = f"{self._prefix}history:{session}"
        return list(packing.history(await self._call(_latest, key, limit)))

    async def checkpoint(self, session: str) -> bytes | None:
        data = await self._run("checkpoint", session)
        return None if data is None else a2b_base64(data)

    async def steps(self, message: str, *, bodies: bool) -> Sequence[StepRecord]:
        return replies.steps(message, await self._run("steps", message, int(bodies)))

    async def swap_step(self, swap: Swap) -> Swapped:
        is_written, found = await self._run("swap_step", _encode(swap))
        return Swapped(bool(is_written), None if found is None else a2b_base64(found))

    async def put_file(self, owner: str, digest: str, data: bytes) -> bool:
        try:
            return bool(await self._run("put_file", owner, digest, data))
        except TurnedDown:
            await self._run("check", "[]")  # If that passes, it is only this file that is too much.
            return False

    async def get_file(self, owner: str, digest: str) -> bytes | None:
        try:
            data: bytes | None = await self._run("get_file", owner, digest)
        except StoreUnavailable:
            # It may be past a cap on replies, or take longer than a call may, at every try.
            return await self._get_file_in_pieces(owner, digest)
        return data

    async def _get_file_in_pieces(self, owner: str, digest: str) -> bytes | None:
        """Slow, since Redis can only read the whole value for each."""
        size = staging.LARGEST_REQUEST
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == size:
            piece = await self._run("get_file", owner, digest, len(pieces) * size, size)
            if piece is None:
                return None
            pieces.append(piece)
        return b"".join(pieces)

    async def release_files(self, owners: Sequence[str]) -> None:
        await self._run("release_files", *owners)

    async def lock(self, name: str, replica: str) -> bool:
        return bool(await self._run("lock", name, replica))

    async def unlock(self, name: str, replica: str) -> None:
        await self._run("unlock", name, replica)

    async def get_state(self, space: str, key: str) -> str | None:
        return replies.text(await self._run("get_state", space, key))

    async def all_state(self, space: str) -> Mapping[str, str]:
        return replies.pairs(await self._run("all_state", space))

    async def put_state(
        self, space: str, key: str, value: str | None, ttl: float | None = None
    ) -> None:
        if value is None:
            await self._run("put_state", space, key)
        else:
            await self._run("put_state", space, key, value, *([] if ttl is None else [ttl]))

    async def swap_state(
        self, space: str, key: str, expected: str | None, value: str, ttl: float
    ) -> bool:
        before = [] if expected is None else [expected]
        return bool(await self._run("swap_state", space, key, value, ttl, *before))

    async def message(self, key: str) -> MessageRecord | None:
        return next(iter(await self.messages([key])), None)

    async def messages(self, keys: Sequence[str]) -> Sequence[MessageRecord]:
        return list(map(replies.message, await self._run("messages", *keys)))

    async def latest(self, tag: str | None, limit: int, offset: int = 0) -> Sequence[str]:
        index = self._prefix + ("closed" if tag is None else f"tag:{tag}")
        last = offset + limit - 1
        found = await self._call(Redis.zrevrange, index, offset, last) if limit > 0 else []
        return [key.decode() for key in found]

    async def find(self, tag: str, limit: int) -> Sequence[MessageRecord]:
        return list(map(replies.message, await self._run("find", tag, limit)))

    async def labelled(self, label: str, limit: int, offset: int = 0) -> Sequence[MessageRecord]:
        return list(map(replies.message, await self._run("labelled", label, limit, offset)))

    async def keys(self, label: str, limit: int) -> Sequence[str]:
        index = f"{self._prefix}label:{label}"
        found = await self._call(Redis.zrange, index, 0, limit - 1) if limit > 0 else []
        return [key.decode() for key in found]

    async def labelled_since(
        self, label: str, since: float, limit: int
    ) -> Sequence[tuple[float, str]]:
        index, ends = f"{self._prefix}label:{label}", (round(since * 1e6), "+inf")
        found = await self._call(Redis.zrangebyscore, index, *ends, 0, max(limit, 0), True)
        return [(float(at) / 1e6, key.decode()) for key, at in found]

    async def tally(self, labels: Sequence[str]) -> Mapping[str, Tally]:
        return dict(zip(labels, map(replies.tally, await self._run("tally", *labels)), strict=True))

    async def erase(self, sessions: Sequence[str], keys: Sequence[str]) -> None:
        await self._run("erase", _encode(sessions), _encode(keys))

    async def pack(self) -> bool:
        found, has_more = await self._run("find_unpacked", packing.wanted())
        arguments: list[Argument] = []
        for key, expires_at, body, entries in found:
            with suppress(NotBase64):  # Somebody else wrote it.
                arguments += [key, expires_at, len(entries), packing.pack(body, entries)]
        if arguments:
            await self._run("pack", *arguments)
        return bool(has_more)

    async def scrub(self) -> None:
        """Nothing to do: when Redis rewrites its files is for its own operator to say."""

    async def set_aside_records(self) -> Mapping[str, bytes]:
        records = await self._call(Redis.hgetall, self._prefix + "set-aside")
        return {name.decode(): a2b_base64(record) for name, record in records.items()}

    async def durability(self) -> Durability:
        return durability.judge(await self._call(durability.read_settings), self._wait_replicas)

    async def _flush(self, calls: list[bytes], underway: Underway) -> Sequence[object]:
        if underway:
            underway()
        if self._cut_short:  # Or each try would leave half a write behind.
            await self.check()
        progress = self._progress
        number, stamp = progress.stamp()
        reply: tuple[Sequence[object], int] = await self._run("write", stamp, *calls)
        results, progress.writes = reply
        progress.confirm("write", number)
        return results

    def _run(self, verb: str, *arguments: Argument) -> Awaitable[Any]:
        queued = verb not in _NEVER_QUEUED
        if staging.is_too_large(arguments):
            return self._run_in_pieces(verb, staging.Staged(arguments), queued)
        return self._send(verb, self._keys, arguments, queued)

    async def _run_in_pieces(self, verb: str, staged: staging.Staged, queued: bool) -> Any:
        key = f"{self._prefix}pieces:{secrets.token_hex(8)}"
        try:
            for pieces in staged.requests():
                await self._send("stage", self._keys, (key, staging.PIECES_LAST, *pieces), queued)
            return await self._send(verb, (*self._keys, key), (_encode(staged.ends),), queued)
        except TurnedDown:
            await self._call(Redis.delete, key, queued=queued)  # They may be what fills it.
            raise

    def _send(
        self, verb: str, keys: Sequence[str], arguments: Sequence[Argument], queued: bool
    ) -> Awaitable[Any]:
        replicas = self._wait_replicas if verb in self._replicated else 0
        arguments = (self._settings, *arguments)
        return self._call(self._scripts[verb].run, keys, arguments, replicas, queued=queued)

    async def _call(
        self, command: Callable[..., Awaitable[Any]], *arguments: object, queued: bool = True
    ) -> Any:
        """`command` takes the primary's client, and then `arguments`."""
        slot: AbstractAsyncContextManager[None] = self._connections if queued else nullcontext()
        try:
            async with asyncio.timeout(limits.DEADLINE), slot:
                if self._closed.is_set():
                    raise StoreUnavailable("The store is closed.")
                return await command(await self._primary.client(), *arguments)
        except FAILURES as error:
            await self._primary.failed(error)
            failure = unavailable(error)
            if isinstance(failure, CutShort):
                self._cut_short.add(failure.failed)
            raise failure from None


async def _latest(client: Redis, key: str, limit: int) -> Any:
    try:
        return await client.lrange(key, -limit, -1)
    except ResponseError as error:
        if "WRONGTYPE" in str(error):  # The next commit replaces it.
            return []
        raise
