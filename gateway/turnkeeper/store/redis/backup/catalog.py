"""What a backup of Redis has found, and what is left to do. It is on disk, to bound memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -4000;
    CREATE TABLE found (key TEXT, recorded_at REAL);
    CREATE TABLE messages (number INTEGER PRIMARY KEY, key TEXT);
    CREATE TABLE put_off (key TEXT PRIMARY KEY, session TEXT) WITHOUT ROWID;
    CREATE INDEX put_off_by_session ON put_off (session);
    CREATE TABLE watched (key TEXT PRIMARY KEY, closed_until REAL) WITHOUT ROWID;
    CREATE TABLE names (kind TEXT, name TEXT, PRIMARY KEY (kind, name)) WITHOUT ROWID;
"""
_PAGE = 100
"""It is also the most that one script reads."""


class Catalog:
    """A message that has a number and is not put off has been written."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # A private file, which SQLite deletes.
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, kind: str, names: Iterable[str]) -> None:
        rows = ((kind, name) for name in names)
        self._db.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", rows)

    def names(self, kind: str) -> Iterator[list[str]]:
        pages = self._pages("SELECT name FROM names WHERE kind = ? AND name > ?", "", kind)
        return ([name for (name,) in page] for page in pages)

    def add_messages(self, recorded_at: Iterable[tuple[str, int]]) -> None:
        self._db.executemany("INSERT INTO found VALUES (?, ?)", recorded_at)

    def number_messages(self) -> int:
        """Oldest first, and each once. Returns how many messages and sessions there are."""
        self._db.executescript("""
            INSERT INTO messages (key) SELECT key FROM found GROUP BY key ORDER BY min(recorded_at);
            DROP TABLE found;
            CREATE INDEX messages_by_key ON messages (key);
        """)
        sessions = "SELECT count(*) FROM names WHERE kind = 'session'"
        return int(self._one(f"SELECT count(*) + ({sessions}) FROM messages")[0])

    def messages(self) -> Iterator[list[tuple[int, str]]]:
        return self._pages("SELECT number, key FROM messages WHERE number > ?", 0)

    def put_off(self, key: str, session: str | None) -> None:
        self._db.execute("INSERT INTO put_off VALUES (?, ?)", (key, session))
        self.add("session", [session] if session else [])

    def put_off_for(self, session: str) -> list[str]:
        rows = self._db.execute("SELECT key FROM put_off WHERE session = ?", [session])
        return [key for (key,) in rows]

    def watch(self, key: str, closed_until: float) -> None:
        self._db.execute("INSERT INTO watched VALUES (?, ?)", (key, closed_until))

    def watched(self) -> Iterator[list[tuple[str, float]]]:
        return self._pages("SELECT key, closed_until FROM watched WHERE key > ?", "")

    def is_written(self, key: str) -> bool:
        query = "SELECT 1 FROM messages WHERE key = ?1 AND key NOT IN (SELECT key FROM put_off)"
        return bool(self._one(query, key))

    def settle(self, key: str) -> tuple[int, bool]:
        """A message is written for the last time. Returns its number, and whether it was before."""
        was_written = self.is_written(key)
        self._db.execute("DELETE FROM put_off WHERE key = ?", [key])
        self._db.execute("DELETE FROM watched WHERE key = ?", [key])
        while not (row := self._one("SELECT number FROM messages WHERE key = ?", key)):
            self._db.execute("INSERT INTO messages (key) VALUES (?)", [key])
        return row[0], was_written

    def _one(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()

    def _pages(self, query: str, after: object, *parameters: object) -> Iterator[list[Any]]:
        """By the first column, for which the query ends in a lower bound. Rows may change."""
        query += f" ORDER BY 1 LIMIT {_PAGE}"
        while page := self._db.execute(query, (*parameters, after)).fetchall():
            yield page
            after = page[-1][0]
