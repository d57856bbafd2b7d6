"""What the gateway lends to adapters and agents."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aiohttp import ClientSession, web
from structlog.typing import FilteringBoundLogger

from turnkeeper.core.arrivals import Arrival, Inbound, message_key
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.timeline import Entry, stored_outcome
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.receive.intake import Intake, state_space
from turnkeeper.engine.receive.listener import Listener
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.memory import size_of
from turnkeeper.engine.replica.tasks import wait_for_event
from turnkeeper.engine.scheduler import Scheduler
from turnkeeper.engine.session import send
from turnkeeper.engine.session.holds import Hold
from turnkeeper.ports.agent import AgentInterrupted, TurnRequest
from turnkeeper.ports.callers import CALLER, Caller
from turnkeeper.ports.chat import Receipt, Settled
from turnkeeper.ports.settings import Limits
from turnkeeper.ports.web import BadInput

# Another replica may be running the turn, and then nothing here hears of its end.
_SETTLED_POLL = 0.25


@dataclass(eq=False, repr=False)
class AgentServices:
    name: str
    http: ClientSession
    limits: Limits
    config_dir: Path
    state_dir: Path
    work_timeout: float
    _log: FilteringBoundLogger
    _intake: Intake
    _scheduler: Scheduler

    def hold(self, request: TurnRequest, on_revoked: Callable[[], None]) -> Hold:
        runner = self._scheduler.runner(Route(request.adapter, request.chat, request.thread).key)
        turn = runner.stored_turn if runner else None
        if not (runner and runner.line and turn and turn.id == request.turn_id):
            raise AgentInterrupted("the turn is no longer running here")
        hold = Hold(runner, runner.line, on_revoked, partial(self._intake.submit, runner.channel))
        runner.holds.add(hold)
        return hold

    def warn(self, event: str, **fields: object) -> None:
        self._log.warning(event, **{"agent": self.name, **fields})


@dataclass(eq=False, repr=False)
class ChatServices:
    name: str
    http: ClientSession
    limits: Limits
    is_operator: Callable[[web.BaseRequest], bool]
    dial: Callable[[str, int], Awaitable[socket.socket]]
    _context: Context
    _intake: Intake
    _channels: Mapping[str, Channel]
    """Its own is not among them until its adapter has been built."""
    _listeners: Mapping[str, Listener]
    _waiters: int = field(default=0, init=False)

    async def accept(
        self, items: Sequence[Arrival], *, cursor: Mapping[str, str] | None = None
    ) -> Sequence[Receipt]:
        return await self._intake.accept(self._channels[self.name], items, cursor)

    async def offer(self, item: Inbound) -> Receipt:
        return await self._intake.offer(self._channels[self.name], item)

    async def settled(self, item: Inbound, timeout: float) -> Settled:
        caller, channel, deadline = CALLER.get(), self._channels[self.name], steady() + timeout
        if caller:
            await caller.make_room(0)  # What its body took is of no more use.
        if self._waiters >= self.limits.waiters:
            deadline = 0
        self._waiters += 1
        try:
            entries = await self._await_outcome(message_key(self.name, item), deadline, caller)
            parts = [(it.reply.kind, part) for it in entries if it.reply for part in it.reply.parts]
            files = (file for _, part in parts for file in part.files)
            size = size_of(files, channel.policy.max_attachment_size)
            size += sum(len(part.text) for _, part in parts)
            if caller and not await _gets_room(caller, size, deadline):
                return Settled(None)
        finally:
            self._waiters -= 1
        route = Route(self.name, item.chat, item.thread)
        replies = [await send.outgoing(self._context.store, route, *each) for each in parts]
        return Settled(stored_outcome(entries), tuple(replies))

    async def _await_outcome(self, key: str, deadline: float, caller: Caller | None) -> list[Entry]:
        """The timeline, once it has an outcome or there is no more use in waiting."""
        replica = self._context.replica
        with self._channels[self.name].watchers.watching(key) as changed:
            while True:
                changed.clear()
                record = await self._context.store.message(key)
                entries = codec.decode_timeline(record.entries if record else ())
                left = deadline - steady()
                if stored_outcome(entries) or left <= 0 or replica.stage is Stage.STOPPED:
                    return entries
                await wait_for_event(changed, min(left, _SETTLED_POLL))
                if caller and caller.has_hung_up:
                    return entries

    async def recall(self, key: str) -> str | None:
        return await self._context.store.get_state(state_space(self.name), key)

    async def recall_all(self) -> Mapping[str, str]:
        return await self._context.store.all_state(state_space(self.name))

    async def allows(self, user: str, group: str | None = None) -> bool:
        channel = self._channels[self.name]
        return channel.policy.lists(user, group) or await self._intake.is_paired(
            channel, user, group
        )

    def warn(self, event: str, **fields: object) -> None:
        self._context.log.warning(event, **{"adapter": self.name, **fields})

    def report(self, reason: str, fix: str) -> None:
        send.report_lack(self._context, self._channels[self.name], reason, fix)

    async def remember(self, key: str, value: str | None, ttl: float | None = None) -> None:
        await self._context.store.put_state(state_space(self.name), key, value, ttl)

    def beat(self) -> None:
        if listener := self._listeners.get(self.name):
            listener.beat()


async def _gets_room(caller: Caller, size: int, deadline: float) -> bool:
    while not caller.has_hung_up:
        with suppress(BadInput):
            await caller.make_room(size)
            return True
        if steady() >= deadline:
            break
        await asyncio.sleep(_SETTLED_POLL)
    return False
