"""A bot's calls as steps of its turn. Any replica may serve one, so each write is a swap."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from turnkeeper.core.policy import Policy
from turnkeeper.core.record import codec
from turnkeeper.core.record.calls import Caller, CallState, Made
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.steps import StepHead
from turnkeeper.core.rules import calls
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.session.answer import clipped
from turnkeeper.ports.bot import BotCall
from turnkeeper.ports.store import StepRecord, StoreUnavailable, Swap, Swapped

_POLL = 0.1
_MOST_HINTS = 4096


@dataclass
class Place:
    """A call's step, as this replica last stored it."""

    message: str
    key: str
    call: BotCall
    made: Made


class CallSteps:
    def __init__(self, context: Context, policy: Policy) -> None:
        self._context = context
        self.policy = policy
        self._underway: set[tuple[str, str]] = set()
        self._next_free: dict[tuple[str, str, str], int] = {}
        """So that the thousandth equal call need not look at all those before it."""

    @property
    def _least_cost(self) -> int:
        """Of a step, so that one allowance keeps both limits."""
        return max(self.policy.max_step_data // self.policy.max_steps, 1)

    async def take(self, call: BotCall, caller: Caller) -> Place | None:
        """None if the turn is over or has no room for more steps: the call then just passes."""
        equal = (caller.message, caller.run, derive_id(call.name.lower(), call.identity))
        number = self._next_free.get(equal, 0) if caller.tries == 1 else 0
        stored: bytes | None = None
        while True:
            earlier, key = stored and codec.decode_call(stored), f"{equal[2]}.{number}"
            if earlier and calls.is_anothers(earlier, caller):
                number, stored = number + 1, None
            elif earlier and await self._is_underway(caller.message, key, earlier):
                await asyncio.sleep(_POLL)
                stored = None
            else:
                place = Place(caller.message, key, call, self._taken(call, caller, earlier or None))
                swapped = await self._swap(place, stored, 0 if stored else self._least_cost)
                if swapped.is_written:
                    self._hint(equal, number)
                    return place
                if (stored := swapped.found) is None:
                    return None

    @contextmanager
    def sending(self, place: Place) -> Iterator[None]:
        self._underway.add((place.message, place.key))
        try:
            yield
        finally:
            self._underway.discard((place.message, place.key))

    async def end(self, place: Place, made: Made) -> None:
        """The bot gets its response even if the store is away, and the step is stored later."""
        started, place.made = codec.encode(place.made), made
        write = partial(
            self._swap, place, started, max(len(made.response or "") - self._least_cost, 0)
        )

        async def write_later() -> None:
            await persistently(write)

        try:
            await write()
        except StoreUnavailable:
            self._context.tasks.start(write_later())

    async def note(self, call: BotCall, caller: Caller, failure: str = "") -> None:
        """Of a call that did not pass through here."""
        if (place := await self.take(call, caller)) and place.made.state != "done":
            state: CallState = "rejected" if failure else "done"
            reason = self._context.redact(failure)
            await self.end(place, replace(place.made, state=state, reason=reason))

    async def keep(self, message: str, name: str, value: bytes) -> bytes:
        """A step of `serve`'s own. The first value to be kept stays."""
        now = self._context.replica.clock.now()
        head = codec.encode(StepHead(number=0, at=now, attempt=0, name=name, kind="state"))
        step, cost = (
            StepRecord(message, f"own.{name}", head, value),
            max(len(value), self._least_cost),
        )
        swapped = await self._context.store.swap_step(
            Swap(step, None, cost, self.policy.max_step_data)
        )
        return value if swapped.found is None else swapped.found

    async def of_turn(self, message: str) -> list[Made]:
        records = await persistently(partial(self._context.store.steps, bodies=True), message)
        bodies = (each.body for each in records if not each.key.startswith("own."))
        return [made for body in bodies if body and (made := codec.decode_call(body))]

    def _taken(self, call: BotCall, caller: Caller, earlier: Made | None) -> Made:
        if earlier and earlier.state == "done" and call.effect == "creates":
            return replace(earlier, run=caller.run, ticket=caller.ticket)
        now = self._context.replica.clock.now()
        return Made(
            run=caller.run,
            ticket=caller.ticket,
            state="started",
            number=earlier.number if earlier else int(now * 1e6),
            attempt=caller.attempt,
            at=now,
            replica=self._context.replica.id,
            shows=call.shows,
            creates=call.effect == "creates",
            may_have_acted=bool(
                earlier and (earlier.may_have_acted or earlier.state in ("started", "done"))
            ),
            unanswered=earlier.unanswered if earlier else 0,
            response=earlier.response if earlier else None,
        )

    async def _is_underway(self, message: str, key: str, made: Made) -> bool:
        """Its caller may have died while the replica that took it still waits for the platform."""
        context = self._context
        if made.state != "started" or not made.creates:
            return False
        if made.replica == context.replica.id:
            return (message, key) in self._underway
        is_recent = context.replica.clock.now() - made.at < self.policy.traits.send_deadline
        return is_recent and made.replica in await context.store.replicas()

    def _hint(self, equal: tuple[str, str, str], number: int) -> None:
        """It stops at the place just taken, which a failure may leave to the next call."""
        if number:
            self._next_free[equal] = number
            if len(self._next_free) > _MOST_HINTS:
                del self._next_free[next(iter(self._next_free))]

    async def _swap(self, place: Place, expected: bytes | None, cost: int) -> Swapped:
        made, redact = place.made, self._context.redact
        head = StepHead(
            number=made.number,
            at=made.at,
            attempt=made.attempt,
            name=clipped(redact(place.call.name)),
            done=made.state == "done",
            summary=clipped(redact(place.call.summary)),
            failure=clipped(made.reason),
        )
        step = StepRecord(place.message, place.key, codec.encode(head), codec.encode(made))
        return await self._context.store.swap_step(
            Swap(step, expected, cost, self.policy.max_step_data)
        )
