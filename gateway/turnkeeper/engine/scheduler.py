"""Which sessions this replica runs: it takes those that are due, and keeps a runner for each."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

from turnkeeper.core.record.message import Message
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.capacity import Capacity
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.tasks import wait_for_event
from turnkeeper.engine.session.runner import Runner
from turnkeeper.ports.store import Accepted, Claim, Fenced, Scan, StoreUnavailable

_SCAN_INTERVAL = 1
_SHORTEST_INTERVAL = 0.01
_CLAIMS_AT_ONCE = 256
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
        self._per_adapter: Counter[str] = Counter()
        self._poked = asyncio.Event()
        self._backlog_since: float | None = None
        """Since when sessions have been due that there was no room for."""
        self._suspects: Mapping[str, str] = {}
        self._next_audit = 0.0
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
        if replica.stage is not Stage.RUNNING or not replica.id:
            return False
        # More than a scan takes, so that new chats get in ahead of a backlog.
        has_room = self._load(adapter) < 2 * (self._capacity.max_concurrent + _SPARE_ROOM)
        return has_room or any(message.command for message in mail)

    def _load(self, adapter: str) -> int:
        return self._per_adapter[adapter] - self._capacity.resting[adapter]

    def take(self, accepted: Accepted) -> None:
        for claim in accepted.claims:
            self._adopt(claim, may_pass_on=True)
        for session, mail in accepted.mail:
            if running := self._runners.get(session):
                running[0].deliver(mail)

    def cancel_all(self) -> None:
        for _, task in self._runners.values():
            task.cancel()

    def _interrupt_calls(self) -> None:
        for runner in self.runners:
            runner.interrupt_call()

    def _adopt(self, claim: Claim, *, may_pass_on: bool, waited: float = 0) -> None:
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
        runner = Runner(
            context,
            self._channels,
            self._agents,
            self._capacity,
            claim,
            may_pass_on=may_pass_on,
            waited=waited,
        )
        task = context.tasks.start(runner.run(claim))
        self._runners[claim.session] = (runner, task)
        self._per_adapter[runner.route.adapter] += 1
        task.add_done_callback(lambda _: self._forget(claim.session, runner))

    def _forget(self, session: str, runner: Runner) -> None:
        self._per_adapter[runner.route.adapter] -= 1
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
        waited = 0 if self._backlog_since is None else steady() - self._backlog_since
        for claim in scan.claims:
            self._adopt(claim, may_pass_on=False, waited=waited)
        for session in scan.unread:
            with suppress(KeyError):
                self._runners[session][0].look_for_mail()
        await self._pick_up_orphans(scan)
        wait = inf if scan.next_due is None else scan.next_due - context.replica.clock.now()
        self._backlog_since = (self._backlog_since or steady()) if wait <= 0 else None
        self._capacity.fleet_is_full = wait < -2 * _SCAN_INTERVAL
        # With a backlog and no room, the next runner to end asks for the next scan.
        return _SCAN_INTERVAL if wait <= 0 and not scan.claims else min(wait, _SCAN_INTERVAL)

    def _room(self, adapter: str) -> int:
        replica, capacity = self._context.replica, self._capacity
        if replica.stage is not Stage.RUNNING:
            return 0
        room = capacity.max_concurrent + _SPARE_ROOM - self._load(adapter)
        if replica.peers:
            # Take what can start at once, and leave the rest to others for as long as they take it.
            policy = self._channels[adapter].policy
            gates = [self._agents[name].gate for name in {policy.agent, *policy.routes.values()}]
            free = min(capacity.turns.free, sum(gate.free for gate in gates))
            queued = capacity.turns.waiting + sum(gate.waiting for gate in gates)
            room = min(room, free + max(_SPARE_ROOM - queued, 0) * capacity.fleet_is_full)
        return max(0, min(room, _CLAIMS_AT_ONCE))

    async def _pick_up_orphans(self, scan: Scan) -> None:
        """Free sessions that are ours in the store, with nothing here running them.

        That follows a lost reply to a claim. A reply may also just be on its way, so a session
        must be seen like this twice, some time apart and under one token.
        """
        if scan.owned <= len(self._runners) or steady() < self._next_audit:
            return
        self._next_audit = steady() + _SCAN_INTERVAL / 2
        store = self._context.store
        owned = await store.owned(self._context.replica.id)
        idle = {session: token for session, token in owned.items() if session not in self._runners}
        for session, token in idle.items() & self._suspects.items():
            self._context.log.warning("picking up an orphaned session", session=session)
            await store.hand_back(session, token)
            self._poked.set()
        self._suspects = idle
