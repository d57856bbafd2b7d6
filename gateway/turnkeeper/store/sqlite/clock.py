"""The store's time: the host's, unless that has been set back behind a time already given out."""

import sqlite3
import time

from turnkeeper.store import limits


class Clock:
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
