"""Which sessions this replica runs: it takes those that are due, and keeps a runner for each."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Message
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.capacity import Capacity
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.seats import Extra, Lane, Seats, lane_of, waiting_sender
from turnkeeper.engine.replica.sieve import Sieve
from turnkeeper.engine.replica.tasks import persistently, wait_for_event
from turnkeeper.engine.session.runner import Runner
from turnkeeper.ports.store import Accepted, Claim, Fenced, StoreUnavailable, untouched

_SCAN_INTERVAL = 1
_SHORTEST_INTERVAL = 0.01
_LONG_BACKLOG = 2 * _SCAN_INTERVAL
_CLAIMS_AT_ONCE = 256
_WRITE_LANDS_WITHIN = 30
# Sessions that only deliver or take a command need no slot, so they get room beyond the slots.
_SPARE_ROOM = 64


class Scheduler:
    def __init__(
        self,
        context: Context,
        channels: Mapping[str, Channel],
        agents: Mapping[str, AgentLine],
        capacity: Capacity,
    ) -> None:
        self._context = context
        self._channels = channels
        self._agents = agents
        self._capacity = capacity
        self._runners: dict[str, tuple[Runner, asyncio.Task[None]]] = {}
        self._seats = Seats()
        self._sieve = Sieve()
        self._poked = asyncio.Event()
        self._backlog_since: float | None = None
        """Since when sessions have been due that there was no room for."""
        self._suspects: Mapping[str, str] = {}
        self._next_audit = 0.0
        self._promised = 0
        """Turns whose marks are on their way to the store."""
        self._unconfirmed: dict[str, float] = {}
        """Sessions that an accept may have marked without our hearing of it, and when."""
        context.replica.on_loss.append(self.cancel_all)
        context.replica.on_lapse.append(self._interrupt_calls)

    @property
    def runners(self) -> list[Runner]:
        return [runner for runner, _ in self._runners.values()]

    def runner(self, session: str) -> Runner | None:
        return self._runners[session][0] if session in self._runners else None

    def takes_new(self, adapter: str, mail: Iterable[Message]) -> bool:
        """Whether mail that is being accepted should be claimed for this replica."""
        replica = self._context.replica
        if replica.stage is not Stage.RUNNING or not replica.id or adapter not in self._channels:
            return False
        usual = self._capacity.max_concurrent + _SPARE_ROOM
        return any(
            message.command
            or self._has_seat(self._lane(message.route), Extra(message.user, is_new=True), usual)
            for message in mail
        )

    def promise_room(self, route: Route) -> tuple[str, AgentLine] | None:
        """The agent, if a new turn would find a seat and a slot, even after those promised."""
        lane, capacity = self._lane(route), self._capacity
        line = self._agents[lane.agent]
        room = min(line.gate.free, capacity.turns.free, capacity.max_concurrent - self._load(lane))
        if room <= self._promised:
            return None
        self._promised += 1
        return lane.agent, line

    def end_promises(self, sessions: Sequence[str], *, is_confirmed: bool) -> None:
        self._promised -= len(sessions)
        if not is_confirmed:
            self._unconfirmed |= dict.fromkeys(sessions, steady())

    def _lane(self, route: Route) -> Lane:
        return lane_of(route, self._channels[route.adapter].policy)

    def _load(self, lane: Lane) -> int:
        return self._seats.taken[lane] - self._capacity.resting[lane]

    def _has_seat(self, lane: Lane, extra: Extra, usual: int) -> bool:
        return self._seats.has_free(lane, extra, self._load(lane), usual)

    def take(self, accepted: Accepted) -> None:
        for claim in accepted.claims:
            # A batch is claimed whole if any of it has a seat.
            if not self._seat(claim, is_new=True):
                now = self._context.replica.clock.now()
                self._context.tasks.start(self._put_back(claim, now))
        for session, mail in accepted.mail:
            if running := self._runners.get(session):
                running[0].deliver(mail)

    def cancel_all(self) -> None:
        for _, task in self._runners.values():
            task.cancel()

    def _interrupt_calls(self) -> None:
        for runner in self.runners:
            runner.interrupt_call()

    def _seat(self, claim: Claim, *, is_new: bool) -> bool:
        """Run a session, unless it could only wait and there is no seat for it."""
        route = Route.from_key(claim.session)
        if route.adapter not in self._channels:  # A reload has removed it since we asked.
            return False
        lane, slots, extra = self._lane(route), self._capacity.max_concurrent, None
        if self._sieve.is_sifting and self._context.replica.peers and not is_new:
            slots = min(slots, self._agents[lane.agent].gate.limit)  # Leave the rest to others.
        usual = slots + _SPARE_ROOM
        is_seated = claim.took_if_idle or claim.session in self._runners
        if self._load(lane) >= usual and not is_seated:
            sender = waiting_sender(claim)
            if sender is None:
                fits = is_new or self._load(lane) < 2 * usual + _SPARE_ROOM
            else:
                fits = self._has_seat(lane, extra := Extra(sender, is_new), usual)
            if not fits:
                return False
        self._adopt(claim, lane, extra, is_new=is_new)
        return True

    async def _put_back(self, claim: Claim, due_at: float) -> None:
        commit = untouched(claim.session, claim.token, claim.revision, claim.seen, due_at)
        with suppress(Fenced):
            if not (await persistently(self._context.store.commit, commit)).released:
                # Mail has come since, and may be a command.
                claim = replace(claim, revision=claim.revision + 1)
                route = Route.from_key(claim.session)
                if route.adapter in self._channels:  # Or else it is picked up as an orphan.
                    self._adopt(claim, self._lane(route), None, is_new=False)

    def _adopt(
        self, claim: Claim, lane: Lane, extra: Extra | None, *, is_new: bool, is_again: bool = False
    ) -> None:
        self._unconfirmed.pop(claim.session, None)
        context, (owner, _, number) = self._context, claim.token.rpartition(":")
        # A claim that arrives after the stop goes back with the rest, when the lease is ended.
        if owner != context.replica.id or context.replica.stage is Stage.STOPPED:
            return
        if running := self._runners.get(claim.session):
            # Replies can overtake each other, so the token says which claim is the newer. The
            # older runner has been released or fenced, and ends when it reads its own reply.
            if int(running[0].token.rpartition(":")[2]) >= int(number):
                return
            running[0].look_for_mail()
        since = None if is_new else self._backlog_since
        runner = Runner(
            context,
            self._channels,
            self._agents,
            self._capacity,
            claim,
            lane,
            may_pass_on=is_new,
            waited=0 if since is None else steady() - since,
        )
        task = context.tasks.start(runner.run(claim, is_first=is_again or claim.took_if_idle))
        self._runners[claim.session] = (runner, task)
        self._seats.take(lane, extra)
        task.add_done_callback(lambda _: self._forget(claim.session, runner, lane, extra))

    def _forget(self, session: str, runner: Runner, lane: Lane, extra: Extra | None) -> None:
        self._seats.leave(lane, extra)
        if session in self._runners and self._runners[session][0] is runner:
            del self._runners[session]
        if self._backlog_since:
            self._poked.set()

    async def follow_wakeups(self) -> None:
        async for _ in self._context.store.wakeups():
            self._poked.set()

    async def keep_scanning(self) -> None:
        replica = self._context.replica
        while True:
            await replica.lease_held()
            self._poked.clear()
            interval: float = _SCAN_INTERVAL
            try:
                interval = await self._scan()
            except StoreUnavailable as error:
                replica.report(error)
            except Fenced:
                replica.check_lease()
            await asyncio.sleep(_SHORTEST_INTERVAL)
            await wait_for_event(self._poked, interval)

    async def _scan(self) -> float:
        """Claim what is due, and return how long to wait before looking again."""
        context = self._context
        room = {name: self._room(name) for name in self._channels}
        scan = await context.store.claim(context.replica.id, room)
        unseated = [claim for claim in scan.claims if not self._seat(claim, is_new=False)]
        await asyncio.gather(*(self._put_back(claim, self._due_at(claim)) for claim in unseated))
        for session in scan.unread:
            with suppress(KeyError):
                self._runners[session][0].look_for_mail()
        await self._pick_up_orphans(scan.owned - len(unseated))
        wait = inf if scan.next_due is None else scan.next_due - context.replica.clock.now()
        self._backlog_since = (self._backlog_since or steady()) if wait <= 0 or unseated else None
        # Sifting makes a backlog look young, so its age here counts too.
        has_lasted = steady() - (self._backlog_since or inf) > _LONG_BACKLOG
        self._capacity.fleet_is_full = has_lasted or wait < -_LONG_BACKLOG
        if self._sieve.is_sifting:
            self._sieve.end_if_through(scan)
        elif has_lasted:
            self._sieve.begin_if_rested(context.replica.clock.now())
        # With a backlog and no room, the next runner to end asks for the next scan.
        is_stuck = wait <= 0 and not scan.claims and not self._sieve.is_sifting
        return _SCAN_INTERVAL if is_stuck else min(wait, _SCAN_INTERVAL)

    def _due_at(self, claim: Claim) -> float:
        if self._sieve.is_sifting:
            return self._sieve.due_at(Route.from_key(claim.session).adapter, claim.session)
        return self._context.replica.clock.now()

    def _room(self, adapter: str) -> int:
        replica, capacity = self._context.replica, self._capacity
        channel = self._channels[adapter]
        if replica.stage is not Stage.RUNNING or (channel.is_leaving and replica.peers):
            return 0
        if self._sieve.is_sifting:
            return _CLAIMS_AT_ONCE
        agents = channel.agents
        fullest = max(self._load(Lane(adapter, agent)) for agent in agents)
        room = capacity.max_concurrent + _SPARE_ROOM - fullest
        if replica.peers:
            # Take what can start at once, and leave the rest to others for as long as they take it.
            gates = [self._agents[name].gate for name in agents]
            free = min(capacity.turns.free, sum(max(gate.free, 0) for gate in gates))
            queued = capacity.turns.waiting + sum(gate.waiting for gate in gates)
            room = min(room, free + max(_SPARE_ROOM - queued, 0) * capacity.fleet_is_full)
        return max(0, min(room, _CLAIMS_AT_ONCE))

    async def _pick_up_orphans(self, owned_in_store: int) -> None:
        """Free sessions that are ours in the store, with nothing here running them.

        That follows a lost reply to a claim. A reply may also just be on its way, so a session
        must be seen like this twice, some time apart and under one token.
        """
        if owned_in_store <= len(self._runners):
            recent = steady() - _WRITE_LANDS_WITHIN
            self._unconfirmed = {name: at for name, at in self._unconfirmed.items() if at > recent}
            return
        if steady() < self._next_audit:
            return
        self._next_audit = steady() + _SCAN_INTERVAL / 2
        store = self._context.store
        owned = await store.owned(self._context.replica.id)
        idle = {session: token for session, token in owned.items() if session not in self._runners}
        for session, token in idle.items() & self._suspects.items():
            self._context.log.warning("picking up an orphaned session", session=session)
            route = Route.from_key(session)
            if session not in self._unconfirmed or route.adapter not in self._channels:
                await store.hand_back(session, token)
                self._poked.set()
            # Only we know that no call followed its mark, so anybody else would charge an attempt.
            elif claim := await store.take_again(session, token):
                self._adopt(claim, self._lane(route), None, is_new=False, is_again=True)
        self._suspects = idle
