"""From a checked config to an engine, and from a later config to that engine's new parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace
from structlog.typing import FilteringBoundLogger

from turnkeeper.config import Config, ConfigError
from turnkeeper.config.plugins import for_the_gateway
from turnkeeper.config.reloading import adapter_basis, agent_basis
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.metrics import Metrics
from turnkeeper.engine.replica.capacity import Capacity
from turnkeeper.engine.replica.gate import Gate
from turnkeeper.engine.replica.lease import Replica
from turnkeeper.engine.replica.lookout import keep_lookout
from turnkeeper.engine.replica.problems import Problems
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.engine.replica.tasks import Tasks
from turnkeeper.engine.replica.watch import watched
from turnkeeper.engine.services import AgentServices, ChatServices
from turnkeeper.operator import stranded
from turnkeeper.outbound import Clients, dial
from turnkeeper.ports.bot import Front
from turnkeeper.ports.chat import ReadsThreads
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import Store
from turnkeeper.redaction import Redactor

Section: TypeAlias = Literal["agents", "adapters"]


@dataclass(eq=False, repr=False)
class Part:
    """An adapter or an agent."""

    basis: object
    make: Callable[[], Any]
    lent: AgentServices | ChatServices | None
    built: Any = None
    front: Front | None = None


Place: TypeAlias = tuple[Section, str]
Parts: TypeAlias = Mapping[Place, Part]


@dataclass(frozen=True, repr=False)
class Lineup:
    """All that a config asks for, checked, and not yet in use."""

    config: Config
    parts: Parts
    lines: Mapping[str, AgentLine]
    channels: Mapping[str, Channel]


def assemble(
    config: Config,
    store: Store,
    state_dir: StateDir,
    clients: Clients,
    log: FilteringBoundLogger,
) -> Engine:
    return Assembly(config, store, state_dir, clients, log, Redactor(config.secrets())).engine


class Assembly:
    """It builds every agent and adapter at once. Nothing is connected yet."""

    def __init__(
        self,
        config: Config,
        store: Store,
        state_dir: StateDir,
        clients: Clients,
        log: FilteringBoundLogger,
        redact: Redactor,
    ) -> None:
        metrics = Metrics()
        replica = Replica(store, state_dir, config.recovery.lease, log, metrics.store_errors.inc)
        store = watched(store, replica.report)
        context = Context(store, replica, Tasks(log), log, metrics, Problems(), redact)
        capacity = Capacity(config.turns.max_concurrent, config.limits.memory)
        self.engine = Engine(context, capacity, config.limits)
        self.engine.extra_roles.append(partial(stranded.keep_looking, config, self.engine))
        if (grace := config.recovery.takeover_after) < config.recovery.lease and config.store:
            self.engine.extra_roles.append(partial(keep_lookout, replica, store, grace, log))
        self.config = config
        self.parts: dict[Place, Part] = {}
        """Of the engine's channels and agents."""
        self._clients = clients
        lacking = self.lacking(config)
        for place, part in lacking.items():
            self.build(config, place, part)
        self.install(self.line_up(config, lacking))

    def lacking(self, config: Config) -> Parts:
        """Those that are to be built, since none here has the same basis."""
        found: dict[Place, Part] = {}
        for name in config.agents:
            if not self._has(("agents", name), basis := agent_basis(config, name)):
                found["agents", name] = self._agent(config, name, basis)
        for name in config.adapters:
            if not self._has(("adapters", name), basis := adapter_basis(config, name)):
                found["adapters", name] = self._adapter(config, name, basis)
        return found

    def _has(self, place: Place, basis: object) -> bool:
        return place in self.parts and self.parts[place].basis == basis

    def _agent(self, config: Config, name: str, basis: object) -> Part:
        engine, plugin, through = self.engine, config.agents[name], self._clients.through
        if plugin.hosting:
            # Imported here, so that a gateway without a host does not pay for it at start-up.
            from turnkeeper.host.client import HostedAgent
            from turnkeeper.host.link import Link

            # Its `proxy` is for the calls that it makes in the host, not for the way there.
            link = Link(name, plugin.hosting, through(None), config.limits, config.state_dir)
            return Part(basis, partial(HostedAgent, name, link, engine), None)
        settings = (config.limits, config.folder, config.state_dir, config.turns.work_timeout)
        parts = (engine.context.log, engine.intake, engine.scheduler)
        lent = AgentServices(name, through(plugin.proxy), *settings, *parts)
        return Part(basis, partial(plugin.factory, plugin.settings, lent), lent)

    def _adapter(self, config: Config, name: str, basis: object) -> Part:
        engine, plugin = self.engine, config.adapters[name]
        parts = (engine.context, engine.intake, engine.channels, engine.listeners)
        http, tcp = self._clients.through(plugin.proxy), partial(dial, plugin.proxy)
        lent = ChatServices(name, http, config.limits, engine.is_operator, tcp, *parts)
        return Part(basis, partial(plugin.factory, plugin.settings, lent), lent)

    def build(self, config: Config, place: Place, part: Part) -> None:
        try:
            part.built = part.make()
        except SetupError as error:
            problem = f"{'.'.join(place)}.{error.key}: {self.engine.context.redact(error.mend)}"
            raise ConfigError(problem, source=config.source) from None

    def line_up(self, config: Config, built: Parts) -> Lineup:
        """It changes nothing that is in use, and raises `ConfigError`."""
        parts = {**self.parts, **built}
        lines = {name: self._line(config, name, parts["agents", name]) for name in config.agents}
        cancelling = frozenset(
            name
            for name, line in (self.engine.agents | lines).items()
            if line.host or (line.cancels and not line.releases)
        )
        channels = {}
        for name, plugin in config.adapters.items():
            adapter = parts["adapters", name].built
            policy = replace(
                config.policy(name, adapter.traits),
                cancelling=cancelling,
                reads_threads=isinstance(adapter, ReadsThreads),
            )
            channels[name] = Channel(name, adapter, for_the_gateway(plugin.settings), policy)
        if config.transcription:
            from turnkeeper.transcription import Transcription  # Which others need not import.

            http = self._clients.through(config.transcription.proxy)
            transcriber = Transcription(config.transcription, http, config.limits)
            for channel in channels.values():
                channel.transcriber = transcriber
        if _has_bots(config):
            from turnkeeper.relay.wiring import fit_to_bots  # Which others need not import.

            fit_to_bots(config, channels, lines)
            for (section, name), part in built.items():
                if section == "adapters" and channels[name].policy.has_bots:
                    part.front = part.built.front()
        return Lineup(config, parts, lines, channels)

    def _line(self, config: Config, name: str, part: Part) -> AgentLine:
        plugin, earlier = config.agents[name], self.engine.agents.get(name)
        if earlier and earlier.agent is part.built:
            return earlier
        gate = earlier.gate if earlier else Gate(0)
        return AgentLine(part.built, plugin.settings, gate, part.built if plugin.hosting else None)

    def install(self, lineup: Lineup) -> None:
        """All at once. What the lineup lacks is left where it is."""
        engine, config = self.engine, lineup.config
        self.config, self.parts, engine.limits = config, dict(lineup.parts), config.limits
        engine.context.metrics.begin_series(config.adapters, config.agents)
        for part in self.parts.values():
            if part.lent:
                part.lent.limits = config.limits
            if isinstance(part.lent, AgentServices):
                part.lent.work_timeout = config.turns.work_timeout
        engine.capacity.turns.resize(slots := config.turns.max_concurrent)
        if 1 < len(config.agents) < slots:
            slots -= 1  # So that one agent that hangs cannot shut out the others.
        for name, line in lineup.lines.items():
            line.settings = config.agents[name].settings
            line.gate.resize(min(line.settings.max_concurrent, slots))
            engine.agents[name] = line
        for name, channel in lineup.channels.items():
            if earlier := engine.channels.get(name):
                channel.take_over(earlier)
            engine.channels[name] = channel
        for runner in engine.scheduler.runners:
            runner.channel = engine.channels[runner.route.adapter]
        if _has_bots(config):
            from turnkeeper.relay.wiring import connect_bots

            fronts = {name: self.parts["adapters", name].front for name in config.adapters}
            connect_bots(config, engine, fronts, self._clients.through)


def _has_bots(config: Config) -> bool:
    return any(plugin.type == "bot" for plugin in config.agents.values())
