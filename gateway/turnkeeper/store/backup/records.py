"""All that a store holds, in terms that suit either store.

Leases, locks and owners are left out, since they belong to processes. Times are seconds since the
epoch. The file keeps fields by their place, so a new one goes last, with a default.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Protocol, TypeAlias

from msgspec import Struct

from turnkeeper.core.record import codec


class BackupError(Exception):
    """A backup or a restore cannot go on. Its text says why."""

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.fix = fix


class _Stored(Struct, array_like=True, gc=False):
    pass


class Step(_Stored):
    key: str
    head: bytes
    body: bytes | None


class Message(_Stored, tag="message"):
    key: str
    number: int
    """Its place among all messages, by when they were recorded. It orders every tag."""
    body: bytes
    entries: Sequence[bytes]
    tags: Sequence[str]
    duplicates: int
    label: str | None
    labelled_at: float | None
    expires_at: float | None
    """None while it is open."""
    files_expire_at: float | None
    steps: Sequence[Step]
    step_cost: int
    replaces: bool = False
    """It changed after it was written as closed. That record is void, and so are its files."""


class File(_Stored, tag="file"):
    """It comes after its owner's message, if there is one."""

    owner: str
    digest: str
    data: bytes
    expires_at: float | None
    is_recorded: bool
    """False while it waits for its message."""


class Mail(_Stored):
    number: int
    key: str
    body: bytes


class Session(_Stored, tag="session"):
    """It is due or idle: exactly one of `due_at` and `expires_at` is set."""

    name: str
    due_at: float | None
    expires_at: float | None
    abandoned: bool
    revision: int
    record: bytes | None
    held: Sequence[str]
    latest_mail: int
    inbox: Sequence[Mail]
    history: Sequence[bytes]
    checkpoint: bytes | None


class State(_Stored, tag="state"):
    space: str
    key: str
    value: str
    expires_at: float | None


class SetAside(_Stored, tag="set-aside"):
    name: str
    record: bytes


class Clock(_Stored, tag="clock"):
    """The store's time at the end, which a restored store never falls behind.

    That store numbers its fencing tokens from its time in microseconds. So they are above any that
    a host has seen, also since the backup.
    """

    now: float


Record: TypeAlias = Message | File | Session | State | SetAside | Clock


class Source(Protocol):
    """A store to back up. It blocks, and raises `BackupError` or `StoreUnavailable`."""

    def records(self, expect: Callable[[int], None]) -> Generator[Record, None, None]:
        """`expect` is told about how many messages and sessions there are, once that is known."""


class Target(Protocol):
    """A store to restore to. No gateway takes it for whole between `begin` and `finish`."""

    def holds_data(self) -> bool:
        """What an unfinished restore has left does not count."""

    def begin(self) -> None:
        """Whatever the store holds is lost, now or at `finish`."""

    def write(self, records: Sequence[Record]) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None: ...


def session_of(body: bytes) -> str | None:
    """Where a store has not noted a message's session, its body says."""
    with suppress(codec.Damaged, codec.NewerFormat):
        return codec.decode_message(body).route.key
    return None
