"""What the engine needs from storage.

A store knows sessions, inboxes, leases and message records. It knows nothing of turns or phases:
records, bodies, entries and labels are opaque to it, so that the rules exist once, in the core.

Every method is atomic, and safe to repeat, since a reply can be lost after its write. Every method
has a deadline, and raises `StoreUnavailable` when the outcome is unknown or the store refuses
service. Times are seconds since the epoch on the store's clock, which follows its host's forwards
but not backwards.

A store that has lost writes, as Redis can in a failover, ends the lease of each replica that saw
one of its own lost accepts, commits or claims succeed.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from enum import StrEnum
from typing import Protocol

from msgspec import Struct


class StoreUnavailable(Exception):
    """The store is down, full, read-only or slow. A write may or may not have happened."""

    fix = ""
    """What the operator can do, where the store knows better than health's general advice."""


class Fenced(Exception):
    """The lease has been ended, or the session has passed to another owner."""


class StoreOptions(Struct, frozen=True, kw_only=True):
    retention: float = 8 * 86400
    """How long closed messages, idle sessions and their history are kept."""
    file_budget: int = 512 * 1024 * 1024
    """The most bytes of files that a namespace holds."""
    history_entries: int = 200
    """The most history entries that a session keeps."""
    wait_replicas: int = 0
    """How many of Redis's replicas must have an accept, commit, file or state before it returns."""


class Lease(Struct, frozen=True):
    now: float
    peers: int
    """How many other replicas hold a lease that nobody has ended."""
    lost_at: float | None = None
    """When a replica last found that the store had lost writes which it had confirmed."""


class IfIdle(Struct, frozen=True):
    """What an item is instead, if it is the only work of a session that the same write claims."""

    mail: bytes
    """Its body in the inbox. Its record keeps the usual one."""
    label: str
    history: int
    """How many of the latest entries the claim is to bring."""


class Item(Struct, frozen=True, kw_only=True):
    """One message to accept."""

    key: str
    """Names the message record. A key that is already recorded is a duplicate."""
    body: bytes
    entry: bytes
    """The first entry of its timeline."""
    tags: tuple[str, ...] = ()
    """What `find` finds it by."""
    session: str | None = None
    """The inbox to append it to; the part before the first "/" names the adapter.

    With None the message is only recorded, and is closed at once; its files stay for an hour.
    """
    inbox_limit: int = 0
    """It is turned away if the inbox already holds this many."""
    label: str | None = None
    quotas: tuple[tuple[str, int], ...] = ()
    """Those of `tags` that only so many records may have. The oldest past that are deleted."""
    if_idle: IfIdle | None = None


class Cursor(Struct, frozen=True):
    """A position in a platform's stream, kept as state. It moves only for the holder of `lock`."""

    lock: str
    space: str
    values: Mapping[str, str]


class Mail(Struct, frozen=True):
    """A message in an inbox. `number` rises by one with each message that a session accepts."""

    number: int
    key: str
    body: bytes


class Claim(Struct, frozen=True, kw_only=True):
    """A session, and the right to write it."""

    session: str
    token: str
    """The fencing token, "<replica>:<n>". Each claim has a higher n, whichever replica makes it."""
    revision: int
    record: bytes | None
    held: tuple[str, ...]
    """As last committed."""
    inbox: tuple[Mail, ...]
    seen: int
    """The number of the latest mail, whether or not it is still in the inbox."""
    abandoned: bool
    """An owner's lease ended without a clean handover, since the record was last written."""
    doubted_until: float = 0.0
    """An owner's lease was ended early, by `look_around`. It would have lasted until then."""
    history: tuple[bytes, ...] | None = None
    """As many entries as an item's `if_idle` asked for."""

    @property
    def took_if_idle(self) -> bool:
        return self.history is not None


