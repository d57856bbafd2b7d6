"""The background roles of a replica, and the order in which they stop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from aiohttp import web

from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.receive.intake import Intake
from turnkeeper.engine.receive.listener import Listener
from turnkeeper.engine.receive.losses import Losses
from turnkeeper.engine.replica.capacity import Capacity
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.tasks import Tasks, end_tasks, persistently, wait_for_event
from turnkeeper.engine.scheduler import Scheduler
from turnkeeper.engine.trouble import keep_probing
from turnkeeper.ports.chat import Listens
from turnkeeper.ports.lifecycle import Checks, HasLifecycle
from turnkeeper.ports.settings import Limits
from turnkeeper.ports.store import Durability, StoreUnavailable
from turnkeeper.ports.web import has_bearer

# With the default drain of five seconds, these fit inside Docker's ten.
_HALT_GRACE = 3
_HANDOVER_DEADLINE = 1
_SETTLE_POLL = 0.02
_DURABILITY_INTERVAL = 60
_PACKING_INTERVAL = 1
_PACKING_PAUSE = 0.01


class BotProxy(Protocol):
    underway: int

    async def serve(self, request: web.Request) -> web.StreamResponse: ...


class Engine:
    def __init__(self, context: Context, capacity: Capacity, limits: Limits) -> None:
        self.context = context
        self.capacity = capacity
        self.limits = limits
        self.channels: dict[str, Channel] = {}
        self.agents: dict[str, AgentLine] = {}
        """Both also have those that a reload has removed, until their work is done."""
        self.channels_changed = asyncio.Event()
        """A name has come or gone."""
        self.spare: dict[str, dict[int, object]] = {"agents": {}, "adapters": {}}
        """By their `id`, those that a reload has opened and not put in use yet, or has replaced."""
        self.scheduler = Scheduler(context, self.channels, self.agents, capacity)
        self.intake = Intake(context, self.scheduler)
        self._losses = Losses(context, self.scheduler, self.intake)
        self.extra_roles: list[Callable[[], Awaitable[None]]] = []
        """From the layers above, to be added before the start."""
        self.listeners: dict[str, Listener] = {}
        self.proxies: dict[str, BotProxy] = {}
        """Of the adapters that stand in front of a bot."""
        self.durability = Durability("unknown")
        self.admin_token = ""
        self.roles = Tasks(context.log)
        self._receiving = Tasks(context.log)
        self._listening: dict[str, asyncio.Task[None]] = {}
        self._closings: set[asyncio.Task[None]] = set()
        context.replica.on_loss.append(self._cut_listeners)
        context.replica.on_lapse.append(self._cut_listeners)

    def is_operator(self, request: web.BaseRequest) -> bool:
        return has_bearer(request, self.admin_token)

    @property
    def is_ready(self) -> bool:
        replica = self.context.replica
        return replica.stage is Stage.RUNNING and replica.problem is None

    async def start(self) -> None:
        """Return once the store has been tried. If it is down, the engine waits for it."""
        context = self.context
        for part in self._with_lifecycle():
            await part.open()
        self.roles.keep_running(context.replica.keep_lease)
        self.roles.keep_running(context.replica.watch_store)
        self.roles.keep_running(self.scheduler.keep_scanning)
        self.roles.keep_running(self.scheduler.follow_wakeups)
        self.roles.keep_running(self._watch_durability)
        self.roles.keep_running(self._keep_packing)
        self.roles.keep_running(context.metrics.watch_loop)
        for role in self.extra_roles:
            self.roles.keep_running(role)
        for line in self.agents.values():
            self.watch_over(line)
        for name in self.channels:
            self.listen_anew(name)
        await context.replica.first_try_made.wait()
        await context.replica.watch.first_check_made.wait()

    def watch_over(self, line: AgentLine) -> None:
        # A check that must be followed by `close` cannot run beside turns.
        if isinstance(line.agent, Checks) and not isinstance(line.agent, HasLifecycle):
            probe = partial(keep_probing, line.agent, line.answering)
            line.roles.append(self.roles.keep_running(probe))
        if line.host:
            line.roles.append(self.roles.keep_running(line.host.keep_watching))

    def listen_anew(self, name: str) -> None:
        """End the adapter's listener, and start the one that its channel now calls for, if any."""
        channel, earlier = self.channels[name], self._listening.pop(name, None)
        ended, listener = self.listeners.pop(name, None), None
        if isinstance(channel.adapter, Listens) and not channel.is_leaving:
            self.listeners[name] = listener = Listener(self.context, name, channel.adapter)
        if earlier:
            earlier.cancel()

        async def listen() -> None:
            if earlier:  # A platform may refuse a second poll or socket.
                await end_tasks([earlier], _HALT_GRACE)
            if listener:
                await listener.run()
            elif ended:
                await persistently(ended.release)

        if listener or ended:
            self._listening[name] = self._receiving.keep_running(listen)

    def _cut_listeners(self) -> None:
        for listener in self.listeners.values():
            listener.cut()

    def _with_lifecycle(self) -> list[HasLifecycle]:
        parts: list[object] = [line.agent for line in self.agents.values()]
        parts += [channel.adapter for channel in self.channels.values()]
        return [part for part in parts if isinstance(part, HasLifecycle)]

    async def _watch_durability(self) -> None:
        while True:
            found = await persistently(self.context.store.durability)
            if found != self.durability:
                log = self.context.log
                for finding in found.findings:
                    report = log.info if found.level == "durable" else log.warning
                    report("store durability", durability=found.level, finding=finding)
            self.durability = found
            await asyncio.sleep(_DURABILITY_INTERVAL)

    async def _keep_packing(self) -> None:
        while True:
            await asyncio.sleep(_PACKING_INTERVAL)
            await self.context.replica.lease_held()
            with suppress(StoreUnavailable):  # No message depends on it.
                while await self.context.store.pack():  # noqa: ASYNC110 - turns come first
                    await asyncio.sleep(_PACKING_PAUSE)

    def begin_drain(self) -> None:
        """The first step of a shutdown, apart so that a signal handler can take it at once.

        From here on readiness fails, nothing is claimed or started, and an agent that dies has
        interrupted its turns rather than failed them. Pushed messages are still stored.
        """
        if self.context.replica.stage is Stage.RUNNING:
            self.context.replica.stage = Stage.DRAINING

    async def stop(self, drain: float, hurry: asyncio.Event) -> None:
        """Shut down. Recovery needs none of this: it only gets quicker and cheaper."""
        context = self.context
        self.begin_drain()
        drain_ends = steady() + drain
        await self._receiving.stop(_HANDOVER_DEADLINE)

        # Running turns get their chance to finish, while peers take over what is not running.
        if drain and context.replica.peers:
            for listener in self.listeners.values():
                self._receiving.start(persistently(listener.release))
            for runner in self.scheduler.runners:
                runner.wake()
        await self._settle(drain_ends, hurry)

        # Calls are cancelled and stay marked, and agent processes are stopped. Sends under way may
        # return, so that the next owner need not treat them as unknown.
        context.replica.stage = Stage.HALTING
        halt_ends = steady() + _HALT_GRACE
        for runner in self.scheduler.runners:
            runner.drop_attempt()
        await self._close(
            *self.spare["agents"].values(), *(it.agent for it in self.agents.values())
        )
        await self._settle(halt_ends, asyncio.Event())
        context.replica.stage = Stage.STOPPED
        await context.tasks.stop(max(halt_ends - steady(), _SETTLE_POLL))

        # Renewing stops first, or it would see the end of its lease as a loss and join again.
        await self._receiving.stop(_SETTLE_POLL)
        await self.roles.stop(_SETTLE_POLL)
        await self._hand_over()
        adapters = [channel.adapter for channel in self.channels.values()]
        await self._close(*self.spare["adapters"].values(), *adapters)

    def close_soon(self, part: object) -> None:
        """One that is no longer in use. A shutdown closes the spare ones itself."""
        if self.context.replica.stage is Stage.RUNNING:
            for spare in self.spare.values():
                spare.pop(id(part), None)
            self._closings.add(task := self.roles.start(self._close(part)))
            task.add_done_callback(self._closings.discard)

    async def _close(self, *parts: object) -> None:
        closing = Tasks(self.context.log)
        if tasks := [closing.start(p.close()) for p in parts if isinstance(p, HasLifecycle)]:
            await asyncio.wait(tasks, timeout=_HALT_GRACE)
            await closing.stop(_SETTLE_POLL)

    async def _settle(self, deadline: float, hurry: asyncio.Event) -> None:
        while steady() < deadline and not hurry.is_set():
            is_calling = any(proxy.underway for proxy in self.proxies.values())
            is_busy = any(runner.is_busy for runner in self.scheduler.runners)
            if not (is_calling or is_busy or self._closings):
                return
            await wait_for_event(hurry, _SETTLE_POLL)

    async def _hand_over(self) -> None:
        """Give back every session in one write. Failing that, they pass on as after a crash."""
        context = self.context
        if context.replica.id:
            with suppress(StoreUnavailable, TimeoutError):
                async with asyncio.timeout(_HANDOVER_DEADLINE):
                    await context.store.retire(context.replica.id, clean=True)
                    return
            context.log.warning("could not hand sessions back; they will be recovered")
