"""The config that a command works with: a file, flags, both, or nothing at all."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from turnkeeper.config import Config, ConfigError
from turnkeeper.config.model import read_settings
from turnkeeper.config.source import environment
from turnkeeper.engine.replica.state_dir import kept_secret

DEFAULT_FILE = Path("turnkeeper.toml")
LOCAL_ADAPTER = "local"
LOCAL_SECRET = Path(".turnkeeper/webhook_secret")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        envvar="TURNKEEPER_CONFIG",
        metavar="FILE",
        help=f"The config file; by default {DEFAULT_FILE}, if there is one.",
    ),
]
AgentOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible server, with OPENAI_API_KEY if set."),
]
ModelOption = Annotated[str | None, typer.Option(metavar="NAME", help="The model to ask for.")]
AllowOption = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="A user who may write. Repeatable.")
]
StoreOption = Annotated[
    str | None, typer.Option(metavar="URL", help="A Redis URL, instead of SQLite.")
]
PortOption = Annotated[int | None, typer.Option(metavar="N", help="The gateway's port.")]

# A platform is taken up when the variable of its first key is set.
_PLATFORM_VARIABLES = {
    "telegram": {"token": "TELEGRAM_BOT_TOKEN", "base_url": "TELEGRAM_BASE_URL"},
    "slack": {
        "bot_token": "SLACK_BOT_TOKEN",
        "app_token": "SLACK_APP_TOKEN",
        "signing_secret": "SLACK_SIGNING_SECRET",
        "base_url": "SLACK_BASE_URL",
    },
    "discord": {"token": "DISCORD_BOT_TOKEN", "base_url": "DISCORD_BASE_URL"},
    "matrix": {"token": "MATRIX_TOKEN", "base_url": "MATRIX_BASE_URL"},
    "whatsapp": {
        "token": "WHATSAPP_TOKEN",
        "phone_number_id": "WHATSAPP_PHONE_NUMBER_ID",
        "app_secret": "WHATSAPP_APP_SECRET",
        "verify_token": "WHATSAPP_VERIFY_TOKEN",
        "base_url": "WHATSAPP_BASE_URL",
    },
    "email": {
        "address": "EMAIL_ADDRESS",
        "password": "EMAIL_PASSWORD",
        "imap": "EMAIL_IMAP",
        "smtp": "EMAIL_SMTP",
        "verified_by": "EMAIL_VERIFIED_BY",
    },
    "teams": {
        "app_id": "TEAMS_APP_ID",
        "app_secret": "TEAMS_APP_SECRET",
        "tenant_id": "TEAMS_TENANT_ID",
        "openid_url": "TEAMS_OPENID_URL",
        "token_url": "TEAMS_TOKEN_URL",
    },
    "mattermost": {"token": "MATTERMOST_TOKEN", "base_url": "MATTERMOST_BASE_URL"},
}
PLATFORMS = tuple(_PLATFORM_VARIABLES)
# Other programs set some of their variables too, so these wait until all are set.
_ONLY_WHEN_COMPLETE = ("email", "teams", "mattermost")
_SELF_HOSTED = ("matrix", "mattermost")
_HAVE_DEFAULTS = ("base_url", "openid_url", "token_url")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """The options that make up a config, or change one."""

    config: ConfigOption = None
    agent: AgentOption = None
    model: ModelOption = None
    allow: AllowOption = None
    store: StoreOption = None
    port: PortOption = None


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `Flags`, gathered in its first argument."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(Flags).parameters

    @wraps(command)
    def gather(**given: Any) -> None:
        command(Flags(**{name: given.pop(name) for name in shared}), **given)

    gather.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    gather.__annotations__ = command.__annotations__ | Flags.__annotations__
    return gather


def chosen_file(file: Path | None) -> Path | None:
    return DEFAULT_FILE if file is None and DEFAULT_FILE.exists() else file


def resolve(flags: Flags, *, folder: Path | None = None, starts_nothing: bool = False) -> Config:
    """Flags win over the file. Without a file, the config has an empty `source`.

    `folder` is what the file's paths are relative to, where that is not its own folder.
    """
    file = chosen_file(flags.config)
    folder = folder or (file.parent if file else Path())
    data = read_settings(file) if file else _without_a_file(flags, starts_nothing)
    if flags.agent or flags.model:
        _table(data, "agents")["default"] = _openai_agent(flags, environment(folder))
    if flags.store:
        data["store"] = flags.store
    if flags.port is not None:
        _table(data, "server")["port"] = flags.port
    if flags.allow:
        _allow(_table(data, "adapters"), flags.allow)
    return Config.from_dict(data, folder=folder, source=str(file or ""))


def _table(data: dict[str, Any], name: str) -> dict[str, Any]:
    table = data.setdefault(name, {})
    if not isinstance(table, dict):
        raise ConfigError(f"{name}: write it as a table, [{name}]")
    return table


def _without_a_file(flags: Flags, starts_nothing: bool) -> dict[str, Any]:
    try:
        secret = kept_secret(LOCAL_SECRET)
    except OSError as error:
        raise ConfigError(f"cannot write {LOCAL_SECRET}: {error.strerror}") from None
    adapters: dict[str, Any] = {LOCAL_ADAPTER: {"type": "webhook", "secret": secret}, "web": {}}
    # A token that happens to be exported must not hand a real bot to the echo agent.
    if flags.agent or flags.allow or starts_nothing:
        variables = environment(Path())
        for platform in platforms_in(variables):
            adapters[platform] = _platform_table(platform, variables)
    return {"agents": {"default": {"type": "echo", "delay": "8s"}}, "adapters": adapters}


def platforms_in(variables: Mapping[str, str]) -> list[str]:
    def is_there(platform: str) -> bool:
        are_set = [variables.get(each) for each in platform_keys(platform, variables).values()]
        return all(are_set if platform in _ONLY_WHEN_COMPLETE else are_set[:1])

    return list(filter(is_there, PLATFORMS))


def platform_keys(platform: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The keys that a platform's table needs, given what is set, each with its variable."""
    keys = dict(_PLATFORM_VARIABLES[platform])
    given = {key for key, variable in keys.items() if variables.get(variable)}
    if platform not in _SELF_HOSTED:
        keys = {key: it for key, it in keys.items() if key in given or key not in _HAVE_DEFAULTS}
    if platform == "slack":  # It takes one of the two, and Socket Mode needs no public address.
        uses_events = "signing_secret" in given and "app_token" not in given
        del keys["app_token" if uses_events else "signing_secret"]
    return keys


