"""The owner of one session: the only code that changes its record.

It loops over three things. It feeds the events that have gathered to the core. It commits what
came of them. Only then does it start or stop the call and the send that the stored record asks for.
"""

import asyncio
import random
import time
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from turnkeeper.core.events import (
    CancelTried,
    Claimed,
    Decide,
    Effect,
    Event,
    Examined,
    Interrupted,
    Ready,
    Relabel,
    SendResult,
    Sent,
    Woken,
)
from turnkeeper.core.record.codec import NewerFormat
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.session import Cause, Delivery, Phase, Session, Turn
from turnkeeper.core.record.timeline import Label
from turnkeeper.core.rules.draft import State, World
from turnkeeper.core.rules.recovery import unasked
from turnkeeper.core.step import next_wake, step
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.pairing import with_current_pairings
from turnkeeper.engine.replica.capacity import Capacity, Slot
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.memory import COPIES, Room, size_of
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.seats import Lane
from turnkeeper.engine.session import send
from turnkeeper.engine.session.agent_request import tell_of_end
from turnkeeper.engine.session.attempt import Attempt
from turnkeeper.engine.session.commits import Changes, Ledger
from turnkeeper.engine.session.holds import Holds, tell_hosts_of_new
from turnkeeper.engine.session.signs import Reactions
from turnkeeper.engine.trouble import RETRIED_WITHIN
from turnkeeper.ports.store import Claim, Fenced, Mail

# A longer wait is sat out in the store, where it costs no memory.
_LONGEST_WAIT_IN_MEMORY = 5
_EDIT_GRACE = 1
# A quick answer takes the mark's timeline entry along. After that, operators should see it.
_MARK_SPELLED_OUT_AFTER = 0.1
_NEWER_FORMAT = Problem(
    "stranded",
    "stranded messages",
    "a newer release stored them, and no other replica is running",
    "Run that release again.",
)
_CRASHING = Problem(
    "stuck",
    "stuck turns",
    "a conversation has met an internal error",
    'Report the log line "internal error".',
)


