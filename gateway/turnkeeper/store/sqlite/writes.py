"""A batch of accepts and commits, in one transaction."""

from collections.abc import Iterator, Sequence

from turnkeeper.ports.store import Commit
from turnkeeper.store.batching import Accept
from turnkeeper.store.sqlite.accept import accept_all
from turnkeeper.store.sqlite.commit import commit_all
from turnkeeper.store.sqlite.deleting import sweep
from turnkeeper.store.sqlite.transaction import Transaction

Write = Accept | Commit


def write_all(tx: Transaction, calls: Sequence[Write], sweep_too: bool) -> list[object]:
    results: list[object] = []
    for wave in _waves(calls):
        commits = [call for call in wave if isinstance(call, Commit)]
        accepts = [call for call in wave if isinstance(call, Accept)]
        committed = iter(commit_all(tx, commits) if commits else ())
        accepted = iter(accept_all(tx, accepts) if accepts else ())
        results += [next(committed if isinstance(call, Commit) else accepted) for call in wave]
    if sweep_too:
        sweep(tx)
    return results


def _waves(calls: Sequence[Write]) -> Iterator[list[Write]]:
    """Split into runs in which no commit depends on an earlier call, so that all can go first."""
    wave: list[Write] = []
    sessions: set[str | None] = set()
    keys: set[str] = set()
    for call in calls:
        if isinstance(call, Accept):
            for item in call.items:
                sessions.add(item.session)
                keys.add(item.key)
        else:
            if call.session in sessions or any(update.key in keys for update in call.updates):
                yield wave
                wave, sessions, keys = [], set(), set()
            sessions.add(call.session)
        wave.append(call)
    yield wave
