"""What only the processes' own logs can tell: crashes, takeovers, and work that was attached to."""

import json
from collections import Counter

from tests.chaos.checker import Violation

_CRASH_EVENTS = ("internal error", "agent crashed", "send crashed", "Traceback")
_TAKEOVER_CAUSES = ("lease ran out", "connection lost", "writes lost")
_ENDED_EARLY = "leases ended early by a peer"
_TAKEN_OVER = "replicas taken over while alive"
_TURNS_TAKEN = "turns of replicas taken over while alive"
LEFT_FOR_NEWER = "sessions left for a newer release"


class Logs:
    def __init__(self):
        self.violations = []
        self.gone = []
        """The replicas whose lease a peer ended early."""
        # Reported even if there are none.
        names = [_ENDED_EARLY, _TURNS_TAKEN, *(f"{_TAKEN_OVER}: {it}" for it in _TAKEOVER_CAUSES)]
        self.counts = Counter(dict.fromkeys(names, 0))

    def read(self, lines):
        for line in lines:
            if any(word in line for word in _CRASH_EVENTS):
                self.violations.append(Violation("crash in a log", line.strip()))
            try:
                entry = json.loads(line)
            except json.JSONDecodeError:  # The launcher's, or one that a kill has cut.
                continue
            self._count(entry)

    def _count(self, entry):
        match entry:
            case {"event": "taken over while alive"}:
                self.counts[f"{_TAKEN_OVER}: {entry['cause']}"] += 1
                self.counts[_TURNS_TAKEN] += entry["turns"]
            case {"event": "a peer is gone"}:
                self.counts[_ENDED_EARLY] += 1
                self.gone.append(entry["replica"])
            case {"event": "recovered", "action": "attach"}:
                self.counts[f"hosted turns attached to again: {entry.get('cause')}"] += 1
            case {"event": "left for a newer release"}:
                self.counts[LEFT_FOR_NEWER] += 1
