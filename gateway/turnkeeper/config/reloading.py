"""What a reload does about each key."""

from dataclasses import replace
from operator import attrgetter

from turnkeeper.config.model import Config
from turnkeeper.config.plugins import Plugin, keys_taken_over
from turnkeeper.ports.agent import AgentSettings
from turnkeeper.ports.chat import AdapterSettings

NEED_A_RESTART = (
    "store",
    "wait_replicas",
    "namespace",
    "state_dir",
    "server.host",
    "server.port",
    "server.keep_alive",
    "recovery.lease",
    "recovery.takeover_after",
    "turns.retention",
    "limits.stored_files",
    "limits.memory",
)
"""The store, the listening socket, the lease and the memory budget are made from them."""

# The gateway acts on these for an adapter or an agent, which therefore stays as it is.
_OF_ADAPTERS = frozenset(
    {"allow", "pairing", "agent", "routes", "stream", "follow_threads"}
    | {"greeting", "rate", "reaction"}
)
_OF_AGENTS = frozenset({"earlier_files", "max_concurrent", "approvals", "approval_timeout"})


def as_far_as_it_reloads(wanted: Config, running: Config) -> tuple[Config, tuple[str, ...]]:
    """`wanted` with the running value of each key that needs a restart, and those that differed."""
    differing = []
    for key in NEED_A_RESTART:
        if (value := attrgetter(key)(running)) != attrgetter(key)(wanted):
            differing.append(key)
            name, _, inner = key.partition(".")
            kept = getattr(wanted, name).model_copy(update={inner: value}) if inner else value
            wanted = replace(wanted, **{name: kept})
    return wanted, tuple(differing)


def adapter_basis(config: Config, name: str) -> object:
    """What an adapter is built from. It is built anew if this changes."""
    plugin = config.adapters[name]
    return _own(plugin, _OF_ADAPTERS - keys_taken_over(plugin.settings)), config.limits.json_depth


def agent_basis(config: Config, name: str) -> object:
    """Likewise. Of a hosted agent, only the way to its host is built here."""
    plugin, limits = config.agents[name], config.limits
    return plugin.hosting or (
        _own(plugin, _OF_AGENTS),
        config.folder,
        limits.body,
        limits.json_depth,
    )


def host_basis(agent: Plugin[AgentSettings]) -> object:
    """What its host builds it from, which no reload reaches."""
    return _own(agent, _OF_AGENTS)


def _own(plugin: Plugin[AdapterSettings] | Plugin[AgentSettings], but: frozenset[str]) -> object:
    values = {key: value for key, value in plugin.settings if key not in but}
    return plugin.factory, plugin.proxy, values