class Runner:
    _state: State

    def __init__(
        self,
        context: Context,
        channels: Mapping[str, Channel],
        agents: Mapping[str, AgentLine],
        capacity: Capacity,
        claim: Claim,
        lane: Lane,
        *,
        may_pass_on: bool,
        waited: float,
    ) -> None:
        self.context = context
        self.token = claim.token
        self.route = Route.from_key(claim.session)
        self.channel = channels[self.route.adapter]
        self.line: AgentLine | None = None
        """That of the latest call."""
        self.holds = Holds()
        self.may_edit: asyncio.Future[bool] | None = None
        self._agents = agents
        self._capacity = capacity
        self._lane = lane
        self._ledger = Ledger(context, self.channel, self.route, claim)
        self._may_pass_on = may_pass_on
        """The session came with its mail, and was not chosen for the room that we have."""
        # Bounded by the session's tasks: each posts its last word, or waits for the commit.
        self._events: list[Event] = [Claimed(claim.abandoned, waited, claim.doubted_until)]
        self._unwritten: list[Effect] = []
        """Those of a mark that was stored with its message. They go with the next write."""
        self._waiters: list[asyncio.Future[None]] = []
        self._wakeup: asyncio.Future[None] | None = None
        self._woken = False
        self._is_resting = False
        self._attempt: Attempt | None = None
        self._attempt_began = 0.0
        self._called = ""
        """The turn of the latest call."""
        self._sending: asyncio.Task[None] | None = None
        self._cancelling: dict[str, asyncio.Task[None]] = {}
        self._reactions: Reactions | None = None

    @property
    def session(self) -> Session:
        assert self._ledger.stored is not None
        return self._ledger.stored

    @property
    def stored_turn(self) -> Turn | None:
        return self._ledger.stored.turn if self._ledger.stored else None

    @property
    def known(self) -> State | None:
        """All that this process has of the session, mail that it has not acted on included."""
        state: State | None = getattr(self, "_state", None)
        return state and State(state.session, (*state.inbox, *self._ledger.peek_mail()))

    @property
    def runs_from_inbox(self) -> bool:
        """Whether the store still has the running turn's message in the inbox."""
        return bool(self._unwritten)

    @property
    def is_busy(self) -> bool:
        """Whether a shutdown has anything to wait for here."""
        calling = self._attempt and self._attempt.call
        is_working = self._sending or calling or self._cancelling
        return bool(self._wakeup is None or self._woken or is_working)

    @property
    def stuck_on(self) -> tuple[Literal["output", "slot"], str] | None:
        """What the turn has waited too long for, and from which agent."""
        if not (self._attempt and (turn := self.stored_turn)):
            return None
        if call := self._attempt.call:
            return ("output", turn.agent) if call.is_stuck else None
        is_late = steady() - self._attempt_began > self.channel.policy.idle_timeout
        return ("slot", turn.agent) if is_late else None

    @property
    def underway(self) -> set[object]:
        """The work that may be using the adapter just now."""
        return {each for each in (self._attempt, self._sending) if each}

    def let_go_of(self, name: str, line: AgentLine) -> bool:
        """Of an agent that a reload has replaced or removed. False while the session needs it."""
        if self._attempt and self._attempt.call and self.line is line:
            return False
        if (hold := self.holds.of(name)) and hold.line is line:
            if hold.is_in_use:
                return False
            hold.revoke()
            self.wake()
        if self._agents.get(name) is not line or not hasattr(self, "_state"):
            return True
        session = self._state.session
        sessions = (session, *(each.session for each in session.cancels))
        return not any(each.turn and each.turn.agent == name for each in sessions)

    def unload_if_idle(self) -> None:
        """Have agents' processes give up a conversation that no more can come to."""
        if self.holds and not (self.stored_turn or self.session.work):
            self.holds.revoke()
            self.wake()

    def post(self, event: Event) -> None:
        self._events.append(event)
        self.wake()

    def apply(self, event: Event) -> asyncio.Future[None]:
        stored = asyncio.get_running_loop().create_future()
        self._waiters.append(stored)
        self.post(event)
        return stored

    def deliver(self, mail: Mail) -> None:
        self._ledger.deliver(mail)
        self.wake()

    def look_for_mail(self) -> None:
        self._ledger.must_write = True
        self.wake()

    def wake(self) -> None:
        self._woken = True
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    def interrupt_call(self) -> None:
        """Cancel the call, and have the turn resume as soon as that can be stored."""
        if (turn := self.stored_turn) and self._attempt and self._attempt.call:
            reason = "the gateway's lease ran out"
            self._attempt.call.end_with(Interrupted(turn.id, turn.call, Cause.HANDOVER, reason))

    def drop_attempt(self) -> None:
        """Cancel the call and write no more: the turn stays in flight, for the next owner."""
        if self._attempt:
            self._attempt.close()
            self._attempt = None
        if self._unwritten:
            self.wake()

    async def run(self, claim: Claim, *, is_first: bool) -> None:
        """`is_first` if nobody can have acted on a mark that was stored with its mail."""
        context = self.context
        try:
            try:
                loaded = await self._ledger.load(claim)
                self._state = await with_current_pairings(context.store, self.channel, loaded)
                is_marked = is_first and loaded.inbox and loaded.inbox[0].marked_for
                if is_marked and self._start_as_marked(claim.history):
                    await self._sleep(context.replica.clock.now(), _MARK_SPELLED_OUT_AFTER)
                del claim, loaded  # They would stay for as long as the turn.
                while await self._advance(now := context.replica.clock.now()):
                    await self._sleep(now)
            except NewerFormat as error:
                self.drop_attempt()
                context.log.warning(
                    "left for a newer release", session=self.route.key, reason=str(error)
                )
                if not context.replica.peers:
                    context.problems.report("newer format", _NEWER_FORMAT, RETRIED_WITHIN)
                await self._ledger.release_untouched()
        except Fenced:
            context.log.warning("session taken over", session=self.route.key)
            context.replica.check_lease()
        except Exception:  # The scan picks the session up again, perhaps to the same end.
            context.problems.report("internal error", _CRASHING, RETRIED_WITHIN)
            raise
        finally:
            self.drop_attempt()
            self.holds.revoke()
            self._rest(False)
            if self._reactions:
                self._reactions.close()
            if self._sending:
                self._sending.cancel()
            for task in self._cancelling.values():
                task.cancel()

    def _start_as_marked(self, history: tuple[bytes, ...] | None) -> bool:
        """Call the agent with no write, if the rules come to just what the stored mark means."""
        first, *rest = self._state.inbox
        self._state = State(self._state.session, (replace(first, marked_for=""), *rest))
        is_alone = not (rest or self._ledger.unread)
        now = first.received_at if is_alone else self.context.replica.clock.now()
        self._unwritten = self._think(now)
        session, attempt = self._state.session, self._attempt
        turn = session.turn
        is_same = turn and turn.is_marked and turn.agent == first.marked_for and not session.outbox
        if not (attempt and is_alone and is_same and self._ledger.imply(session)):
            self._unwritten.insert(0, Relabel(first.key, Label.QUEUED))
            return False
        self._may_pass_on = False
        attempt.know(history)
        self._act([])
        return True

    async def _advance(self, now: float) -> bool:
        """One round of the loop. False once the session has been released."""
        ledger = self._ledger
        waiters, self._waiters = self._waiters, []
        effects, self._unwritten = self._unwritten + self._think(now), []
        changes = Changes(effects, self.channel.policy.retention)
        session = self._state.session
        release = self._can_let_go(now)
        self._may_pass_on = False
        if effects or release or ledger.must_write or session is not ledger.stored:
            released = await ledger.commit(session, changes, release=release)
            for each in changes.releases:
                self._tell(each.session, "release")
            if changes.clear_history:
                tell_hosts_of_new(self.context, self._agents, self.route, session.id)
            if released:
                return False
            self._woken |= release or bool(ledger.unread)
        self._act(changes.decisions)
        for cancel in session.cancels:
            if cancel.not_before <= now and cancel.turn_id not in self._cancelling:
                self._cancelling[cancel.turn_id] = self._tell(cancel.session, "cancel")
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        return True

    def _think(self, now: float) -> list[Effect]:
        events, self._events, self._woken = self._events or [Woken()], [], False
        if self._ledger.unread:
            inbox = (*self._state.inbox, *self._ledger.read_mail())
            self._state = State(self._state.session, inbox)
        stage = self.context.replica.stage
        may_send = stage in (Stage.RUNNING, Stage.DRAINING)
        lead = now - time.time()
        world = World(self.channel.policy, self.route, now, random.random(), may_send, lead)
        effects: list[Effect] = []
        for event in events:
            if isinstance(event, Sent):
                self._sending = None
            elif isinstance(event, CancelTried):
                del self._cancelling[event.turn_id]
            if stage is Stage.RUNNING or not isinstance(event, Ready):
                effects += self._step(event, world)
        if stage is Stage.RUNNING:
            effects += self._get_going(world)
        return effects

    def _get_going(self, world: World) -> list[Effect]:
        """Opening a turn, marking it and deciding its recovery share one write where they can."""
        effects: list[Effect] = []
        turn = self._state.session.turn
        if turn and not self._attempt and turn.not_before <= world.now:
            self._attempt = Attempt(self, self._agents[turn.agent], self._capacity, turn)
            self._attempt_began = steady()
            if ready := self._attempt.prepare(self._state.session):
                effects += self._step(ready, world)
        turn, is_calling = self._state.session.turn, self._attempt and self._attempt.call
        is_undecided = turn and turn.phase is Phase.RECOVERING and not is_calling
        if turn and is_undecided and self._agents[turn.agent].examines is None:
            effects += self._step(Examined(turn.id, turn.call, unasked(turn)), world)
        return effects

    def _step(self, event: Event, world: World) -> list[Effect]:
        self._state, effects = step(self._state, event, world)
        return effects

    def _can_let_go(self, now: float) -> bool:
        context, session = self.context, self._state.session
        turn, outbox = session.turn, session.outbox
        if (
            (turn and turn.is_marked)
            or (outbox and outbox[0].sending)
            or session.work
            or self.holds
            or (session.cancels and any(each.not_before <= now for each in session.cancels))
        ):
            return False
        wake = next_wake(session)
        if wake is None or wake > now + _LONGEST_WAIT_IN_MEMORY:
            return True
        # What cannot start here is better off with a replica where it can.
        if not context.replica.peers:
            return False
        if context.replica.stage is Stage.DRAINING:
            return True
        no_slot = self._attempt is not None and self._attempt.lacks_slot
        return self._may_pass_on and no_slot and not self._capacity.fleet_is_full

    def _act(self, decisions: list[Decide]) -> None:
        session = self.session
        turn, outbox = session.turn, session.outbox
        if self._attempt and not self._attempt.serves(turn):
            self.drop_attempt()
            self._woken |= turn is not None
        if self._attempt and not self._attempt.call and turn and turn.is_marked:
            self.line, self._called = self._line_for(turn), turn.id
            self.holds.rearm()
            self._attempt.begin(turn, self.line)
        elif turn is None:
            self.holds.rearm()
        self.holds.revoke(unless_session=session.id)
        self._rest(not turn and not outbox)
        for decision in decisions:
            if self._attempt and self._attempt.call:
                self._attempt.call.decide(decision)
        if outbox and outbox[0].sending and not self._sending:
            self._sending = self.context.tasks.start(self._send(outbox[0]))
        if self.channel.reacts:
            self._show_waiting(turn)

    def _line_for(self, turn: Turn) -> AgentLine:
        """After a reload, a conversation stays with the earlier process while that works in it."""
        line, hold = self._agents[turn.agent], self.holds.of(turn.agent)
        if hold and hold.line is not line:
            if hold.is_in_use:
                return hold.line
            hold.revoke()
        return line

    def _show_waiting(self, turn: Turn | None) -> None:
        waiting = self._state.inbox
        if turn and (turn.deferrals or (self._attempt and self._attempt.lacks_slot)):
            waiting += (turn.lead,)
        if waiting or self._reactions:
            self._reactions = self._reactions or Reactions(self)
            self._reactions.show_on(waiting, turn)

    def _tell(self, ended: Session, word: Literal["cancel", "release"]) -> asyncio.Task[None]:
        """The agent that did the turn, though a reload may have replaced it since."""
        turn, line = ended.turn, self.line
        assert turn
        if not line or line.is_retired or turn.id != self._called:
            line = self._agents.get(turn.agent)

        async def tell() -> None:
            agents = {turn.agent: line} if line else {}
            is_taken = await tell_of_end(self.context, agents, ended, self.route, word)
            if word == "cancel":
                self.post(CancelTried(turn.id, try_again=not is_taken))

        task = self.context.tasks.start(tell())
        if line:
            line.errands.add(task)
            task.add_done_callback(line.errands.discard)
        return task

    def _rest(self, resting: bool) -> None:
        if resting != self._is_resting:
            self._is_resting = resting
            self._capacity.resting[self._lane] += 1 if resting else -1

    async def _send(self, head: Delivery) -> None:
        part, may_edit = head.parts[0], self.may_edit
        if may_edit and part.replaces and head.kind == "answer":
            await asyncio.wait([may_edit], timeout=_EDIT_GRACE)
            if not (may_edit.done() and may_edit.result()):
                # An edit that landed late would overwrite the answer.
                self.post(Sent(part.id, SendResult.REJECTED, "its preview is not taking edits"))
                return
        size = size_of(part.files, self.channel.policy.max_attachment_size)
        turn = self.stored_turn
        with Room(self._capacity.memory.transfers) as room, Slot() as slot:
            if turn and turn.resumes and head.kind == "notice":
                await slot.take((), (self.route.adapter,), alone=self._capacity.announcements)
            if size:
                await room.take(COPIES * size, (self.route.adapter, self.route.chat))
            self.post(await send.send(self.context, self.channel, self.route, head))

    async def _sleep(self, thought_at: float, at_most: float | None = None) -> None:
        if self._woken:
            return
        loop = asyncio.get_running_loop()
        timer = None
        if at_most:
            timer = loop.call_later(at_most, self.wake)
        elif (wake := next_wake(self.session, after=thought_at)) is not None:
            timer = loop.call_later(wake - self.context.replica.clock.now(), self.wake)
        self._wakeup = loop.create_future()
        try:
            await self._wakeup
        finally:
            self._wakeup = None
            if timer:
                timer.cancel()
