"""Restoring: a new file is built beside the store's, and takes its name when it is whole."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import msgpack

from turnkeeper.store.backup.archive import put_in_place
from turnkeeper.store.backup.records import (
    BackupError,
    Clock,
    File,
    Message,
    Record,
    Session,
    SetAside,
    State,
)
from turnkeeper.store.sqlite.database import connect

_HOLDS_DATA = """SELECT 1 FROM messages UNION ALL SELECT 1 FROM sessions UNION ALL
    SELECT 1 FROM state UNION ALL SELECT 1 FROM files UNION ALL SELECT 1 FROM set_aside LIMIT 1"""

# A draft that is cut off is thrown away, so it needs no journal.
_DRAFTING = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -24000;
    BEGIN;
"""


class SqliteTarget:
    """The caller holds the lock of `state_dir`."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()  # A link to another disk stays one.
        self._draft = self._path.with_name(f"{self._path.name}.restoring")
        self._db: sqlite3.Connection | None = None
        self._indexes: dict[str, str] = {}

    def holds_data(self) -> bool:
        if not self._path.exists():
            return False
        with suppress(sqlite3.DatabaseError), closing(connect(self._path)[0]) as db:
            return bool(db.execute(_HOLDS_DATA).fetchall())
        return True  # A damaged file may still be somebody's only copy.

    def begin(self) -> None:
        _delete(self._draft, "", "-wal", "-shm", "-journal")
        with self._explained():
            db = self._db = connect(self._draft)[0]
            db.executescript(_DRAFTING)
            # Sorting them at the end is quicker than keeping them in order all along.
            indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
            self._indexes = dict(db.execute(indexes))
            for name in self._indexes:
                db.execute(f"DROP INDEX {name}")

    def write(self, records: Sequence[Record]) -> None:
        assert self._db
        cursor = self._db.cursor()
        with self._explained():
            for record in records:
                _write(cursor, record)

    def finish(self) -> None:
        assert self._db
        with self._explained(), closing(self._db) as db:
            for index in self._indexes.values():
                db.execute(index)
            db.executescript("""
                INSERT INTO labels
                SELECT label, count(*) FROM messages WHERE label IS NOT NULL GROUP BY label;
                UPDATE counters SET value = (SELECT coalesce(sum(size), 0) FROM file_owners)
                WHERE name = 'file_bytes';
            """)
        # The old log must go first, or it would be read as the new file's. The old file takes it
        # in, to be whole if we get no further.
        if self._path.exists():
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(self._path)) as old:
                old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        _delete(self._path, "-wal", "-shm", "-journal")
        put_in_place(self._draft, self._path)

    def close(self) -> None:
        if self._db:
            self._db.close()
        _delete(self._draft, "", "-wal", "-shm", "-journal")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise BackupError(
                f"SQLite cannot write {self._draft}: {error}",
                "It needs room for the whole store in state_dir, and a tenth of that in TMPDIR.",
            ) from None


def _delete(path: Path, *endings: str) -> None:
    for ending in endings:
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _write(db: sqlite3.Cursor, record: Record) -> None:
    match record:
        case Message():
            _write_message(db, record)
        case Session():
            _write_session(db, record)
        case File(owner, digest, data, expires_at, is_recorded):
            db.execute(
                """INSERT INTO file_owners VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (key) DO UPDATE SET size = size + ?2""",
                (owner, len(data), is_recorded, expires_at),
            )
            # As a parameter, the bytes would be copied twice.
            db.execute("INSERT INTO files VALUES (?, ?, zeroblob(?))", (owner, digest, len(data)))
            with db.connection.blobopen("files", "data", db.lastrowid or 0) as blob:
                blob.write(data)
        case State(space, key, value, expires_at):
            db.execute("INSERT INTO state VALUES (?, ?, ?, ?)", (space, key, value, expires_at))
        case SetAside(name, data):
            db.execute("INSERT INTO set_aside VALUES (?, ?)", (name, data))
        case Clock(now):
            counters = "INSERT OR REPLACE INTO counters VALUES ('clock', ?), ('tokens', ?)"
            db.execute(counters, (now, int(max(now, time.time()) * 1e6)))


def _write_message(db: sqlite3.Cursor, it: Message) -> None:
    if it.replaces:
        db.execute("DELETE FROM messages WHERE key = ?", [it.key])
        db.execute("DELETE FROM file_owners WHERE key = ?", [it.key])
    times = (it.labelled_at, it.expires_at, it.files_expire_at)
    db.execute(
        """INSERT INTO messages
        (id, key, body, duplicates, label, labelled_at, expires_at, files_expire_at)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        (it.number, it.key, it.body, it.duplicates, it.label, *times),
    )
    db.execute("INSERT INTO timeline VALUES (?, 1, ?)", (it.number, msgpack.encode(it.entries)))
    db.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?)", [(it.number, t) for t in it.tags])
    for step in it.steps:
        row = (it.number, step.key, step.head, step.body)
        db.execute("INSERT INTO steps VALUES (?, ?, ?, ?)", row)
    if it.step_cost:
        db.execute("INSERT INTO step_costs VALUES (?, ?)", (it.number, it.step_cost))


def _write_session(db: sqlite3.Cursor, it: Session) -> None:
    held = None if it.record is None else msgpack.encode(it.held)
    standing = (it.name.partition("/")[0], it.due_at, it.expires_at, it.abandoned, it.revision)
    db.execute(
        """INSERT INTO sessions (name, adapter, due_at, expires_at, abandoned, revision,
            record, held, latest_mail, latest_history, unread)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)""",
        (it.name, *standing, it.record, held, it.latest_mail, len(it.history)),
    )
    inbox = [(it.name, mail.number, mail.key, mail.body) for mail in it.inbox]
    db.executemany("INSERT INTO inbox VALUES (?, ?, ?, ?)", inbox)
    history = [(it.name, *numbered) for numbered in enumerate(it.history, 1)]
    db.executemany("INSERT INTO history VALUES (?, ?, ?)", history)
    if it.checkpoint is not None:
        db.execute("INSERT INTO checkpoints VALUES (?, ?)", (it.name, it.checkpoint))
