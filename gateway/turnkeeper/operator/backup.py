"""Backing a store up to a file, and restoring one. Everything here blocks."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from turnkeeper.config import Config
from turnkeeper.engine.replica.state_dir import StateDir, StateDirBusy
from turnkeeper.operator.site import Site
from turnkeeper.ports.store import StoreOptions, StoreUnavailable
from turnkeeper.store.backup import archive
from turnkeeper.store.backup.archive import Archive, Summary
from turnkeeper.store.backup.records import BackupError, Source, Target
from turnkeeper.store.redis.backup import Namespace, RedisSource, RedisTarget
from turnkeeper.store.sqlite.backup import SqliteSource
from turnkeeper.store.sqlite.restore import SqliteTarget

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Is told what is being done, how much of it is done, and of how much if that is known."""


def back_up(site: Site, path: Path, progress: Progress, *, overwrite: bool) -> Summary:
    """Raises `BackupError`, and then leaves no file."""
    config = site.config
    kind = "redis" if config.store else "sqlite"
    summary = Summary(began_at=time.time(), store=kind, namespace=config.namespace)
    total = None

    def expect(count: int) -> None:
        nonlocal total
        total = count

    def report() -> None:
        progress("Backing up", summary.messages + summary.sessions, total)

    progress("Listing", 0, None)
    with _explained(), archive.created(path, overwrite=overwrite) as file:
        source: Source = (
            RedisSource(namespace_of(config)) if config.store else SqliteSource(site.database)
        )
        with closing(source.records(expect)) as records:
            archive.write(file, records, summary, report)
    return summary


@contextmanager
def checked(path: Path, progress: Progress) -> Iterator[Archive]:
    """Raises `BackupError` unless the file is a whole backup that this release can read."""
    with archive.opened(path, lambda done, total: progress("Checking", done, total)) as backup:
        yield backup


def restore(site: Site, backup: Archive, progress: Progress, *, overwrite: bool) -> None:
    """Raises `BackupError`, whose fix says what has become of the store."""
    with _explained(), _target(site) as target:
        progress("Looking at the store", 0, None)
        if target.holds_data() and not overwrite:
            raise BackupError(
                f"the store holds data ({site.store_name}, namespace {site.config.namespace})",
                "Nothing was changed. To replace all that it holds, add --overwrite.",
            )
        try:
            with _explained():
                _fill(target, backup, progress)
        except BackupError as error:
            error.fix = f"{error.fix} {aftermath(site)}".strip()
            raise


def aftermath(site: Site) -> str:
    """What a restore that did not end has left."""
    if site.config.store:
        return "If it had begun to write, no gateway can use the store until a restore has ended."
    return "The store is as it was."


def _fill(target: Target, backup: Archive, progress: Progress) -> None:
    whole = backup.summary
    written = Summary(began_at=0, store="", namespace="")
    progress("Clearing", 0, None)
    target.begin()
    for records in backup.batches():
        target.write(records)
        for record in records:
            written.count(record)
        progress("Restoring", written.messages + written.sessions, whole.messages + whole.sessions)
    progress("Finishing", 0, None)
    target.finish()


@contextmanager
def _target(site: Site) -> Iterator[Target]:
    with ExitStack() as stack:
        if site.config.store:
            yield stack.enter_context(closing(RedisTarget(namespace_of(site.config))))
            return
        state_dir = StateDir(site.config.state_dir)
        try:
            state_dir.acquire()
        except StateDirBusy:
            raise BackupError(
                f"a gateway or another restore is running on {site.config.state_dir}",
                "Stop it first.",
            ) from None
        stack.callback(state_dir.release)
        yield stack.enter_context(closing(SqliteTarget(site.database)))


def namespace_of(config: Config) -> Namespace:
    assert config.store
    options = StoreOptions(retention=config.turns.retention, wait_replicas=config.wait_replicas)
    return Namespace.from_url(config.store, config.namespace, options, config.folder)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        raise BackupError(str(error), error.fix) from None
