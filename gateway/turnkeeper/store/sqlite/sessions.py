"""Who owns which session, and what sessions hold."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count

from msgspec import Struct, msgpack

from turnkeeper.ports.store import Claim, Glimpse, Mail, Scan
from turnkeeper.store.sqlite import leases
from turnkeeper.store.sqlite.deleting import sweep
from turnkeeper.store.sqlite.transaction import LIVE, Transaction


class Session(Struct):
    """A row on its way to getting mail or an owner."""

    name: str
    owner: str | None = None
    token: str | None = None
    taken_at: float | None = None
    due_at: float | None = None
    expires_at: float | None = None
    latest_mail: int = 0
    unread: int = 0
    revision: int = 0
    abandoned: int = 0
    held: bytes | None = None
    record: bytes | None = None
    inbox_size: int = 0

    def take(self, replica: str, number: int, now: float, inbox: Iterable[Mail]) -> Claim:
        self.owner, self.token = replica, f"{replica}:{number}"
        self.taken_at, self.due_at, self.unread = now, None, 0
        return Claim(
            session=self.name,
            token=self.token,
            revision=self.revision,
            record=self.record,
            held=tuple(msgpack.decode(self.held)) if self.held else (),
            inbox=tuple(inbox),
            seen=self.latest_mail,
            abandoned=bool(self.abandoned),
        )


_SESSIONS = """SELECT name, owner, token, taken_at, due_at, expires_at, latest_mail, unread,
    revision, abandoned, held, record, (SELECT count(*) FROM inbox WHERE session = name)
    FROM sessions"""


def load(tx: Transaction, names: Collection[str]) -> dict[str, Session]:
    """Every session in `names`, new if it is missing or has expired."""
    found, expired = {}, []
    for row in tx.bulk(_SESSIONS + " WHERE name IN ({rows})", [(name,) for name in names]):
        session = Session(*row)
        if session.expires_at is None or session.expires_at > tx.now:
            found[session.name] = session
        else:
            expired.append((session.name,))
    tx.bulk("DELETE FROM sessions WHERE name IN ({rows})", expired)
    return {name: found.get(name) or Session(name) for name in names}


def save(tx: Transaction, sessions: Iterable[Session]) -> None:
    """Write sessions that are now owned or due."""
    tx.bulk(
        """INSERT INTO sessions (name, adapter, owner, token, taken_at, due_at, latest_mail, unread)
        {rows} ON CONFLICT (name) DO UPDATE SET
            owner = excluded.owner, token = excluded.token, taken_at = excluded.taken_at,
            due_at = excluded.due_at, expires_at = NULL,
            latest_mail = excluded.latest_mail, unread = excluded.unread""",
        [
            (
                session.name,
                session.name.partition("/")[0],
                session.owner,
                session.token,
                session.taken_at,
                session.due_at,
                session.latest_mail,
                session.unread,
            )
            for session in sessions
        ],
    )


def token_numbers(tx: Transaction, most: int) -> Iterator[int]:
    """Up to `most` unused numbers, reserved when the first is asked for."""
    last = tx.value("SELECT value FROM counters WHERE name = 'tokens'")
    tx.run("UPDATE counters SET value = ? WHERE name = 'tokens'", last + most)
    yield from count(last + 1)


def mail_past(tx: Transaction, session: str, seen: int) -> tuple[Mail, ...]:
    rows = tx.run(
        "SELECT number, key, body FROM inbox WHERE session = ? AND number > ? ORDER BY number",
        session,
        seen,
    )
    return tuple(Mail(*row) for row in rows)


def claim(tx: Transaction, replica: str, room: Mapping[str, int]) -> Scan:
    leases.require(tx, replica)
    leases.reap(tx, replica)
    sweep(tx)
    due = [
        Session(*row)
        for adapter, most in room.items()
        for row in tx.run(
            _SESSIONS + " WHERE adapter = ? AND due_at <= ? ORDER BY due_at LIMIT ?",
            adapter,
            tx.now,
            max(most, 0),
        )
    ]
    numbers = token_numbers(tx, len(due))
    claims = tuple(
        session.take(
            replica,
            next(numbers),
            tx.tick(),
            mail_past(tx, session.name, 0) if session.inbox_size else (),
        )
        for session in due
    )
    save(tx, due)
    unread = tx.run("SELECT name FROM sessions WHERE owner = ? AND unread = 1", replica)
    soonest = "SELECT min(due_at) FROM sessions WHERE adapter = ? AND due_at IS NOT NULL"
    next_due = [tx.value(soonest, adapter) for adapter in room]
    return Scan(
        claims=claims,
        unread=tuple(name for (name,) in unread),
        owned=tx.value("SELECT count(*) FROM sessions WHERE owner = ?", replica),
        next_due=min((due_at for due_at in next_due if due_at is not None), default=None),
    )


def owned(tx: Transaction, replica: str) -> dict[str, str]:
    return dict(tx.run("SELECT name, token FROM sessions WHERE owner = ?", replica))


def hand_back(tx: Transaction, session: str, token: str) -> None:
    tx.run(
        """UPDATE sessions SET owner = NULL, token = NULL, due_at = ?, abandoned = TRUE
        WHERE name = ? AND token = ?""",
        tx.now,
        session,
        token,
    )


def take_again(tx: Transaction, name: str, token: str) -> Claim | None:
    session = load(tx, [name])[name]
    if session.owner is None or session.token != token:
        return None
    number = next(token_numbers(tx, 1))
    claim = session.take(session.owner, number, tx.tick(), mail_past(tx, name, 0))
    save(tx, [session])
    return claim


def knows(tx: Transaction, session: str) -> bool:
    return bool(tx.run(f"SELECT 1 FROM sessions WHERE name = ? AND {LIVE}", session, tx.now))


def glimpse(tx: Transaction, session: str) -> Glimpse:
    rows = tx.run(f"SELECT record FROM sessions WHERE name = ? AND {LIVE}", session, tx.now)
    return Glimpse(rows[0][0] if rows else None, mail_past(tx, session, 0))


def history(tx: Transaction, session: str, limit: int) -> list[bytes]:
    rows = tx.run(
        f"""SELECT entry FROM history JOIN sessions ON name = session
        WHERE session = ? AND {LIVE} ORDER BY number DESC LIMIT ?""",
        session,
        tx.now,
        max(limit, 0),
    )
    return [entry for (entry,) in reversed(rows)]


def set_aside_records(tx: Transaction) -> dict[str, bytes]:
    return dict(tx.run("SELECT name, record FROM set_aside"))
