"""Attachment bytes, within a budget."""

from collections.abc import Sequence

from turnkeeper.store import limits
from turnkeeper.store.sqlite.transaction import LIVE, Transaction


def get(tx: Transaction, owner: str, digest: str) -> bytes | None:
    data: bytes | None = tx.value(
        "SELECT data FROM files JOIN file_owners ON key = owner"
        f" WHERE owner = ? AND digest = ? AND {LIVE}",
        owner,
        digest,
        tx.now,
    )
    return data


def put(tx: Transaction, owner: str, digest: str, data: bytes) -> bool:
    tx.run("DELETE FROM file_owners WHERE key = ? AND expires_at <= ?", owner, tx.now)
    is_new = not tx.run("SELECT 1 FROM files WHERE owner = ? AND digest = ?", owner, digest)
    size = len(data) if is_new else 0
    if is_new and not _make_room(tx, size, owner):
        return False
    message = tx.run(
        f"SELECT files_expire_at FROM messages WHERE key = ? AND {LIVE}", owner, tx.now
    )
    tx.run(
        """INSERT INTO file_owners VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (key) DO UPDATE SET size = size + ?2, recorded = ?3, expires_at = ?4""",
        owner,
        size,
        bool(message),
        message[0][0] if message else tx.now + limits.UNRECORDED_FILES,
    )
    if is_new:
        tx.run("INSERT INTO files VALUES (?, ?, ?)", owner, digest, data)
        tx.run("UPDATE counters SET value = value + ? WHERE name = 'file_bytes'", size)
    return True


def release(tx: Transaction, owners: Sequence[str]) -> None:
    """From here on they count as the files of a closed message."""
    for owner in owners:
        tx.run(
            """UPDATE file_owners SET recorded = TRUE, expires_at = min(expires_at, ?)
            WHERE key = ? AND NOT recorded""",
            tx.now + limits.RELEASED_FILES,
            owner,
        )


def _make_room(tx: Transaction, size: int, owner: str) -> bool:
    """Drops nothing unless that makes enough room."""
    used = tx.value("SELECT value FROM counters WHERE name = 'file_bytes'")
    lacking = used + size - tx.options.file_budget
    victims: list[tuple[str]] = []
    while lacking > 0:
        candidates = tx.run(
            """SELECT key, size FROM file_owners
            WHERE expires_at IS NOT NULL AND (recorded OR expires_at <= ?) AND key != ?
            ORDER BY expires_at LIMIT ? OFFSET ?""",
            tx.now,
            owner,
            limits.SWEEP_STEP,
            len(victims),
        )
        if not candidates:
            return False
        for key, freed in candidates:
            if lacking > 0:
                victims.append((key,))
                lacking -= freed
    tx.bulk("DELETE FROM file_owners WHERE key IN ({rows})", victims)
    return True
