"""What a run beside the release must show, apart from the promises."""

import json

import pytest

from tests.chaos.logs import Logs
from tests.chaos.mixed import NEW, OLD, flaws

LEFT = {"event": "left for a newer release"}
RELEASED_LOGS = json.dumps({"event": "lease ran out; cancelling running turns", "replica": "0a1b"})


def gone(replica):
    return {"event": "a peer is gone", "replica": replica}


def found(old_answers=100, handovers=((OLD, NEW),), entries=(LEFT,)):
    logs = Logs()
    logs.read(map(json.dumps, entries))
    return flaws({OLD: old_answers, NEW: 100}, handovers, logs, RELEASED_LOGS)


def test_only_a_new_replica_may_have_its_lease_ended_early():
    assert found(entries=[LEFT, gone("2c3d")]) == []
    [flaw] = found(entries=[LEFT, gone("0a1b")])
    assert "ended early: ['0a1b']" in flaw.detail


@pytest.mark.parametrize(
    "planted",
    [
        {"old_answers": 5},
        {"handovers": []},
        {"handovers": [(OLD, NEW), (NEW, OLD)]},
        {"entries": []},
    ],
)
def test_sides_that_did_not_work_together_as_they_should_are_caught(planted):
    assert len(found(**planted)) == 1
