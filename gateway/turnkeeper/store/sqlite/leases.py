"""Replicas' leases, and the locks that last as long as they do."""

from turnkeeper.ports.store import Fenced, Lease
from turnkeeper.store.sqlite.transaction import Transaction


def stands(tx: Transaction, replica: str) -> bool:
    """Whether nobody has ended the lease, though it may have run out."""
    return bool(tx.run("SELECT 1 FROM replicas WHERE name = ?", replica))


def require(tx: Transaction, replica: str) -> None:
    if not stands(tx, replica):
        raise Fenced("The lease has been ended.")


def join(tx: Transaction, replica: str, lease: float) -> Lease:
    tx.run(
        "INSERT INTO replicas VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET runs_out_at = ?2",
        replica,
        tx.now + lease,
    )
    return Lease(now=tx.now, peers=tx.value("SELECT count(*) - 1 FROM replicas"))


def renew(tx: Transaction, replica: str, lease: float) -> Lease:
    require(tx, replica)
    return join(tx, replica, lease)


def retire(tx: Transaction, replica: str, clean: bool) -> None:
    tx.run(
        """UPDATE sessions
        SET owner = NULL, token = NULL, due_at = taken_at, abandoned = abandoned OR NOT ?
        WHERE owner = ?""",
        clean,
        replica,
    )
    tx.run("DELETE FROM replicas WHERE name = ?", replica)


def live(tx: Transaction) -> list[str]:
    return [name for (name,) in tx.run("SELECT name FROM replicas WHERE runs_out_at > ?", tx.now)]


def reap(tx: Transaction, survivor: str) -> None:
    lapsed = "SELECT name FROM replicas WHERE runs_out_at <= ? AND name != ?"
    for (replica,) in tx.run(lapsed, tx.now, survivor):
        retire(tx, replica, clean=False)


def holds(tx: Transaction, name: str, replica: str) -> bool:
    return bool(tx.run("SELECT 1 FROM locks WHERE name = ? AND holder = ?", name, replica))


def lock(tx: Transaction, name: str, replica: str) -> bool:
    if not stands(tx, replica):
        return False
    reap(tx, replica)
    tx.run("INSERT OR IGNORE INTO locks VALUES (?, ?)", name, replica)
    return holds(tx, name, replica)


def unlock(tx: Transaction, name: str, replica: str) -> None:
    tx.run("DELETE FROM locks WHERE name = ? AND holder = ?", name, replica)