class Acceptance(StrEnum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    """Nothing was written but the record's count of duplicates."""
    FULL = "full"
    """Nothing was written, so the same key can come again."""


class Accepted(Struct, frozen=True):
    results: tuple[Acceptance, ...]
    """One for each item, in order."""
    claims: tuple[Claim, ...] = ()
    """Sessions that got mail, had no owner, and are now the caller's."""
    mail: tuple[tuple[str, Mail], ...] = ()
    """New mail, in order and with its session, for sessions that the caller owned before."""


class Scan(Struct, frozen=True):
    claims: tuple[Claim, ...]
    """Within each adapter, the longest due first."""
    unread: tuple[str, ...]
    """Sessions of the caller that have mail which no claim or commit has returned or seen."""
    owned: int
    """How many sessions the caller owns now."""
    next_due: float | None
    """When the next unclaimed session of the given adapters is due. It may be in the past."""


class Update(Struct, frozen=True, kw_only=True):
    """A change to one message record. Without `body`, it does nothing to a missing record."""

    key: str
    entries: tuple[bytes, ...] = ()
    """Appended to the timeline."""
    relabel: bool = False
    """Whether `label`, `closed` and `keep_files` apply."""
    label: str | None = None
    """Indexed by when it was put on. Putting on the same label again keeps that time."""
    closed: bool = False
    """A closed record expires after the retention. An open one never does, nor do its files."""
    keep_files: float = 0
    """How long a closed record's files stay, unless it expires or the budget needs room sooner."""
    body: bytes | None = None
    """Creates the record, under `tags`, if it is missing: open and unlabelled unless `relabel`."""
    tags: tuple[str, ...] = ()


class StepRecord(Struct, frozen=True):
    """A step, which lasts as long as the record of `message`."""

    message: str
    key: str
    head: bytes
    body: bytes | None
    """None once it is spent, or if it was not asked for."""


class Swap(Struct, frozen=True):
    """A write of one step, by a replica that need not own its session."""

    step: StepRecord
    expected: bytes | None
    """The body that it replaces. With None there must be none, and its message must be open."""
    cost: int
    room: int
    """It adds no step that would take the costs of its message's swaps past this."""


class Swapped(Struct, frozen=True):
    is_written: bool
    found: bytes | None = None
    """The body that was not the expected one."""


class Commit(Struct, frozen=True, kw_only=True):
    """One write to a session. Its token and revision identify it, so that it can be repeated."""

    session: str
    token: str
    revision: int
    """The revision that the owner last saw. A commit raises it by one."""
    seen: int
    """The number of the latest mail that the owner has seen."""
    record: bytes | None = None
    """None leaves the record, `held` and `abandoned` as they are."""
    held: tuple[str, ...] = ()
    """Keys of the open messages inside the record, kept apart in case it becomes unreadable."""
    consumed: tuple[str, ...] = ()
    """Keys to take out of the inbox."""
    updates: tuple[Update, ...] = ()
    """Applied in order."""
    steps: tuple[StepRecord, ...] = ()
    """Each has a body, and replaces any with its key. It is dropped if its message is missing."""
    spent: tuple[str, ...] = ()
    """Keys of the messages whose steps then lose their bodies."""
    clear_history: bool = False
    """The checkpoint goes too."""
    history: tuple[bytes, ...] = ()
    """Appended, after any clearing."""
    checkpoint: bytes | None = None
    """Replaces the session's, after any clearing."""
    set_aside: bool = False
    """Keep a copy of the record that this one replaces, for `set_aside_records`."""
    release: bool = False
    """Give the session up, unless it has mail past `seen`."""
    due_at: float | None = None
    """When a released session is to be claimed again.

    With None it is idle: only mail wakes it, and it expires after the retention. One that still
    has mail in its inbox is due at once instead.
    """


def untouched(session: str, token: str, revision: int, seen: int, due_at: float) -> Commit:
    """Gives a session back as if it had never been claimed."""
    return Commit(
        session=session, token=token, revision=revision, seen=seen, release=True, due_at=due_at
    )


class Committed(Struct, frozen=True):
    released: bool
    mail: tuple[Mail, ...] = ()
    """What the inbox holds past `seen`."""


class MessageRecord(Struct, frozen=True, kw_only=True):
    key: str
    body: bytes
    entries: tuple[bytes, ...]
    label: str | None
    duplicates: int


class Glimpse(Struct, frozen=True):
    """A session, as somebody who does not own it sees it."""

    record: bytes | None
    inbox: tuple[Mail, ...]


class Tally(Struct, frozen=True):
    count: int
    oldest: float | None
    """When the label was put on the message that has had it longest."""


class Lookout(Struct, frozen=True):
    ended: tuple[str, ...] = ()
    """The replicas whose leases this look has ended."""
    obstacle: str = ""
    """Why a death cannot be seen here, so that only leases tell."""


class Durability(Struct, frozen=True):
    """What the store's own settings can lose."""

    level: str
    """One of "durable", "at_risk" and "unknown"."""
    findings: tuple[str, ...] = ()
    """Sentences that name a setting, what it can lose, and the fix."""


class Store(Protocol):
    kind: str

    async def open(self) -> None:
        """Prepare for use. It needs no reachable server: later calls connect as needed."""

    async def close(self) -> None: ...

    async def check(self, *, thorough: bool = False) -> None:
        """Raise `StoreUnavailable` unless a message could be kept and run. It needs no lease.

        A full store first deletes what has expired. `thorough` may read everything, with no
        deadline.
        """

    async def join(self, replica: str, lease: float) -> Lease:
        """Start the lease of a new replica id."""

    async def renew(self, replica: str, lease: float) -> Lease:
        """Extend a lease, even one that has run out. Raises `Fenced` once it has been ended."""

    async def retire(self, replica: str, *, clean: bool) -> None:
        """End a lease: free its locks and make all its sessions due, in one write.

        The sessions count as abandoned unless `clean`. They keep their place in the order of
        claims: each is due from the time when that replica took it.
        """

    async def look_around(self, replica: str, grace: float) -> Lookout:
        """Show that the replica is alive, from now until `close`, and look for a peer that is not.

        A peer that earlier looks saw, and that has given no sign for `grace` seconds since, is
        retired. A replica with no lease retires nobody.
        """

    async def replicas(self) -> Sequence[str]:
        """Those whose lease has neither run out nor been ended."""

    async def accept(
        self, replica: str, items: Sequence[Item], *, claim: bool, cursor: Cursor | None = None
    ) -> Accepted:
        """Dedupe and store `items`, in order, and keep the files that were put for them.

        A session that gets mail and has no owner, even one released until later, is claimed for
        `replica` if `claim` is set and its lease has not been ended; otherwise it is due now.
        The cursor moves only if no item was turned away.
        """

    async def claim(self, replica: str, room: Mapping[str, int]) -> Scan:
        """Retire other replicas whose leases have run out, then take sessions that are due.

        `room` is the most to take for each adapter. Raises `Fenced` if the lease has been ended.
        """

    async def commit(self, commit: Commit) -> Committed:
        """Write, if the token and the revision hold. Otherwise raises `Fenced`.

        Repeating a session's latest commit writes nothing. If it released the session, the repeat
        says so, whoever owns it now; if not, it returns the mail while the token holds.
        """

    async def owned(self, replica: str) -> Mapping[str, str]:
        """The replica's sessions, each with its token."""

    async def hand_back(self, session: str, token: str) -> None:
        """Make a session due now and count it as abandoned, if the token still holds."""

    async def take_again(self, session: str, token: str) -> Claim | None:
        """A new claim for the same replica, in place of one that never reached it."""

    def wakeups(self) -> AsyncIterator[None]:
        """Yields when another process may have left work for `claim`. Only a hint."""

    async def knows(self, session: str) -> bool:
        """Whether a session has had mail, and has not expired."""

    async def glimpse(self, session: str) -> Glimpse:
        """Empty for a session that it does not know."""

    async def history(self, session: str, limit: int) -> Sequence[bytes]:
        """The latest `limit` entries, oldest first."""

    async def checkpoint(self, session: str) -> bytes | None: ...

    async def steps(self, message: str, *, bodies: bool) -> Sequence[StepRecord]:
        """In no order."""

    async def swap_step(self, swap: Swap) -> Swapped:
        """A step that already has the new body counts as written."""

    async def put_file(self, owner: str, digest: str, data: bytes) -> bool:
        """Keep bytes with the message `owner`. False if the budget has no room for them.

        Room is made by dropping the files of closed messages, those that expire first going first.
        If no such message is recorded within an hour, the bytes are dropped.
        """

    async def get_file(self, owner: str, digest: str) -> bytes | None: ...

    async def release_files(self, owners: Sequence[str]) -> None:
        """Let any file have the room of those that were put for messages which were never recorded.

        They stay for a minute if it is not needed, since another delivery may be about to use them.
        """

    async def lock(self, name: str, replica: str) -> bool:
        """Take or keep a lock that lasts as long as the replica's lease. False if it cannot.

        Like `claim`, it first retires other replicas whose leases have run out.
        """

    async def unlock(self, name: str, replica: str) -> None: ...

    async def get_state(self, space: str, key: str) -> str | None: ...

    async def all_state(self, space: str) -> Mapping[str, str]: ...

    async def put_state(
        self, space: str, key: str, value: str | None, ttl: float | None = None
    ) -> None:
        """Set a value, for `ttl` seconds or for good. None deletes it."""

    async def swap_state(
        self, space: str, key: str, expected: str | None, value: str, ttl: float
    ) -> bool:
        """Set a value if it is as expected. One that is the new value already counts as set."""

    async def message(self, key: str) -> MessageRecord | None: ...

    async def messages(self, keys: Sequence[str]) -> Sequence[MessageRecord]:
        """Those that are recorded, in the order of `keys`."""

    async def latest(self, tag: str | None, limit: int, offset: int = 0) -> Sequence[str]:
        """As `find`, with only the keys. With None, those of closed messages, the latest to close
        first. Some may have expired.
        """

    async def find(self, tag: str, limit: int) -> Sequence[MessageRecord]:
        """The latest messages with a tag, newest first."""

    async def labelled(self, label: str, limit: int, offset: int = 0) -> Sequence[MessageRecord]:
        """The messages with a label, those that have had it longest first."""

    async def keys(self, label: str, limit: int) -> Sequence[str]:
        """As `labelled`, with only the keys, and for a label that no closed message has."""

    async def labelled_since(
        self, label: str, since: float, limit: int
    ) -> Sequence[tuple[float, str]]:
        """When each got the label, from `since` on, and its key, sorted. Some may have expired."""

    async def tally(self, labels: Sequence[str]) -> Mapping[str, Tally]: ...

    async def erase(self, sessions: Sequence[str], keys: Sequence[str]) -> None:
        """Delete sessions, with their inboxes, history, checkpoints and set-aside records, and
        message records, with their files and steps. An owner's next commit is fenced.
        """

    async def pack(self) -> bool:
        """Make some closed messages take less room, and read the same. True if more are waiting."""

    async def scrub(self) -> None:
        """Take what has been deleted off the disk, as far as a client can. It has no deadline."""

    async def set_aside_records(self) -> Mapping[str, bytes]:
        """Unreadable records, by "<session>@<revision>". They never expire."""

    async def durability(self) -> Durability: ...
