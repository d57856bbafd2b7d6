"""The store's port, as transactions on one SQLite file."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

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
    Swap,
    Swapped,
    Tally,
)
from turnkeeper.store import limits
from turnkeeper.store.batching import Accept, Batcher, Underway
from turnkeeper.store.sqlite import (
    checking,
    deleting,
    files,
    leases,
    messages,
    sessions,
    state,
    steps,
)
from turnkeeper.store.sqlite.database import Database
from turnkeeper.store.sqlite.transaction import Transaction
from turnkeeper.store.sqlite.writes import Write, write_all


class SqliteStore:
    """Other processes may open the same file, but nothing wakes this one when they write."""

    kind = "sqlite"

    def __init__(self, path: Path, options: StoreOptions) -> None:
        self._db = Database(path, options)
        self._writes = Batcher(self._flush)
        self._writes_since_sweep = 0

    async def open(self) -> None:
        await self._db.read(lambda _: None)

    async def close(self) -> None:
        await self._writes.close()
        await self._db.close()

    async def check(self, *, thorough: bool = False) -> None:
        db = self._db
        await db.read(db.require_in_place)
        await db.write(checking.rehearse)
        if db.seems_full:
            await db.write(checking.take_room)
            await db.write(checking.give_room_back)
            db.seems_full = False
        if db.seems_damaged or thorough:
            await db.at_length(checking.read_every_page)
            db.seems_damaged = False

    async def join(self, replica: str, lease: float) -> Lease:
        return await self._db.write(leases.join, replica, lease)

    async def renew(self, replica: str, lease: float) -> Lease:
        return await self._db.write(leases.renew, replica, lease)

    async def retire(self, replica: str, *, clean: bool) -> None:
        await self._db.write(leases.retire, replica, clean)

    async def look_around(self, replica: str, grace: float) -> Lookout:
        """It has no peers, and the lock in `state_dir` tells of a predecessor's death."""
        return Lookout()

    async def replicas(self) -> Sequence[str]:
        return await self._db.read(leases.live)

    async def accept(
        self, replica: str, items: Sequence[Item], *, claim: bool, cursor: Cursor | None = None
    ) -> Accepted:
        self._writes_since_sweep += len(items)
        accepted: Accepted = await self._writes.submit(Accept(replica, tuple(items), claim, cursor))
        return accepted

    async def claim(self, replica: str, room: Mapping[str, int]) -> Scan:
        return await self._db.write(sessions.claim, replica, dict(room))

    async def commit(self, commit: Commit) -> Committed:
        self._writes_since_sweep += 1
        committed: Committed = await self._writes.submit(commit)
        return committed

    async def owned(self, replica: str) -> Mapping[str, str]:
        return await self._db.read(sessions.owned, replica)

    async def hand_back(self, session: str, token: str) -> None:
        await self._db.write(sessions.hand_back, session, token)

    async def take_again(self, session: str, token: str) -> Claim | None:
        return await self._db.write(sessions.take_again, session, token)

    async def wakeups(self) -> AsyncIterator[None]:
        await self._db.closed.wait()
        return
        yield

    async def knows(self, session: str) -> bool:
        return await self._db.read(sessions.knows, session)

    async def glimpse(self, session: str) -> Glimpse:
        return await self._db.read(sessions.glimpse, session)

    async def history(self, session: str, limit: int) -> Sequence[bytes]:
        return await self._db.read(sessions.history, session, limit)

    async def checkpoint(self, session: str) -> bytes | None:
        return await self._db.read(steps.checkpoint, session)

    async def steps(self, message: str, *, bodies: bool) -> Sequence[StepRecord]:
        return await self._db.read(steps.of_message, message, bodies)

    async def swap_step(self, swap: Swap) -> Swapped:
        return await self._db.write(steps.swap, swap)

    async def put_file(self, owner: str, digest: str, data: bytes) -> bool:
        return await self._db.write(files.put, owner, digest, data)

    async def get_file(self, owner: str, digest: str) -> bytes | None:
        return await self._db.read(files.get, owner, digest)

    async def release_files(self, owners: Sequence[str]) -> None:
        await self._db.write(files.release, owners)

    async def lock(self, name: str, replica: str) -> bool:
        return await self._db.write(leases.lock, name, replica)

    async def unlock(self, name: str, replica: str) -> None:
        await self._db.write(leases.unlock, name, replica)

    async def get_state(self, space: str, key: str) -> str | None:
        return await self._db.read(state.get, space, key)

    async def all_state(self, space: str) -> Mapping[str, str]:
        return await self._db.read(state.get_all, space)

    async def put_state(
        self, space: str, key: str, value: str | None, ttl: float | None = None
    ) -> None:
        await self._db.write(state.put, space, key, value, ttl)

    async def swap_state(
        self, space: str, key: str, expected: str | None, value: str, ttl: float
    ) -> bool:
        return await self._db.write(state.swap, space, key, expected, value, ttl)

    async def message(self, key: str) -> MessageRecord | None:
        return await self._db.read(messages.get, key)

    async def messages(self, keys: Sequence[str]) -> Sequence[MessageRecord]:
        return await self._db.read(messages.get_each, keys)

    async def latest(self, tag: str | None, limit: int, offset: int = 0) -> Sequence[str]:
        return await self._db.read(messages.latest, tag, limit, offset)

    async def find(self, tag: str, limit: int) -> Sequence[MessageRecord]:
        return await self._db.read(messages.find, tag, limit)

    async def labelled(self, label: str, limit: int, offset: int = 0) -> Sequence[MessageRecord]:
        return await self._db.read(messages.labelled, label, limit, offset)

    async def keys(self, label: str, limit: int) -> Sequence[str]:
        return await self._db.read(messages.keys, label, limit)

    async def labelled_since(
        self, label: str, since: float, limit: int
    ) -> Sequence[tuple[float, str]]:
        return await self._db.read(messages.labelled_since, label, since, limit)

    async def tally(self, labels: Sequence[str]) -> Mapping[str, Tally]:
        return await self._db.read(messages.tally, labels)

    async def erase(self, sessions: Sequence[str], keys: Sequence[str]) -> None:
        await self._db.write(deleting.erase, sessions, keys)

    async def pack(self) -> bool:
        return False

    async def scrub(self) -> None:
        await self._db.at_length(deleting.scrub)

    async def set_aside_records(self) -> Mapping[str, bytes]:
        return await self._db.read(sessions.set_aside_records)

    async def durability(self) -> Durability:
        return Durability("durable")

    async def _flush(self, calls: list[Write], underway: Underway) -> list[object]:
        sweep = self._writes_since_sweep >= limits.SWEEP_EVERY
        if sweep:
            self._writes_since_sweep = 0
        loop = asyncio.get_running_loop()

        def write(tx: Transaction) -> list[object]:
            results = write_all(tx, calls, sweep)
            if underway:
                loop.call_soon_threadsafe(underway)  # What is left is the wait for the disk.
            return results

        try:
            return await self._db.write(write)
        except UnicodeEncodeError as error:
            # One call holds a lone surrogate, and must not take the others with it.
            if len(calls) == 1:
                return [error]
            return [result for call in calls for result in await self._flush([call], underway)]
