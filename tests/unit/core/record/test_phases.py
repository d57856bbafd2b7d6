import pytest

from turnkeeper.core.record.phases import TRANSITIONS, IllegalTransition, Trigger, advance
from turnkeeper.core.record.session import Phase


def test_every_phase_can_be_stopped_and_no_move_is_made_outside_the_table():
    assert all(Trigger.STOP in TRANSITIONS[phase] for phase in Phase if phase is not Phase.IDLE)
    with pytest.raises(IllegalTransition):
        advance(Phase.WAITING, Trigger.COMPLETE)
