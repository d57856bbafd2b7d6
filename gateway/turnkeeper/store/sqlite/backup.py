"""Backing up: one read transaction, which is a snapshot and holds up no writer."""

import sqlite3
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path

from msgspec import DecodeError, msgpack

from turnkeeper.store.backup.records import (
    BackupError,
    Clock,
    File,
    Mail,
    Message,
    Record,
    Session,
    SetAside,
    State,
    Step,
)
from turnkeeper.store.sqlite.database import connect
from turnkeeper.store.sqlite.transaction import LIVE

_MESSAGES = f"""SELECT id, key, body, duplicates, label, iif(label IS NULL, NULL, labelled_at),
    expires_at, files_expire_at, EXISTS (SELECT 1 FROM steps WHERE message = id),
    coalesce((SELECT spent FROM step_costs WHERE message = id), 0)
    FROM messages NOT INDEXED WHERE {LIVE} ORDER BY id"""

# An owned session is kept as the end of its owner's lease would leave it.
_SESSIONS = f"""SELECT name, iif(owner IS NULL, due_at, taken_at), expires_at,
    abandoned OR owner IS NOT NULL, revision, record, held, latest_mail,
    (SELECT data FROM checkpoints WHERE session = name)
    FROM sessions NOT INDEXED WHERE {LIVE}"""

_FILES = f"""SELECT owner, digest, data, expires_at, recorded
    FROM files CROSS JOIN file_owners ON key = owner WHERE {LIVE}"""

_decode_entries = msgpack.Decoder(list[bytes]).decode


class SqliteSource:
    def __init__(self, path: Path) -> None:
        self._path = path

    def records(self, expect: Callable[[int], None]) -> Generator[Record, None, None]:
        try:
            db, clock = connect(self._path)
            with closing(db):
                db.execute("BEGIN")
                counts = "SELECT (SELECT count(*) FROM messages) + (SELECT count(*) FROM sessions)"
                expect(db.execute(counts).fetchone()[0])
                yield from _everything(db, clock.now())
        except (sqlite3.DatabaseError, DecodeError, OSError) as error:
            raise BackupError(f"SQLite cannot read {self._path}: {error}") from None


def _everything(db: sqlite3.Connection, now: float) -> Iterator[Record]:
    for row in db.execute(f"SELECT space, key, value, expires_at FROM state WHERE {LIVE}", [now]):
        yield State(*row)
    yield from _messages(db, now)
    for owner, digest, data, expires_at, recorded in db.execute(_FILES, [now]):
        yield File(owner, digest, data, expires_at, bool(recorded))
    yield from _sessions(db, now)
    for row in db.execute("SELECT name, record FROM set_aside"):
        yield SetAside(*row)
    yield Clock(now)


def _messages(db: sqlite3.Connection, now: float) -> Iterator[Message]:
    run = db.cursor().execute
    for row in db.execute(_MESSAGES, [now]):
        number, key, body, duplicates, label, labelled_at, until, files_until, has_steps, cost = row
        timeline = run("SELECT entries FROM timeline WHERE message = ? ORDER BY number", [number])
        entries = [entry for (packed,) in timeline for entry in _decode_entries(packed)]
        tags = [tag for (tag,) in run("SELECT tag FROM tags WHERE message = ?", [number])]
        steps = "SELECT key, head, body FROM steps WHERE message = ?"
        yield Message(
            key=key,
            number=number,
            body=body,
            entries=entries,
            tags=tags,
            duplicates=duplicates,
            label=label,
            labelled_at=labelled_at,
            expires_at=until,
            files_expire_at=files_until,
            steps=[Step(*step) for step in run(steps, [number])] if has_steps else (),
            step_cost=cost,
        )


def _sessions(db: sqlite3.Connection, now: float) -> Iterator[Session]:
    run = db.cursor().execute
    inbox = "SELECT number, key, body FROM inbox WHERE session = ? ORDER BY number"
    history = "SELECT entry FROM history WHERE session = ? ORDER BY number"
    for row in db.execute(_SESSIONS, [now]):
        name, due_at, expires_at, abandoned, revision, record, held, latest_mail, checkpoint = row
        yield Session(
            name=name,
            due_at=due_at,
            expires_at=expires_at,
            abandoned=bool(abandoned),
            revision=revision,
            record=record,
            held=msgpack.decode(held) if held else (),
            latest_mail=latest_mail,
            inbox=[Mail(*mail) for mail in run(inbox, [name])],
            history=[entry for (entry,) in run(history, [name])],
            checkpoint=checkpoint,
        )
