"""Getting a waiting turn ready to be marked, and holding its slot while it runs."""

import asyncio

from turnkeeper.core.events import Ready
from turnkeeper.core.record.session import Turn
from turnkeeper.core.rules.recovery import is_last_attempt
from turnkeeper.engine import files
from turnkeeper.engine.replica.capacity import Slot
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.session.call import Call
from turnkeeper.engine.session.owner import Owner


class Attempt:
    """Everything that this process holds for one call of a turn, from before its mark."""

    def __init__(self, owner: Owner, turn: Turn) -> None:
        self.call: Call | None = None
        self.lacks_slot = False
        self._owner = owner
        self._turn = turn
        self._slot = Slot()
        self._preparing: asyncio.Task[None] | None = None

    def serves(self, turn: Turn | None) -> bool:
        waiting = self._turn
        return (
            turn is not None
            and turn.keys == waiting.keys
            and turn.id == waiting.id
            and turn.call == waiting.call + turn.is_marked
        )

    def prepare(self) -> Ready | None:
        """The event that marks the turn if nothing is in its way; else that is posted later."""
        turn, context = self._turn, self._owner.context
        gates = (context.agents[turn.agent].gate, context.turn_gate)
        last = is_last_attempt(turn, self._owner.channel.policy)
        if not last and not turn.attachments and self._slot.take_if_free(gates):
            return Ready(turn.id, turn.call)
        self.lacks_slot = not all(gate.free for gate in gates)

        async def wait() -> None:
            messages = [await files.secure(context, self._owner.channel, m) for m in turn.messages]
            since = steady()
            alone = context.last_attempt_gate if last else None
            await self._slot.take(gates, resumed=turn.call > 0, alone=alone)
            self._owner.post(Ready(turn.id, turn.call, steady() - since, tuple(messages)))

        self._preparing = context.tasks.start(wait())
        return None

    def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
        if self.call:
            self.call.cancel()
        self._slot.release()
