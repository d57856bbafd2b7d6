import pytest

from turnkeeper.core.record.timeline import (
    Entry,
    Happening,
    Outcome,
    current_outcome,
    stored_outcome,
)


def entry(word):
    if word in list(Outcome):
        return Entry(0, Happening.CLOSED, outcome=Outcome(word))
    return Entry(0, Happening(word))


@pytest.mark.parametrize(
    ("timeline", "current", "stored"),
    [
        ("received dispatched", None, None),
        ("dispatched completed sent", None, "answered"),
        ("completed sent answered", "answered", "answered"),
        ("completed answered undeliverable", "undeliverable", "undeliverable"),
        ("notified failed sent", "failed", "failed"),
        ("parked retried dispatched", None, None),
        ("parked retried silent", "silent", "silent"),
    ],
)
def test_the_latest_outcome_counts_and_a_stored_answer_counts_early(timeline, current, stored):
    entries = [entry(word) for word in timeline.split()]
    closing = current_outcome(entries)
    assert (closing and closing.outcome, stored_outcome(entries)) == (current, stored)
