"""The Redis and SQLite stores."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from turnkeeper.ports.store import Store, StoreOptions


def database_path(state_dir: Path, namespace: str) -> Path:
    """The SQLite file, which is used where the config names no store."""
    return state_dir / f"{namespace}.db"


def open_store(
    url: str | None, state_dir: Path, namespace: str, options: StoreOptions, folder: Path = Path()
) -> Store:
    """The store that `url` names, or SQLite in `state_dir`. The caller awaits its `open`.

    Files that the URL names are relative to `folder`. Raises `SetupError`.
    """
    # Each backend is imported on use, since start-up time is recovery time.
    if url is None:
        from turnkeeper.store.sqlite import SqliteStore

        return SqliteStore(database_path(state_dir, namespace), options)
    from turnkeeper.store.redis import RedisStore

    return RedisStore.from_url(url, namespace, options, folder)


def labelled_in_files(state_dir: Path, labels: Sequence[str], but: Path | None) -> dict[Path, int]:
    """How many messages have these labels, in each SQLite store here that has any. It blocks."""
    import sqlite3

    found = {}
    for path in sorted(set(state_dir.glob("*.db")) - {but}):
        # Not every such file is a store, so each is only read, and one that cannot be is left out.
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
            counts = dict(connection.execute("SELECT name, messages FROM labels"))
            found[path] = sum(counts.get(label, 0) for label in labels)
    return {path: count for path, count in found.items() if count}
