"""One SQLite connection, on a thread of its own."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import StoreOptions, StoreUnavailable
from turnkeeper.store import limits
from turnkeeper.store.sqlite.transaction import Clock, Transaction

T = TypeVar("T")
Args = TypeVarTuple("Args")

SCHEMA_VERSION = 1
OLDEST_SQLITE = (3, 33)
_WRITE = "BEGIN IMMEDIATE"
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_Job = tuple[Callable[[], object], asyncio.Future[Any]]


class Database:
    def __init__(self, path: Path, options: StoreOptions) -> None:
        self._path = path
        self._options = options
        self._thread = Worker("turnkeeper-sqlite")
        self._connection: sqlite3.Connection | None = None
        self._clock: Clock
        self._inode = 0
        self.closed = asyncio.Event()
        self.seems_damaged = self.seems_full = False
        """Set by a failure, for the next check to look into."""

    async def read(self, work: Callable[[Transaction, *Args], T], *args: *Args) -> T:
        return await self._submit("BEGIN", lambda tx: work(tx, *args))

    async def write(self, work: Callable[[Transaction, *Args], T], *args: *Args) -> T:
        return await self._submit(_WRITE, lambda tx: work(tx, *args))

    def require_in_place(self, _: Transaction) -> None:
        """SQLite goes on writing to a file that has been deleted, which no restart would find."""
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            failure = StoreUnavailable(f"{self._path} has been deleted or replaced while in use.")
            failure.fix = "Put the same file back if it was only moved, or restart the gateway."
            raise failure

    async def at_length(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Work on the whole file, with a connection and a thread of its own and no deadline."""

        def run() -> None:
            uri = f"{self._path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(uri, limits.DEADLINE, uri=True)) as connection:
                work(connection)

        try:
            await asyncio.to_thread(run)
        except sqlite3.DatabaseError as error:
            raise self._unavailable(error) from error

    async def close(self) -> None:
        if not self.closed.is_set():
            self.closed.set()
            disconnected = self._thread.run(self._disconnect)
            self._thread.stop()
            await asyncio.shield(disconnected)

    async def _submit(self, begin: str, work: Callable[[Transaction], T]) -> T:
        if self.closed.is_set():
            raise StoreUnavailable("The store is closed.")
        try:
            async with asyncio.timeout(limits.DEADLINE):
                return await self._thread.run(partial(self._transact, begin, work))
        except TimeoutError:
            raise StoreUnavailable(f"SQLite timed out on {self._path}.") from None
        except (sqlite3.DatabaseError, OSError) as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> StoreUnavailable:
        failure = StoreUnavailable(f"SQLite cannot use {self._path}: {error}.")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGE:
            self.seems_damaged = True
            failure.fix = (
                "Stop the gateway, and move the file away with its -wal and -shm files. Restore a"
                " backup in its place, or start without one and lose what it held."
            )
        elif code in _NO_ROOM:
            self.seems_full = True
            failure.fix = "Make room on the disk that holds state_dir, and check that it works."
        return failure

    def _transact(self, begin: str, work: Callable[[Transaction], T]) -> T:
        if self._connection is None:
            self._connection, self._clock = connect(self._path)
            self._inode = self._path.stat().st_ino
        with self._connection as connection:
            if self.seems_damaged:  # Or a page that has been put right would not be read again.
                connection.execute("PRAGMA shrink_memory")
            connection.execute(begin)
            now = self._clock.now()
            if begin is _WRITE:
                self._clock.note()
            return work(Transaction(connection, self._options, now))

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()


def connect(path: Path) -> tuple[sqlite3.Connection, Clock]:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise SetupError(
            "store",
            f"SQLite {sqlite3.sqlite_version} is too old. Install 3.33 or later, or use Redis.",
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Only a new file is opened here: closing any descriptor drops this process's locks on it.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    if sqlite3.sqlite_version_info < (3, 35):
        _reword_first_schema(path)
    connection = sqlite3.connect(
        path, timeout=limits.DEADLINE / 2, isolation_level=None, cached_statements=512
    )
    try:
        _prepare(connection, path)
        return connection, Clock(connection)
    except BaseException:
        connection.close()
        raise


def _reword_first_schema(path: Path) -> None:
    """The first release worded one trigger in a way that these versions take for damage."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA writable_schema = ON")
        old, new = "ON CONFLICT DO", "ON CONFLICT (name) DO"
        if connection.execute("SELECT 1 FROM sqlite_master WHERE instr(sql, ?)", [old]).fetchall():
            connection.execute("UPDATE sqlite_master SET sql = replace(sql, ?, ?)", [old, new])


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    version = _version(connection)
    if version > SCHEMA_VERSION:
        raise SetupError(
            "state_dir",
            f"{path} was written by a newer Turnkeeper (schema {version}; this one reads "
            f"{SCHEMA_VERSION}). Upgrade Turnkeeper, or use another state_dir.",
        )
    _use_wal(connection)
    connection.executescript("""
        PRAGMA synchronous = FULL;
        PRAGMA foreign_keys = ON;
        PRAGMA temp_store = MEMORY;
        PRAGMA journal_size_limit = 16777216;
    """)
    if version == 0:
        schema = _sql("schema")
        try:
            connection.executescript(
                f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
            )
        except sqlite3.OperationalError:
            connection.rollback()
            if _version(connection) != SCHEMA_VERSION:  # Or another process got there first.
                raise
    connection.executescript(_sql("steps"))


def _sql(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sql").read_text("utf-8")


def _use_wal(connection: sqlite3.Connection) -> None:
    # When two processes switch a new file at once, SQLite fails one without its usual wait.
    give_up_at = time.monotonic() + limits.DEADLINE / 2
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


class Worker:
    """A thread that runs calls in order.

    An executor would do, but its two futures and their locks take as long as a small transaction.
    """

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        """A call whose future is cancelled before it begins is left out."""
        if self._thread.ident is None:
            self._thread.start()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((call, future))
        return future

    def stop(self) -> None:
        """End the thread after the calls that it has been given."""
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            _perform(*job)
            del job  # It may hold a file's bytes, and the next may be long in coming.


def _perform(call: Callable[[], object], future: asyncio.Future[Any]) -> None:
    if future.cancelled():
        return
    result = failure = None
    try:
        result = call()
    except Exception as error:  # noqa: BLE001 - it is raised in the caller
        failure = error
    with suppress(RuntimeError):  # The loop has closed.
        future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


def _settle(future: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if future.cancelled():
        return
    if failure is None:
        future.set_result(result)
    else:
        future.set_exception(failure)
