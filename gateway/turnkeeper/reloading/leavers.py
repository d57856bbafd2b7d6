"""Adapters and agents that a reload has replaced or removed. Each is closed once nothing uses it.

They are looked at from time to time, so that a turn's own path has nothing to count or to tell.
"""

import asyncio
from collections import Counter

from turnkeeper.assembly import Assembly
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.replica.lease import Stage

_INTERVAL = 0.5
# Longer than the scheduler's rest between scans, so that no session is due when a channel goes.
_IDLE_LOOKS = 4


class Leavers:
    def __init__(self, assembly: Assembly, reloading: asyncio.Lock) -> None:
        self._assembly = assembly
        self._engine = assembly.engine
        self._reloading = reloading
        self._lines: dict[AgentLine, str] = {}
        self._replaced: dict[Channel, set[object]] = {}
        """Each with the work that was under way on its adapter."""
        self._idle_looks: Counter[str] = Counter()
        self._looking: asyncio.Task[None] | None = None

    def add_line(self, name: str, line: AgentLine) -> None:
        if self._engine.agents[name] is not line:
            self._engine.spare["agents"][id(line.agent)] = line.agent
        self._lines[line] = name
        self._keep_looking()

    def add_replaced(self, channel: Channel) -> None:
        self._engine.spare["adapters"][id(channel.adapter)] = channel.adapter
        self._replaced[channel] = self._underway(channel)
        self._keep_looking()

    def add_removed(self, channel: Channel) -> None:
        channel.is_leaving, self._idle_looks[channel.name] = True, 0
        self._keep_looking()

    def _keep_looking(self) -> None:
        if self._looking is None or self._looking.done():
            self._looking = self._engine.roles.keep_running(self._look)

    async def _look(self) -> None:
        while self._lines or self._replaced or self._idle_looks:
            await asyncio.sleep(_INTERVAL)
            if self._engine.context.replica.stage is not Stage.RUNNING:
                return  # The shutdown closes them.
            if self._reloading.locked():  # It may be taking one of them back.
                continue
            for name in list(self._idle_looks):
                self._look_at_removed(self._engine.channels[name])
            for channel, work in list(self._replaced.items()):
                if work.isdisjoint(self._underway(channel)):
                    del self._replaced[channel]
                    self._engine.close_soon(channel.adapter)
            for line, name in list(self._lines.items()):
                self._look_at_line(name, line)

    def _underway(self, channel: Channel) -> set[object]:
        runners = self._engine.scheduler.runners
        work = (each.underway for each in runners if each.route.adapter == channel.name)
        return channel.requests.union(*work)

    def _look_at_removed(self, channel: Channel) -> None:
        engine, name = self._engine, channel.name
        if not channel.is_leaving:  # A later reload has brought it back.
            del self._idle_looks[name]
            return
        runners = [each for each in engine.scheduler.runners if each.route.adapter == name]
        for runner in runners:
            runner.unload_if_idle()
        is_calling = name in engine.proxies and engine.proxies[name].underway
        is_idle = not (runners or channel.requests or is_calling)
        self._idle_looks[name] = self._idle_looks[name] + 1 if is_idle else 0
        if self._idle_looks[name] >= _IDLE_LOOKS:
            del (
                self._idle_looks[name],
                engine.channels[name],
                self._assembly.parts["adapters", name],
            )
            engine.proxies.pop(name, None)
            engine.channels_changed.set()
            engine.context.problems.clear(f"adapter {name}")
            engine.context.log.info("removed", adapter=name)
            engine.close_soon(channel.adapter)

    def _look_at_line(self, name: str, line: AgentLine) -> None:
        engine = self._engine
        is_listed = engine.agents.get(name) is line
        if is_listed and name in self._assembly.config.agents:  # Brought back.
            del self._lines[line]
            return
        if is_listed and any(name in each.policy.agents for each in engine.channels.values()):
            return  # A removed adapter may yet have turns for it.
        have_let_go = [runner.let_go_of(name, line) for runner in engine.scheduler.runners]
        if line.errands or not all(have_let_go):
            return
        del self._lines[line]
        line.is_retired = True
        for role in line.roles:
            role.cancel()
        if is_listed:
            del engine.agents[name], self._assembly.parts["agents", name]
            engine.context.log.info("removed", agent=name)
        engine.close_soon(line.agent)
