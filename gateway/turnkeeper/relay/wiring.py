"""Putting each adapter whose agent is a bot in front of that bot."""

from collections.abc import Callable, Mapping

from aiohttp import ClientSession
from msgspec.structs import replace

from turnkeeper.config import Config, ConfigError
from turnkeeper.core.text.notices import for_a_bot
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.engine import Engine
from turnkeeper.ports.bot import Front, Fronts
from turnkeeper.relay.agent import BotAgent
from turnkeeper.relay.proxy import Proxy

_NOT_FOR_BOTS = {"greeting", "commands", "group_context", "reaction"}


def fit_to_bots(
    config: Config, channels: Mapping[str, Channel], lines: Mapping[str, AgentLine]
) -> None:
    """Check and change channels that are not in use yet."""
    bots = {name: it.agent for name, it in lines.items() if isinstance(it.agent, BotAgent)}
    for name, plugin in config.agents.items():
        if plugin.factory is BotAgent and name not in bots:
            problem = (
                f"agents.{name}.host: a bot is a process of its own already; take this key out"
            )
            raise ConfigError(problem, source=config.source)
    for name, channel in channels.items():
        policy = channel.policy
        if not (its_bots := sorted(channel.agents & bots.keys())):
            continue
        if not isinstance(channel.adapter, Fronts):
            problem = (
                f"adapters.{name}: its agent {its_bots[0]} is of the type bot, which"
                f" {config.adapters[name].type} does not support; telegram and slack do."
                " Give this adapter another agent, or take it out"
            )
            raise ConfigError(problem, source=config.source)
        if others := sorted(channel.agents - bots.keys()):
            problem = (
                f"adapters.{name}.routes: the bot {its_bots[0]} and the agent {others[0]} cannot"
                " share an adapter, since a bot gets all of its updates; use a token for each"
            )
            raise ConfigError(problem, source=config.source)
        for key in sorted(channel.settings.model_fields_set & _NOT_FOR_BOTS):
            problem = (
                f"adapters.{name}.{key}: a bot gets its updates as they come; take this key out"
            )
            raise ConfigError(problem, source=config.source)
        channel.typing = channel.reacts = None
        channel.settings = channel.settings.model_copy(update={"stream": False})
        channel.policy = replace(
            policy,
            notices=for_a_bot(policy.notices),
            translations={tag: for_a_bot(each) for tag, each in policy.translations.items()},
            reads_threads=False,
            when_busy="queue",
            announce=False,
            has_bots=True,
            unordered=frozenset(each for each in its_bots if not bots[each].settings.ordered),
        )


def connect_bots(
    config: Config,
    engine: Engine,
    fronts: Mapping[str, Front | None],
    through: Callable[[str | None], ClientSession],
) -> None:
    for name, front in fronts.items():
        if front is None:
            continue
        parts = (engine.channels[name], front, through(config.adapters[name].proxy), config.limits)
        if isinstance(proxy := engine.proxies.get(name), Proxy):
            proxy.refit(*parts)
        else:
            engine.proxies[name] = Proxy(engine.context, *parts, config.state_dir)
    proxies = {name: it for name, it in engine.proxies.items() if isinstance(it, Proxy)}
    for agent, line in engine.agents.items():
        if isinstance(bot := line.agent, BotAgent):
            own = (name for name in fronts if agent in engine.channels[name].agents)
            bot.proxies, bot.probed_through = proxies, proxies.get(next(own, ""))
