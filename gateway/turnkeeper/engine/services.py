"""What the gateway lends to adapters and agents."""

from collections.abc import Callable, Mapping, Sequence

from aiohttp import ClientSession, web

from turnkeeper.core.admission import Arrival, Inbound, message_key
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.timeline import stored_outcome
from turnkeeper.engine.context import Context, Stage
from turnkeeper.engine.receive.intake import Intake, state_space
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.tasks import wait_for_event
from turnkeeper.engine.scheduler import Scheduler
from turnkeeper.engine.session import send
from turnkeeper.engine.session.holds import Hold
from turnkeeper.ports.agent import AgentInterrupted, TurnRequest
from turnkeeper.ports.chat import Receipt, Settled
from turnkeeper.ports.web import has_bearer

# Another replica may be running the turn, and then nothing here hears of its end.
_SETTLED_POLL = 0.25


class AgentServices:
    def __init__(
        self,
        name: str,
        http: ClientSession,
        context: Context,
        intake: Intake,
        scheduler: Scheduler,
    ) -> None:
        self.name = name
        self.http = http
        self.limits = context.limits
        self.config_dir = context.config_dir
        self.state_dir = context.state_dir
        self.work_timeout = context.work_timeout
        self._log = context.log
        self._intake = intake
        self._scheduler = scheduler

    def hold(self, request: TurnRequest, on_revoked: Callable[[], None]) -> Hold:
        runner = self._scheduler.runner(Route(request.adapter, request.chat, request.thread).key)
        turn = runner.stored_turn if runner else None
        if runner is None or turn is None or turn.id != request.turn_id:
            raise AgentInterrupted("the turn is no longer running here")
        hold = Hold(runner, on_revoked, self._intake.submit)
        runner.holds.add(hold)
        return hold

    def warn(self, event: str, **fields: object) -> None:
        self._log.warning(event, **{"agent": self.name, **fields})


class ChatServices:
    def __init__(self, name: str, http: ClientSession, context: Context, intake: Intake) -> None:
        self.name = name
        self.http = http
        self.limits = context.limits
        self.on_beat: Callable[[], None] = lambda: None
        self._context = context
        self._intake = intake

    async def accept(
        self, items: Sequence[Arrival], *, cursor: Mapping[str, str] | None = None
    ) -> Sequence[Receipt]:
        return await self._intake.accept(self._context.channels[self.name], items, cursor)

    async def offer(self, item: Inbound) -> Receipt:
        return await self._intake.offer(self._context.channels[self.name], item)

    async def settled(self, item: Inbound, timeout: float) -> Settled:
        context, deadline = self._context, steady() + timeout
        key = message_key(self.name, item)
        with context.watchers.watching(key) as changed:
            while True:
                changed.clear()
                record = await context.store.message(key)
                entries = codec.decode_timeline(record.entries if record else ())
                outcome, left = stored_outcome(entries), deadline - steady()
                if outcome or left <= 0 or context.stage is Stage.STOPPED:
                    break
                await wait_for_event(changed, min(left, _SETTLED_POLL))
        route = Route(self.name, item.chat, item.thread)
        replies = [
            await send.outgoing(context, route, entry.reply.kind, part)
            for entry in entries
            if entry.reply
            for part in entry.reply.parts
        ]
        return Settled(outcome, tuple(replies))

    async def recall(self, key: str) -> str | None:
        return await self._context.store.get_state(state_space(self.name), key)

    async def recall_all(self) -> Mapping[str, str]:
        return await self._context.store.all_state(state_space(self.name))

    async def allows(self, user: str, group: str | None = None) -> bool:
        channel = self._context.channels[self.name]
        return channel.policy.lists(user, group) or await self._intake.is_paired(
            channel, user, group
        )

    def warn(self, event: str, **fields: object) -> None:
        self._context.log.warning(event, **{"adapter": self.name, **fields})

    def is_operator(self, request: web.BaseRequest) -> bool:
        return has_bearer(request, self._context.admin_token)

    async def remember(self, key: str, value: str | None, ttl: float | None = None) -> None:
        await self._context.store.put_state(state_space(self.name), key, value, ttl)

    def beat(self) -> None:
        self.on_beat()
