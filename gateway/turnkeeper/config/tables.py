"""The gateway's own tables, with their defaults."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation

from turnkeeper.config.proxying import ProxyUrl
from turnkeeper.config.store_url import StoreUrl
from turnkeeper.ports.settings import BaseUrl, Duration, Limits, Secret, Settings, Trimmed

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NAME_FIX = 'use up to 64 letters, digits, "-", "_" and "."'


def _name(value: str) -> str:
    if not NAME.fullmatch(value):
        raise ValueError(NAME_FIX)
    return value


def _store_url(value: str) -> str:
    StoreUrl.parse(value.strip())
    return value.strip()


def _language(value: str) -> str:
    """Transcription servers take a language without its region."""
    if value in ("", "auto"):
        return ""
    if not (match := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", value)):
        raise ValueError('write a code like "es", or leave it out for the server to tell')
    return match[1]


_AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Server(Settings):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8080, ge=0, le=65535)
    admin_token: Secret | None = None
    keep_alive: Duration = Field(default=75, gt=0)


class Recovery(Settings):
    policy: Annotated[Literal["resume", "ask"], _AnyCase] = "resume"
    max_attempts: int = Field(default=3, ge=1)
    max_age: Duration = Field(default=3600, gt=0)
    lease: Duration = Field(default=10, ge=0.1)
    takeover_after: Duration = Field(default=0.5, ge=0.1)
    drain: Duration = 5
    announce: bool = True


class Turns(Settings):
    when_busy: Annotated[Literal["queue", "collect", "interrupt"], _AnyCase] = "queue"
    idle_timeout: Duration = Field(default=600, gt=0)
    work_timeout: Duration = Field(default=6 * 3600, gt=0)
    max_concurrent: int = Field(default=1000, ge=1)
    max_queued: int = Field(default=100, ge=1)
    retention: Duration = Field(default=8 * 86400, ge=1)


class Log(Settings):
    level: Annotated[Literal["debug", "info", "warning", "error"], _AnyCase] = "info"


class Transcription(Settings):
    base_url: Annotated[
        BaseUrl, AfterValidator(lambda it: it.removesuffix("/audio/transcriptions"))
    ]
    model: Trimmed = Field(min_length=1)
    api_key: Secret | None = None
    language: Annotated[str, _AnyCase, AfterValidator(_language)] | None = None
    timeout: Duration = Field(default=120, gt=0)
    proxy: ProxyUrl | None = Field(default=None, repr=False)


class Document(Settings):
    """The whole file. Agent and adapter tables are checked later, by their own classes."""

    store: Annotated[str, AfterValidator(_store_url)] | None = None
    wait_replicas: int = Field(default=0, ge=0, le=100)
    namespace: Annotated[str, AfterValidator(_name)] = "turnkeeper"
    state_dir: Path = Path(".turnkeeper")
    server: Server = Server()
    recovery: Recovery = Recovery()
    turns: Turns = Turns()
    limits: Limits = Limits()
    log: Log = Log()
    notices: dict[str, SkipValidation[str | dict[str, str]]] = Field(default_factory=dict)
    """Checked apart, where an error can name the notice."""
    transcription: Transcription | None = None
    agents: dict[str, dict[str, Any]] = Field(default_factory=dict)
    adapters: dict[str, dict[str, Any]] = Field(default_factory=dict)