def _platform_table(platform: str, variables: Mapping[str, str]) -> dict[str, str]:
    keys = platform_keys(platform, variables)
    if missing := [variable for variable in keys.values() if not variables.get(variable)]:
        token = next(iter(keys.values()))
        raise ConfigError(f"{token} is set, so {platform} also needs {', '.join(missing)}")
    return {key: variables[variable] for key, variable in keys.items()}


def _openai_agent(flags: Flags, variables: dict[str, str]) -> dict[str, Any]:
    if not (flags.agent and flags.model):
        raise ConfigError("--agent and --model go together: give both")
    key = variables.get("OPENAI_API_KEY")
    return {"type": "openai", "base_url": flags.agent, "model": flags.model, "api_key": key}


def _allow(adapters: dict[str, Any], ids: list[str]) -> None:
    tables = [(_table(adapters, name).get("type", name), adapters[name]) for name in adapters]
    tables = [(kind, it) for kind, it in tables if "allow" in it or kind not in ("web", "webhook")]
    for kind, table in tables:
        before = table.get("allow", [])
        added = ids_for(kind, ",".join(ids).split(",")) if tables[1:] else ids
        everyone = [*(before if isinstance(before, list) else [before]), *added]
        table["allow"] = ",".join(map(str, everyone))


def ids_for(platform: str, ids: list[str]) -> list[str]:
    """Of ids that are meant for several platforms: email gets the addresses, and Teams the rest."""
    addresses = [each for each in ids if "@" in each and ":" not in each]
    if platform == "email":
        return [each for each in ids if each in addresses or each.strip() == "*"]
    return [each for each in ids if platform != "teams" or each not in addresses]
