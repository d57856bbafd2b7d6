"""Finding out whether the file can still keep and run a message."""

import sqlite3

from turnkeeper.ports.store import Commit, Item, Update
from turnkeeper.store.batching import Accept
from turnkeeper.store.sqlite import files, leases, state
from turnkeeper.store.sqlite.accept import accept_all
from turnkeeper.store.sqlite.commit import commit_all
from turnkeeper.store.sqlite.transaction import Transaction

_NAME = "/check"  # No adapter's name is empty.
_BALLAST = 1024**2


def rehearse(tx: Transaction) -> None:
    """Take one message through every table that a turn needs, and undo it."""
    tx.run("SAVEPOINT rehearsal")
    leases.join(tx, _NAME, 1)
    state.put(tx, _NAME, _NAME, "", 1)
    files.put(tx, _NAME, _NAME, b"")
    item = Item(
        key=_NAME, body=b"", entry=b"", tags=(_NAME,), session=_NAME, inbox_limit=1, label=_NAME
    )
    [claim] = accept_all(tx, [Accept(_NAME, [item], True, None)])[0].claims
    commit = Commit(
        session=_NAME,
        token=claim.token,
        revision=claim.revision,
        seen=claim.seen,
        consumed=(_NAME,),
        updates=(Update(key=_NAME, relabel=True, closed=True),),
        history=(b"",),
        release=True,
    )
    commit_all(tx, [commit])
    tx.run("ROLLBACK TO rehearsal")


def take_room(tx: Transaction) -> None:
    """A rehearsal never reaches the disk, and a disk that is all but full still renews leases."""
    state.put(tx, _NAME, _NAME, " " * _BALLAST, 0)


def give_room_back(tx: Transaction) -> None:
    state.put(tx, _NAME, _NAME, None, None)


def read_every_page(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        error = sqlite3.DatabaseError("database disk image is malformed")
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error
