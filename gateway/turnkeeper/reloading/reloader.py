"""One reload, which is applied whole or not at all.

It builds and opens what is new beside what is running, and then changes over in one step of
the loop.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from turnkeeper.assembly import Assembly, Lineup, Part, Place
from turnkeeper.config import Config, ConfigError
from turnkeeper.config.reloading import as_far_as_it_reloads, host_basis
from turnkeeper.engine.channels import AgentLine, Channel
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.logs import change_level
from turnkeeper.ports.lifecycle import HasLifecycle
from turnkeeper.ports.reloading import FollowsReloads
from turnkeeper.ports.settings import SetupError
from turnkeeper.reloading.leavers import Leavers

_DEADLINE = 120
_MOST_PROBLEMS_SHOWN = 5
_FAILED, _BEHIND = "reload failed", "restart needed"


class Reloader:
    def __init__(
        self,
        assembly: Assembly,
        find_token: Callable[[Config], str],
        named_errors: type[Exception],
    ) -> None:
        self._assembly = assembly
        self._engine = assembly.engine
        self._context = assembly.engine.context
        self._find_token = find_token
        self._named_errors = named_errors
        self._lock = asyncio.Lock()
        self._leavers = Leavers(assembly, self._lock)
        self._deadline: asyncio.Timeout | None = None
        self._doing = ""

    @property
    def _is_running(self) -> bool:
        return self._context.replica.stage is Stage.RUNNING

    def abandon(self) -> None:
        """For a shutdown, which waits for no reload."""
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def reload(self, source: Config | Callable[[], Config]) -> tuple[str, ...]:
        async with self._lock:
            opened: list[object] = []
            try:
                if self._is_running:
                    lineup, token, behind = await self._prepare_in_time(source, opened)
                if self._is_running:
                    self._change_over(lineup, token)
                    opened.clear()
                    self._report(behind)
                    return behind
            except ConfigError as error:
                if self._is_running:
                    self._report_failure(error)
                    raise
            finally:
                for each in opened:
                    self._engine.close_soon(each)
        self._context.log.info("not reloaded, since the gateway is stopping")
        return ()

    async def _prepare_in_time(
        self, source: Config | Callable[[], Config], opened: list[object]
    ) -> tuple[Lineup, str, tuple[str, ...]]:
        try:
            async with asyncio.timeout(_DEADLINE) as self._deadline:
                return await self._prepare(source, opened)
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a faulty plugin costs one reload
            if self._deadline and self._deadline.expired():
                problem = f"{self._doing} took longer than {_DEADLINE} s"
            elif isinstance(error, SetupError | self._named_errors):
                problem = f"{self._doing} failed: {error}"
            else:
                problem = "{} raised {error} at {at}".format(self._doing, **error_fields(error))
            raise ConfigError(self._context.redact(problem)) from None
        finally:
            self._deadline = None

    async def _prepare(
        self, source: Config | Callable[[], Config], opened: list[object]
    ) -> tuple[Lineup, str, tuple[str, ...]]:
        assembly, self._doing = self._assembly, "reading the config"
        wanted = source if isinstance(source, Config) else await asyncio.to_thread(source)
        self._context.redact.learn(wanted.secrets())
        config, behind = as_far_as_it_reloads(wanted, assembly.config)
        token = await asyncio.to_thread(self._find_token, config)
        lacking = assembly.lacking(config)
        for place, part in lacking.items():
            self._doing = f"building {'.'.join(place)}"
            await self._build(config, place, part)
        self._doing = "connecting the adapters to their agents"
        lineup = assembly.line_up(config, lacking)
        self._check_kinds(lineup)
        for place, part in lacking.items():
            if isinstance(part.built, HasLifecycle) and self._is_running:
                self._doing = f"opening {'.'.join(place)}"
                self._engine.spare[place[0]][id(part.built)] = part.built
                opened.append(part.built)
                await part.built.open()
        return lineup, token, behind

    async def _build(self, config: Config, place: Place, part: Part) -> None:
        """In a thread, since it may import a whole framework."""
        try:
            await asyncio.to_thread(self._assembly.build, config, place, part)
        except (ConfigError, RuntimeError) as error:
            refusal = error.__context__ if isinstance(error, ConfigError) else None
            if not isinstance(refusal.__cause__ if refusal else error, RuntimeError):
                raise
            # It may want the running loop, which it has at start-up.
            self._assembly.build(config, place, part)

    def _check_kinds(self, lineup: Lineup) -> None:
        """Open turns could not go on with another platform, or without their bot."""
        for name, channel in lineup.channels.items():
            before = self._engine.channels.get(name, channel).policy
            if before.platform != channel.policy.platform:
                problem = f"adapters.{name}.type: to change it, restart, or rename the adapter too"
            elif before.has_bots != channel.policy.has_bots:
                problem = f"adapters.{name}.agent: to change between a bot and any other, restart"
            else:
                continue
            raise ConfigError(problem, source=lineup.config.source)

    def _change_over(self, lineup: Lineup, token: str) -> None:
        engine, before, parts = self._engine, self._assembly.config, self._assembly.parts
        lines, channels = dict(engine.agents), dict(engine.channels)
        self._assembly.install(lineup)
        engine.admin_token = token
        change_level(self._context.log, before.log.level, lineup.config.log.level)
        for name, line in engine.agents.items():
            self._follow_agent(name, line, lines.get(name))
        for name, channel in engine.channels.items():
            self._follow_channel(channel, channels.get(name))
        news: dict[str, list[str]] = defaultdict(list)
        for (section, name), part in lineup.parts.items():
            engine.spare[section].pop(id(part.built), None)
            old, new = getattr(before, section).get(name), getattr(lineup.config, section).get(name)
            is_kept = parts.get((section, name)) is part
            if bool(old) != bool(new):
                news["added" if new else "removed"].append(f"{section}.{name}")
            elif not is_kept:
                news["rebuilt"].append(f"{section}.{name}")
            elif old and new.hosting and host_basis(old) != host_basis(new):
                self._context.log.warning("restart its host to apply the change", agent=name)
            if is_kept and new and not (old and old.settings == new.settings):
                self._tell(part.built, new.settings)
        self._context.log.info("reloaded", **{kind: ", ".join(it) for kind, it in news.items()})

    def _follow_agent(self, name: str, line: AgentLine, earlier: AgentLine | None) -> None:
        if line is not earlier:
            self._engine.watch_over(line)
        if earlier and (line is not earlier or name not in self._assembly.config.agents):
            self._leavers.add_line(name, earlier)

    def _follow_channel(self, channel: Channel, earlier: Channel | None) -> None:
        if earlier is None:
            self._engine.channels_changed.set()
        elif channel.adapter is not earlier.adapter:
            self._leavers.add_replaced(earlier)
            self._context.problems.clear(f"adapter {channel.name}")
        elif channel is earlier and not earlier.is_leaving:  # The lineup has none of its name.
            self._leavers.add_removed(channel)
        elif channel.is_leaving == earlier.is_leaving:
            return
        self._engine.listen_anew(channel.name)

    def _tell(self, part: object, settings: object) -> None:
        try:
            if isinstance(part, FollowsReloads):
                part.take_reloaded_settings(settings)
        except Exception as error:  # noqa: BLE001 - the rest has changed over already
            self._context.log.error("a plugin crashed in a reload", **error_fields(error))

    def _report(self, behind: tuple[str, ...]) -> None:
        problems, keys = self._context.problems, ", ".join(behind)
        problems.clear(_FAILED)
        if not behind:
            problems.clear(_BEHIND)
            return
        self._context.log.warning(_BEHIND, keys=keys)
        cause = f"only a restart applies the change to {keys}"
        fix = "Restart the gateway, or take that change back and reload."
        problems.report(_BEHIND, Problem("config", "config", cause, fix))

    def _report_failure(self, error: ConfigError) -> None:
        reason = self._context.redact("; ".join(error.problems[:_MOST_PROBLEMS_SHOWN]))
        self._context.log.error(_FAILED, reason=reason)
        cause = f"it was not reloaded, and the earlier one still applies: {reason}"
        fix = "Fix the config, and reload again. `turnkeeper doctor` checks it."
        self._context.problems.report(_FAILED, Problem("config", "config", cause, fix))
