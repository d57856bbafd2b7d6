"""The adapter's table in the config file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, field_validator
from yarl import URL

from turnkeeper import AdapterSettings, Duration, Id, Secret, Url
from turnkeeper_adapters.chat.email.headers import ADDRESS


class OAuth(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    token_url: Url
    client_id: Id
    client_secret: Secret
    refresh_token: Secret | None = None
    """Without it, the grant is the client's own credentials."""
    scope: str = ""

    def form(self) -> dict[str, str]:
        form = {"client_id": self.client_id, "client_secret": self.client_secret.get_secret_value()}
        form |= {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        if token := self.refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": token.get_secret_value()}
        return form


class EmailSettings(AdapterSettings):
    address: Id
    imap: Id
    smtp: Id
    verified_by: Annotated[Id, AfterValidator(str.lower)] | Literal[False]
    """The server whose Authentication-Results count. With false, From is trusted."""
    user: Id | None = None
    password: Secret | None = None
    oauth: OAuth | None = None
    folder: Id = "INBOX"
    poll_interval: Duration = Field(default=5, gt=0, le=600)
    imap_timeout: Duration = Field(default=30, gt=0)
    most_in_a_row: int = Field(default=50, ge=0, le=1000)

    @field_validator("address")
    @classmethod
    def _address(cls, value: str) -> str:
        if not re.fullmatch(ADDRESS, value):
            raise ValueError('write an address like "bot@example.org", with no name')
        return value.lower()

    @field_validator("imap", "smtp")
    @classmethod
    def _server(cls, value: str, info: ValidationInfo) -> str:
        kind = info.field_name
        if not re.fullmatch(rf"(?i){kind}s?://[\w.:\[\]-]+/?", value) or not URL(value).host:
            raise ValueError(
                f'write it like "{kind}s://mail.example.org", or {kind}:// for STARTTLS'
            )
        return value

    @field_validator("verified_by", mode="before")
    @classmethod
    def _server_or_false(cls, value: object) -> object:
        if str(value).strip().lower() in ("true", ""):
            raise ValueError(
                "name the server in your mails' Authentication-Results, or write false"
            )
        return False if str(value).strip().lower() == "false" else value

    @field_validator("allow")
    @classmethod
    def _addresses(cls, allow: frozenset[str]) -> frozenset[str]:
        if wrong := [each for each in allow - {"*"} if not re.fullmatch(ADDRESS, each)]:
            raise ValueError(f'write {min(wrong)!r} like "ann@example.org" or "*@example.org"')
        return frozenset(map(str.lower, allow))

    @field_validator("routes")
    @classmethod
    def _in_lower_case(cls, routes: dict[str, Any]) -> dict[str, Any]:
        return {chat.lower(): agent for chat, agent in routes.items()}
