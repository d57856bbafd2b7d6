"""Message records: their timelines, labels and tags."""

from collections.abc import Collection, Sequence

from msgspec import msgpack

from turnkeeper.ports.store import MessageRecord, Tally, Update
from turnkeeper.store.sqlite.transaction import LIVE, Row, Transaction

_RECORDS = "SELECT id, key, body, label, duplicates FROM messages"


def recorded(tx: Transaction, keys: Collection[str]) -> set[str]:
    """Those of `keys` that have a record. Expired ones are deleted, so that they can be reused."""
    rows = tx.bulk(
        "SELECT key, expires_at FROM ({rows}) CROSS JOIN messages ON key = column1",
        [(key,) for key in keys],
    )
    live = {key for key, expires_at in rows if expires_at is None or expires_at > tx.now}
    expired = [(key,) for key, _ in rows if key not in live]
    tx.bulk("DELETE FROM messages WHERE key IN ({rows})", expired)
    return live


def create(tx: Transaction, updates: Sequence[Update]) -> None:
    """Insert the missing records of `updates`, bare until `apply` has run."""
    tx.bulk("INSERT INTO messages (key, body) {rows}", [(new.key, new.body) for new in updates])
    tx.bulk(
        """WITH given (key, tag) AS ({rows})
        INSERT OR IGNORE INTO tags SELECT id, tag FROM given CROSS JOIN messages USING (key)""",
        [(new.key, tag) for new in updates for tag in new.tags],
    )


def apply(tx: Transaction, updates: Sequence[Update]) -> None:
    retention = tx.options.retention
    rows = []
    for update in updates:
        now = tx.tick()
        rows.append(
            (
                update.key,
                now,
                msgpack.encode(update.entries) if update.entries else None,
                int(update.relabel),
                update.label,
                now + retention if update.closed else None,
                now + min(update.keep_files, retention) if update.closed else None,
            )
        )
    tx.bulk("INSERT INTO message_updates {rows}", rows)


def create_and_apply(tx: Transaction, updates: Sequence[Update]) -> None:
    creatable = {update.key for update in updates if update.body is not None}
    missing = creatable - recorded(tx, creatable)
    new, effective = [], []
    for update in updates:
        if update.key in missing:
            if update.body is None:
                continue
            missing.remove(update.key)
            new.append(update)
            if not update.relabel:  # It is open, and so keeps the files that were put for it.
                effective.append(Update(key=update.key, relabel=True))
        effective.append(update)
    create(tx, new)
    apply(tx, effective)


def get(tx: Transaction, key: str) -> MessageRecord | None:
    rows = tx.run(f"{_RECORDS} WHERE key = ? AND {LIVE}", key, tx.now)
    return _record(tx, rows[0]) if rows else None


def get_each(tx: Transaction, keys: Sequence[str]) -> list[MessageRecord]:
    return [record for key in keys if (record := get(tx, key))]


def latest(tx: Transaction, tag: str | None, limit: int, offset: int) -> list[str]:
    closed = "WHERE expires_at IS NOT NULL ORDER BY expires_at DESC"
    tagged = "JOIN tags ON message = id WHERE tag = ?1 ORDER BY message DESC"
    query = f"SELECT key FROM messages {closed if tag is None else tagged} LIMIT ?2 OFFSET ?3"
    return [key for (key,) in tx.run(query, tag, max(limit, 0), offset)]


def find(tx: Transaction, tag: str, limit: int) -> list[MessageRecord]:
    rows = tx.run(
        f"{_RECORDS} JOIN tags ON message = id WHERE tag = ? AND {LIVE}"
        " ORDER BY message DESC LIMIT ?",
        tag,
        tx.now,
        max(limit, 0),
    )
    return [_record(tx, row) for row in rows]


def labelled(tx: Transaction, label: str, limit: int, offset: int) -> list[MessageRecord]:
    rows = tx.run(
        f"{_RECORDS} WHERE label = ? AND {LIVE} ORDER BY labelled_at LIMIT ? OFFSET ?",
        label,
        tx.now,
        max(limit, 0),
        offset,
    )
    return [_record(tx, row) for row in rows]


def keys(tx: Transaction, label: str, limit: int) -> list[str]:
    query = "SELECT key FROM messages WHERE label = ? ORDER BY labelled_at LIMIT ?"
    return [key for (key,) in tx.run(query, label, max(limit, 0))]


def labelled_since(
    tx: Transaction, label: str, since: float, limit: int
) -> list[tuple[float, str]]:
    query = """SELECT labelled_at, key FROM messages WHERE label = ? AND labelled_at >= ?
        ORDER BY labelled_at, key LIMIT ?"""
    return [(at, key) for at, key in tx.run(query, label, since, max(limit, 0))]


def trim(tx: Transaction, tag: str, most: int) -> None:
    """Delete all but the latest `most` records with a tag."""
    surplus = "SELECT message FROM tags WHERE tag = ? ORDER BY message DESC LIMIT -1 OFFSET ?"
    tx.run(f"DELETE FROM messages WHERE id IN ({surplus})", tag, most)


def tally(tx: Transaction, labels: Sequence[str]) -> dict[str, Tally]:
    query = """SELECT
        coalesce((SELECT messages FROM labels WHERE name = ?1), 0)
            - (SELECT count(*) FROM messages WHERE label = ?1 AND expires_at <= ?2),
        (SELECT labelled_at FROM messages
            WHERE label = ?1 AND (expires_at IS NULL OR expires_at > ?2)
            ORDER BY labelled_at LIMIT 1)"""
    return {label: Tally(*tx.run(query, label, tx.now)[0]) for label in labels}


def _record(tx: Transaction, row: Row) -> MessageRecord:
    message, key, body, label, duplicates = row
    timeline = tx.run("SELECT entries FROM timeline WHERE message = ? ORDER BY number", message)
    entries = tuple(entry for (packed,) in timeline for entry in msgpack.decode(packed))
    return MessageRecord(key=key, body=body, entries=entries, label=label, duplicates=duplicates)
