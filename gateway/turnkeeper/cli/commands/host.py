"""`turnkeeper host`: one agent as a process, whose work outlives the gateway."""

import asyncio
import secrets
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from structlog.typing import FilteringBoundLogger
from yarl import URL

from turnkeeper.cli.commands.run import calm_the_collector, serve_and_exit
from turnkeeper.cli.hangups import Hangups
from turnkeeper.cli.setup import DEFAULT_FILE, ConfigOption
from turnkeeper.cli.terminal import Failure
from turnkeeper.config import Config, ConfigError
from turnkeeper.config.errors import nearest
from turnkeeper.config.source import environment, expand, read_toml
from turnkeeper.engine.replica.tasks import Tasks
from turnkeeper.host.process import CannotHost, Host
from turnkeeper.redaction import Redactor
from turnkeeper.systemd import notify_systemd

_USED = ("state_dir", "recovery", "turns", "limits", "log")


def host(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The agent's name in the config.")],
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS:PORT", help="Where to listen; by default, the agent's host."),
    ] = None,
    config: ConfigOption = None,
    # For `drill`, whose scratch config holds an agent table written for another folder.
    folder: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one agent in a process of its own, so that its work outlives the gateway."""
    hangups = Hangups()
    settings = _config(config or DEFAULT_FILE, name, folder)
    address = _address(settings, name, listen)

    async def serve(log: FilteringBoundLogger) -> None:
        async def decline() -> None:
            log.warning("a host does not reload; restart it to change its agent")

        running, roles = Host(settings, name, address, log), Tasks(log)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.request_stop)
        async with running:
            calm_the_collector()
            notify_systemd("READY", log)
            roles.start(hangups.follow(decline, running.request_stop))
            await running.wait()
            notify_systemd("STOPPING", log)

    try:
        serve_and_exit(settings, Redactor(settings.secrets()), serve)
    except CannotHost as error:
        raise Failure(str(error)) from None


def _address(config: Config, name: str, listen: str | None) -> tuple[str, int]:
    plugin, key = config.agents[name], f"agents.{name}.host"
    if plugin.hosting is None:
        fix = 'add it, like host = "http://127.0.0.1:8090", so that the gateway calls this host'
        if "host" in dict(plugin.settings):
            fix = f"{plugin.type} takes a key of this name itself, so it cannot be hosted"
        raise ConfigError(f"{key}: {fix}", source=config.source)
    if listen is None:
        url = URL(plugin.hosting.host)
        if url.scheme != "http" or url.path != "/":
            fix = "a URL with https or a path is a proxy's; say where to listen with --listen"
            raise ConfigError(f"{key}: {fix}", source=config.source)
        return url.host or "", url.port or 0
    with suppress(ValueError):
        url = URL(f"//{listen}")
        if url.host and url.explicit_port is not None:
            return url.host, url.explicit_port
    raise ConfigError("--listen: write an address and a port, like 0.0.0.0:8090")


def _config(file: Path, name: str, folder: Path | None) -> Config:
    """Only what a host uses, so that no other variable needs to be set."""
    try:
        whole = read_toml(file)
        agents = whole["agents"] if isinstance(whole.get("agents"), dict) else {}
        if name not in agents:
            raise ConfigError(f"agents.{name}: there is no such agent; {nearest(name, agents)}")
        data = {key: whole[key] for key in _USED if key in whole}
        data = expand(data | {"agents": {name: agents[name]}}, environment(file.parent))
    except ConfigError as error:
        raise ConfigError(*error.problems, source=str(file)) from None
    data["adapters"] = {"webhook": {"secret": secrets.token_hex()}}  # A config must have one.
    return Config.from_dict(data, folder=folder or file.parent, source=str(file))
