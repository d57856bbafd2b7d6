"""From a checked config to an engine that has not started."""

from typing import Any

import aiohttp
from structlog.typing import FilteringBoundLogger

from turnkeeper.config import Config, ConfigError
from turnkeeper.config.plugins import Plugin
from turnkeeper.engine.context import AgentLine, Channel, Context
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.metrics import Metrics
from turnkeeper.engine.replica.lease import Replica
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import Store
from turnkeeper.redaction import Redactor

_CONNECT_DEADLINE = 10


def http_client() -> aiohttp.ClientSession:
    # aiohttp's defaults would cap all turns at 100 connections, and each at five minutes.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_DEADLINE),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def assemble(
    config: Config,
    store: Store,
    state_dir: StateDir,
    http: aiohttp.ClientSession,
    log: FilteringBoundLogger,
) -> Engine:
    """Build every agent and adapter. Nothing is connected yet."""
    channels: dict[str, Channel] = {}
    agents: dict[str, AgentLine] = {}
    metrics, redact = Metrics(config.adapters, config.agents), Redactor(config.secrets())
    context = Context(
        store=store,
        replica=Replica(store, state_dir, config.recovery.lease, log, metrics.store_errors.inc),
        log=log,
        metrics=metrics,
        redact=redact,
        limits=config.limits,
        max_concurrent=config.turns.max_concurrent,
        max_queued=config.turns.max_queued,
        idle_timeout=config.turns.idle_timeout,
        work_timeout=config.turns.work_timeout,
        retention=config.turns.retention,
        config_dir=config.folder,
        state_dir=config.state_dir,
        channels=channels,
        agents=agents,
    )
    engine = Engine(context, http)

    def build(place: str, plugin: Plugin[Any], host: object) -> Any:
        try:
            return plugin.factory(plugin.settings, host)
        except SetupError as error:
            problem = f"{place}.{error.key}: {redact(error.mend)}"
            raise ConfigError(problem, source=config.source) from None

    for name, agent in config.agents.items():
        built = build(f"agents.{name}", agent, engine.agent_host(name))
        agents[name] = AgentLine(built, agent.settings)
    for name, plugin in config.adapters.items():
        adapter = build(f"adapters.{name}", plugin, engine.chat_host(name))
        channels[name] = Channel(
            name, adapter, plugin.settings, config.policy(name, adapter.traits)
        )
    return engine
