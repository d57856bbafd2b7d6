"""The first config: its text, and the variables that it refers to."""

import secrets
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from uuid import UUID

import tomli_w

from turnkeeper.cli.setup import ids_for, platform_keys
from turnkeeper.config import ConfigError
from turnkeeper.operator.checks import PLACEHOLDER

AGENT_KEYS = {
    "bot": "url",
    "openai": "base_url",
    "http": "url",
    "a2a": "url",
    "python": "target",
    "langgraph": "target",
    "pydantic-ai": "target",
    "openai-agents": "target",
    "ag-ui": "url",
    "acp": "command",
    "echo": None,
}
"""The key that says where an agent of each type is."""
BOT_URL = "http://127.0.0.1:9000"
BOT_LIBRARIES = {
    "telegram": {"aiogram": "await serve(dp, bot, {})", "ptb": "serve(application, {})"},
    "slack": {"bolt": "serve(app, {})"},
}
"""By platform and by module of `turnkeeper.bots`, the line that starts a bot."""

_OURS_TO_MAKE_UP = ("secret", "verify_token")
# Each passes the config's checks, and reaches nobody.
_NOT_SECRET = {
    "base_url": "https://server.invalid",
    "phone_number_id": "0",
    "address": "bot@mail.invalid",
    "imap": "imaps://mail.invalid",
    "smtp": "smtps://mail.invalid",
    "verified_by": "mail.invalid",
    "app_id": str(UUID(int=0)),
    "tenant_id": str(UUID(int=0)),
}


@dataclass(kw_only=True)
class Choices:
    type: str
    agent: str | None
    model: str | None
    platforms: list[str]
    allow: list[str]
    store: str | None
    port: int | None

    @property
    def gateway_port(self) -> int:
        return 8080 if self.port is None else self.port

    def allowed_on(self, platform: str) -> list[str]:
        has_others = set(self.platforms) - {platform, "webhook"}
        return ids_for(platform, self.allow) if has_others else self.allow


@dataclass
class Starter:
    known: Mapping[str, str]
    """The variables that are set already."""
    ask: Callable[[str, bool], str]
    """Given a variable and whether it is secret, returns its value or nothing."""
    new: dict[str, str] = field(default_factory=dict)
    """Variables for `.env`."""
    unfilled: list[str] = field(default_factory=list)

    def text(self, choices: Choices) -> str:
        store = '# store = "redis://127.0.0.1:6379/0"  # left out: SQLite in .turnkeeper/'
        if choices.store:
            store = _pair("store", self._without_secrets(choices.store, "TURNKEEPER_STORE"))
        tables = [
            ["# ${NAME} comes from the environment, or from .env beside this file.", store],
            ["[server]", f"port = {choices.gateway_port}"],
            self._agent(choices),
            *(
                self._adapter(platform, choices.allowed_on(platform))
                for platform in choices.platforms
            ),
        ]
        return "\n\n".join("\n".join(lines) for lines in tables) + "\n"

    def _agent(self, choices: Choices) -> list[str]:
        lines = ["[agents.default]", _pair("type", choices.type)]
        key = AGENT_KEYS[choices.type]
        if key is None:
            return [
                *lines,
                'delay = "2s"  # it repeats what it is told, slowly enough to be killed',
            ]
        if not choices.agent:
            raise ConfigError(f"an agent of type {choices.type} needs --agent, for its {key}")
        if key == "command":
            return [*lines, _pair(key, _words(choices.agent))]
        lines.append(_pair(key, self._without_secrets(choices.agent, "AGENT_URL")))
        if choices.type == "openai":
            if not choices.model:
                raise ConfigError("--agent and --model go together: give both")
            has_key = self._obtain("OPENAI_API_KEY", is_secret=True)
            api_key = 'api_key = "${OPENAI_API_KEY}"'
            lines += [_pair("model", choices.model), api_key if has_key else f"# {api_key}"]
        return lines

    def _adapter(self, platform: str, allow: list[str]) -> list[str]:
        if platform == "webhook":
            return [
                "[adapters.webhook]  # POST /adapters/webhook, with the secret as a bearer token",
                self._variable("secret", "WEBHOOK_SECRET"),
                '# reply_url = "http://127.0.0.1:9001/replies"',
            ]
        keys = platform_keys(platform, self.known)
        return [
            f"[adapters.{platform}]",
            *(self._variable(key, variable) for key, variable in keys.items()),
            "# The ids of users and groups who may write.",
            _pair("allow", allow),
            f"{_pair('pairing', not allow)}  # strangers get a code for `turnkeeper pair`",
        ]

    def _variable(self, key: str, variable: str) -> str:
        if key in _OURS_TO_MAKE_UP:
            if not self.known.get(variable):
                self.new[variable] = secrets.token_urlsafe(24)
        elif not self._obtain(variable, is_secret=key not in _NOT_SECRET):
            # Random, since some of these check signatures, and one may be left in place.
            self.new[variable] = _NOT_SECRET.get(key, f"{PLACEHOLDER}-{secrets.token_hex(12)}")
            self.unfilled.append(variable)
        return _pair(key, f"${{{variable}}}")

    def _obtain(self, variable: str, *, is_secret: bool) -> bool:
        if self.known.get(variable):
            return True
        if value := self.ask(variable, is_secret).strip():
            self.new[variable] = value
        return bool(value)

    def _without_secrets(self, url: str, variable: str) -> str:
        try:
            parts = urlsplit(url)
        except ValueError:
            return url  # The config's own check has the fix.
        if "@" not in parts.netloc and not parts.query:
            return url
        self.new[variable] = url
        return f"${{{variable}}}"


def _pair(key: str, value: object) -> str:
    """Keys are written one by one, so that comments can stand between them."""
    return tomli_w.dumps({key: value}).rstrip()


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise ConfigError(f"--agent: {str(error).lower()}") from None
