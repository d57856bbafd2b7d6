"""A row of messages ends with a pause, however slowly it came."""

from tests.unit.core.world import Simulation
from turnkeeper import Refusal
from turnkeeper.core import rates
from turnkeeper.core.policy import Rate


def refusals(*gaps):
    world, tab, found = Simulation(), rates.Tab(), []
    for gap in gaps:
        world.now += gap
        tab, refusal = rates.judge_row(tab, world.receive("hello"), Rate(2, rates.PAUSE))
        found.append(refusal)
    return found


def test_a_slow_row_is_told_once_and_then_gets_silence():
    slow = rates.PAUSE - 10
    assert refusals(0, slow, slow, 1) == [None, None, Refusal.TOO_FAST, Refusal.STILL_TOO_FAST]


def test_a_pause_starts_a_new_row():
    assert refusals(0, 1, 1, rates.PAUSE, 1) == [None, None, Refusal.TOO_FAST, None, None]
