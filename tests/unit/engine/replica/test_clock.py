"""The store's clock, as a replica carries it forward."""

import pytest

from turnkeeper.engine.replica import clock


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        pytest.param(1008, 1010, id="a slow reply proves nothing"),
        pytest.param(1015, 1015, id="the store is ahead"),
        pytest.param(900, 903, id="the store is behind"),
    ],
)
def test_a_report_that_took_three_seconds(monkeypatch, reported, expected):
    monkeypatch.setattr(clock, "steady", lambda: 0)
    store_clock = clock.StoreClock()
    store_clock.correct(1000, asked_at=0)

    monkeypatch.setattr(clock, "steady", lambda: 10)
    store_clock.correct(reported, asked_at=7)
    assert store_clock.now() == expected
