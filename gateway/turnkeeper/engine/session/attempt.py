"""Getting a waiting turn ready to be marked, and holding its slot while it runs."""

import asyncio
from functools import partial
from itertools import chain

from msgspec.structs import replace

from turnkeeper.core.events import Ready
from turnkeeper.core.record.files import File
from turnkeeper.core.record.session import Turn
from turnkeeper.core.rules.recovery import is_last_attempt
from turnkeeper.engine import files
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.replica.capacity import Capacity, Slot
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.memory import COPIES, Room, size_of
from turnkeeper.engine.session.call import Call
from turnkeeper.engine.session.owner import Owner


class Attempt:
    """Everything that this process holds for one call of a turn, from before its mark."""

    def __init__(self, owner: Owner, line: AgentLine, capacity: Capacity, turn: Turn) -> None:
        self.call: Call | None = None
        self.lacks_slot = False
        self._owner = owner
        self._line = line
        self._capacity = capacity
        self._gates = (line.gate, capacity.turns)
        self._turn = turn
        self._attached: tuple[File, ...] = ()
        self._slot = Slot()
        self._room = Room(capacity.memory.turns)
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
        turn = self._turn
        last = is_last_attempt(turn, self._owner.channel.policy)
        if not last and not turn.attachments and self._slot.take_if_free(self._gates):
            return Ready(turn.id, turn.call)
        self.lacks_slot = not all(gate.free for gate in self._gates)
        self._preparing = self._owner.context.tasks.start(self._get_ready(is_last=last))
        return None

    async def _get_ready(self, *, is_last: bool) -> None:
        owner, turn, capacity = self._owner, self._turn, self._capacity
        party = (turn.call > 0, turn.agent, owner.route.adapter, turn.lead.user)
        fetch = partial(files.fetch, owner.context, owner.channel, capacity, party)
        fetched = [[await fetch(file) for file in each.attachments] for each in turn.messages]
        cost = COPIES * size_of(chain(*fetched), owner.channel.policy.max_attachment_size)
        since = steady()
        alone = capacity.last_attempts if is_last else None
        # The slot comes first, so that turns of a busy agent keep no room from those of another.
        await self._slot.take(self._gates, party, alone)
        if self._room.must_wait_for(cost):
            self._slot.release()  # To a turn that needs no room.
            await self._room.take(cost, party)
            await self._slot.take(self._gates, party, alone)
        else:
            await self._room.take(cost, party)
        waited, messages = steady() - since, []
        # Read only now, so that a turn holds no bytes while it waits.
        for message, attachments in zip(turn.messages, fetched, strict=True):
            checked, found = await files.load(owner.context.store, attachments)
            messages.append(replace(message, attachments=checked))
            self._attached += found
        owner.post(Ready(turn.id, turn.call, waited, tuple(messages)))

    def begin(self, marked: Turn) -> None:
        self.call = Call(self._owner, self._line, marked, self._attached)
        self._attached = ()

    def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
        if self.call:
            self.call.cancel()
        self._attached = ()
        self._room.release()
        self._slot.release()
