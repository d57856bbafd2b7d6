"""What the code on the database's thread works with: a connection, and the store's time."""

import sqlite3
import time
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from turnkeeper.ports.store import StoreOptions
from turnkeeper.store import limits

Row = tuple[Any, ...]

LIVE = "(expires_at IS NULL OR expires_at > ?)"
"""A condition that hides expired rows. Its parameter is the time."""

_MOST_ROWS = 256


class Clock:
    """The host's time, unless that has been set back behind a time already given out."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        noted = connection.execute("SELECT value FROM counters WHERE name = 'clock'").fetchone()
        self._connection = connection
        self._noted: float = noted[0] if noted else 0
        self._time, self._read_at = self._noted, time.monotonic()

    def now(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._time = max(time.time(), self._time + (self._read_at - before) * limits.CLOCK_PACE)
        return self._time

    def note(self) -> None:
        """Leave the time for the next process, within a transaction that writes anyway."""
        if self._time - self._noted >= limits.CLOCK_NOTED_EVERY:
            self._connection.execute(
                """INSERT INTO counters VALUES ('clock', ?1)
                ON CONFLICT (name) DO UPDATE SET value = max(value, ?1)""",
                (self._time,),
            )
            self._noted = self._time


class Transaction:
    def __init__(self, connection: sqlite3.Connection, options: StoreOptions, now: float) -> None:
        self._connection = connection
        self.options = options
        self.now = now

    def tick(self) -> float:
        """The time, a little later at each call, so that sorting by it keeps the order."""
        self.now += 1e-6
        return self.now

    def run(self, sql: str, *parameters: object) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *parameters)
        return rows[0][0] if rows else None

    def bulk(self, sql: str, rows: Sequence[Row]) -> list[Row]:
        """Run `sql` with `{rows}` standing for a SELECT of `rows`, whose first column is not None.

        This thread gives up the GIL several times in each statement, and in `executemany` for each
        row, and then waits for a busy event loop to give it back. So a batch is few statements.
        """
        found: list[Row] = []
        for start in range(0, len(rows), _MOST_ROWS):
            chunk = rows[start : start + _MOST_ROWS]
            # Padding to a power of two leaves few enough statements to keep them all prepared.
            height, width = 1 << (len(chunk) - 1).bit_length(), len(chunk[0])
            parameters = [*chain.from_iterable(chunk), *[None] * ((height - len(chunk)) * width)]
            found += self._connection.execute(_expand(sql, height, width), parameters).fetchall()
        return found


@cache
def _expand(sql: str, height: int, width: int) -> str:
    values = ",".join([f"({','.join('?' * width)})"] * height)
    return sql.format(rows=f"SELECT * FROM (VALUES {values}) WHERE column1 IS NOT NULL")
