"""Deleting: what has expired, and what the operator erases."""

import sqlite3
from collections.abc import Sequence

from turnkeeper.store import limits
from turnkeeper.store.sqlite.transaction import Transaction

_PRIMARY_KEYS = {"messages": "id", "sessions": "rowid", "file_owners": "key", "state": "space, key"}


def sweep(tx: Transaction) -> None:
    """Delete what has expired, a bounded step at a time."""
    for table, key in _PRIMARY_KEYS.items():
        expired = f"SELECT {key} FROM {table} WHERE expires_at <= ? ORDER BY expires_at LIMIT ?"
        tx.run(f"DELETE FROM {table} WHERE ({key}) IN ({expired})", tx.now, limits.SWEEP_STEP)


def erase(tx: Transaction, sessions: Sequence[str], keys: Sequence[str]) -> None:
    """Delete sessions and message records, whoever owns them and whatever their state."""
    for table, column in (("sessions", "name"), ("inbox", "session")):
        tx.bulk(f"DELETE FROM {table} WHERE {column} IN ({{rows}})", [(name,) for name in sessions])
    for table in ("messages", "file_owners"):
        tx.bulk(f"DELETE FROM {table} WHERE key IN ({{rows}})", [(key,) for key in keys])
    for (copy,) in tx.run("SELECT name FROM set_aside"):
        if copy.rpartition("@")[0] in sessions:
            tx.run("DELETE FROM set_aside WHERE name = ?", copy)


def scrub(connection: sqlite3.Connection) -> None:
    """Rebuild the file. `secure_delete` would miss the copies that earlier writes left behind."""
    connection.execute("VACUUM")
    is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise sqlite3.OperationalError("another program keeps its write-ahead log in use")
