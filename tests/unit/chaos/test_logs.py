"""What the chaos run takes from the logs."""

import json

from tests.chaos.logs import Logs


def read(*entries):
    logs = Logs()
    logs.read(it if isinstance(it, str) else json.dumps(it) for it in entries)
    return logs


def taken_over(cause, turns):
    return {"event": "taken over while alive", "cause": cause, "turns": turns}


def test_takeovers_are_counted_by_cause_and_fail_no_run():
    logs = read(
        taken_over("lease ran out", 3),
        '{"event": "taken over whi',
        taken_over("connection lost", 0),
        taken_over("lease ran out", 4),
        {"event": "a peer is gone", "replica": "r1"},
    )
    assert dict(logs.counts) == {
        "replicas taken over while alive: lease ran out": 2,
        "replicas taken over while alive: connection lost": 1,
        "replicas taken over while alive: writes lost": 0,
        "turns of replicas taken over while alive": 7,
        "leases ended early by a peer": 1,
    }
    assert (logs.gone, logs.violations) == (["r1"], [])


def test_only_a_recovery_that_attaches_shows_that_hosted_work_went_on():
    logs = read(
        *({"event": "recovered", "cause": "crash", "action": it} for it in ("attach", "replay"))
    )
    assert dict(+logs.counts) == {"hosted turns attached to again: crash": 1}


def test_a_crash_is_a_violation():
    logs = read({"event": "agent crashed"}, "Traceback (most recent call last):")
    assert [each.rule for each in logs.violations] == ["crash in a log"] * 2
