"""The paced poll and the socket loop, on a clock that only they move."""

from types import SimpleNamespace

import pytest

from turnkeeper import TryLater
from turnkeeper_adapters.kit import Interrupted, poll, polling, sockets, stay_connected


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, starts=[])

    async def sleep(seconds):
        clock.now += max(seconds, 0)

    def script(*steps):
        """A function whose nth call takes so many seconds, and then returns or raises."""

        async def run():
            seconds, result = steps[len(clock.starts)]
            clock.starts.append(clock.now)
            clock.now += seconds
            if isinstance(result, Exception):
                raise result
            return result

        return run

    clock.script = script
    monkeypatch.setattr(polling, "asyncio", SimpleNamespace(sleep=sleep))
    for module in (polling, sockets):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    return clock


async def test_a_cycle_rests_only_for_what_is_left_of_its_time(clock):
    with pytest.raises(TryLater):
        await poll(clock.script((2, 5), (2, 0), (9, 5), (0, TryLater("end"))))
    assert clock.starts == [0, 5, 7, 16]


async def test_a_connection_that_returns_at_once_is_paced_and_a_broken_one_is_raised(clock):
    with pytest.raises(Interrupted):
        await stay_connected(clock.script((0, None), (60, None), (60, Interrupted("broke"))))
    assert clock.starts == [0, 1, 61]


async def test_routine_ends_are_a_failure_only_when_they_come_close_together(clock):
    ends = [(0, Interrupted("first")), (10, Interrupted("second")), (9, Interrupted("third"))]
    with pytest.raises(Interrupted, match="third"):
        await stay_connected(clock.script(*ends), routine_gap=10)
    assert clock.starts == [0, 0, 10]
