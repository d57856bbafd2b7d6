"""Getting a waiting turn ready to be marked, and holding its slot while it runs."""

import asyncio
from itertools import islice

from msgspec.structs import replace

from turnkeeper.core.events import Heard, Ready
from turnkeeper.core.record.files import Attachment, FileState
from turnkeeper.core.record.session import Session, Turn
from turnkeeper.core.rules.recovery import is_last_attempt
from turnkeeper.engine import files
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.replica.capacity import Capacity, Slot
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.gate import Party
from turnkeeper.engine.replica.memory import COPIES, Room, size_of
from turnkeeper.engine.session import material, signs, voice
from turnkeeper.engine.session.call import Call
from turnkeeper.engine.session.material import Material
from turnkeeper.engine.session.owner import Owner

_NOTHING = Material()


class Attempt:
    """Everything that this process holds for one call of a turn, from before its mark."""

    def __init__(self, owner: Owner, line: AgentLine, capacity: Capacity, turn: Turn) -> None:
        self.call: Call | None = None
        self.lacks_slot = False
        self._settings = line.settings
        self._owner = owner
        self._capacity = capacity
        self._gates = (line.gate, capacity.turns)
        self._turn = turn
        self._material = _NOTHING
        self._slot = Slot()
        self._room = Room(capacity.memory.turns)
        self._preparing: asyncio.Task[None] | None = None

    def serves(self, turn: Turn | None) -> bool:
        waiting = self._turn
        return (
            turn is not None
            and turn.keys == waiting.keys
            and (turn.id, turn.amended) == (waiting.id, waiting.amended)
            and turn.call == waiting.call + turn.is_marked
        )

    def prepare(self, session: Session) -> Ready | None:
        """The event that marks the turn if nothing is in its way; else that is posted later."""
        turn, settings = self._turn, self._settings
        last = is_last_attempt(turn, self._owner.channel.policy)
        earlier = material.earlier_files(session, turn, settings)
        joined_at = material.joined_at(session, turn, settings)
        is_plain = not (last or earlier or joined_at or turn.attachments)
        if is_plain and self._slot.take_if_free(self._gates):
            return Ready(turn.id, turn.call, amended=turn.amended)
        self.lacks_slot = not all(gate.free > 0 for gate in self._gates)
        getting_ready = self._get_ready(earlier, joined_at, is_last=last)
        self._preparing = self._owner.context.tasks.start(getting_ready)
        return None

    async def _get_ready(
        self, earlier: list[Attachment], joined_at: str | None, *, is_last: bool
    ) -> None:
        owner, turn, store = self._owner, self._turn, self._owner.context.store
        party = (turn.call > 0, turn.agent, owner.route.adapter, turn.lead.user)
        fetched = [await self._fetch(place, party) for place in range(len(turn.attachments))]
        thread = await material.read_thread(owner, joined_at) if joined_at else ()
        since = steady()
        await self._take_place([*fetched, *earlier], party, is_last=is_last)
        waited = steady() - since
        # Read only now, so that a turn holds no bytes while it waits.
        checked, found = await files.load(store, fetched)
        digests = [each.digest for each in checked if each.state is FileState.STORED]
        each_in_turn = iter(checked)
        messages = [
            replace(message, attachments=tuple(islice(each_in_turn, len(message.attachments))))
            for message in turn.messages
        ]
        if thread and owner.channel.policy.group_context:  # Only then may others' talk be stored.
            messages[0], thread = replace(messages[0], context=(*thread, *messages[0].context)), ()
        by_digest = dict(zip(digests, found, strict=True))
        self._material = Material(by_digest, (await files.load(store, earlier))[1], thread)
        owner.post(Ready(turn.id, turn.call, waited, tuple(messages), turn.amended))

    async def _fetch(self, place: int, party: Party) -> Attachment:
        owner, turn, channel = self._owner, self._turn, self._owner.channel
        file = turn.attachments[place]
        file = await files.fetch(owner.context, channel, self._capacity, party, file)
        if not (channel.transcriber and voice.is_unheard(file)):
            return file
        typing = channel.typing and signs.keep_typing(owner, channel.typing, turn.lead)
        task = owner.context.tasks.start(typing) if typing else None
        try:
            file, fault = await voice.hear(owner, channel.transcriber, self._capacity, party, file)
        finally:
            if task:
                task.cancel()
        await owner.apply(Heard(turn.id, turn.call, file, place, turn.amended, fault))
        return file

    async def _take_place(self, loaded: list[Attachment], party: Party, *, is_last: bool) -> None:
        cost = COPIES * size_of(loaded, self._owner.channel.policy.max_attachment_size)
        alone = self._capacity.last_attempts if is_last else None
        # The slot comes first, so that turns of a busy agent keep no room from those of another.
        await self._slot.take(self._gates, party, alone)
        if self._room.must_wait_for(cost):
            self._slot.release()  # To a turn that needs no room.
            await self._room.take(cost, party)
            await self._slot.take(self._gates, party, alone)
        else:
            await self._room.take(cost, party)

    def know(self, history: tuple[bytes, ...] | None) -> None:
        self._material = Material(history=history)

    def begin(self, marked: Turn, line: AgentLine) -> None:
        """A reload may have built its agent anew while it waited."""
        self.call = Call(self._owner, line, marked, self._material)
        self._material = _NOTHING

    def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
        if self.call:
            self.call.cancel()
        self._material = _NOTHING
        self._room.release()
        self._slot.release()
