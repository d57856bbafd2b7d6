"""Looking through a backlog for sessions that need not wait in it.

The store gives out the longest due first, and knows nothing of agents or senders. So from time to
time a full replica claims all that is due, a batch at a time, and puts back what has no seat.
"""

from collections import Counter

from turnkeeper.engine.replica.clock import steady
from turnkeeper.ports.store import Scan

_SHORTEST_REST = 2
_REST_FOR_EACH_SECOND = 9
_APART = 1e-5


class Sieve:
    def __init__(self) -> None:
        self.is_sifting = False
        self._began = self._began_in_store = self._rests_until = 0.0
        self._first: dict[str, str] = {}
        self._put_back: Counter[str] = Counter()

    def begin_if_rested(self, now: float) -> None:
        if not self.is_sifting and steady() >= self._rests_until:
            self.is_sifting, self._began, self._began_in_store = True, steady(), now
            self._first.clear()

    def due_at(self, adapter: str, session: str) -> float:
        """Behind what is yet to be looked at, and in the order that they had."""
        if self._first.setdefault(adapter, session) == session:
            self._put_back[adapter] = 0  # The last batch reaches round to the first again.
        self._put_back[adapter] += 1
        return self._began_in_store + self._put_back[adapter] * _APART

    def end_if_through(self, scan: Scan) -> None:
        if not scan.claims or scan.next_due is None or scan.next_due >= self._began_in_store:
            self.is_sifting = False
            took = steady() - self._began
            self._rests_until = steady() + max(_REST_FOR_EACH_SECOND * took, _SHORTEST_REST)
