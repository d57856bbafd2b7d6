"""The tokens of one call. They wait for a write that is due anyway."""

from turnkeeper.core.events import Used
from turnkeeper.core.record.session import Turn
from turnkeeper.engine.session.owner import Owner
from turnkeeper.ports.agent import Usage


class Meter:
    def __init__(self, owner: Owner, turn: Turn) -> None:
        self._owner = owner
        self._turn = turn
        # An attached call is told everything again, so it starts out in debt.
        self._input, self._output = -turn.counted[0], -turn.counted[1]

    def add(self, usage: Usage) -> None:
        self._input += usage.input_tokens
        self._output += usage.output_tokens

    def post(self) -> None:
        """Call just ahead of another event, whose write it then shares."""
        turn, tokens = self._turn, (max(self._input, 0), max(self._output, 0))
        if any(tokens):
            self._input, self._output = min(self._input, 0), min(self._output, 0)
            is_repeat = turn.began_in > 1 or turn.retried_at is not None
            self._owner.post(
                Used(turn.id, turn.lead.key, turn.agent, turn.began_in, tokens, is_repeat)
            )
