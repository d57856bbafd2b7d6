"""The adapter's table in the config file."""

from typing import Annotated
from urllib.parse import unquote
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from turnkeeper import AdapterSettings, BaseUrl, Secret, Url


def _guid(value: str) -> str:
    try:
        return str(UUID(value.strip()))
    except ValueError:
        raise ValueError("write the id, a GUID, that the app's Overview in Entra shows") from None


Guid = Annotated[str, AfterValidator(_guid)]
_ONE_OR_MANY = BeforeValidator(lambda it: it.replace(",", " ").split() if type(it) is str else it)


class TeamsSettings(AdapterSettings):
    app_id: Guid
    app_secret: Secret
    tenant_id: Guid
    other_tenants: Annotated[frozenset[Guid], _ONE_OR_MANY] = frozenset()
    placeholder: str = Field(default="", max_length=100)
    """Sent ahead of each part of an answer and then edited into it, so that no words repeat."""
    file_failed: str = Field(default="[The file could not be sent.]", min_length=1)
    """Follows a consent to a file that is no longer stored, or that OneDrive refuses."""
    file_hosts: Annotated[tuple[BaseUrl, ...], _ONE_OR_MANY] = ("https://*.sharepoint.com",)
    openid_url: Url = "https://login.botframework.com/v1/.well-known/openidconfiguration"
    token_url: Url = "https://login.microsoftonline.com/{tenant_id}/oauth2/v2.0/token"

    @field_validator("allow")
    @classmethod
    def _as_teams_writes_ids(cls, allow: frozenset[str]) -> frozenset[str]:
        """A link has a chat's id with percent signs, and some tools print a GUID in capitals."""
        ids = frozenset(it if ":" in it else it.lower() for it in map(unquote, allow))
        if any("@" in it and ":" not in it for it in ids):
            raise ValueError("Teams names no address; write the person's Object ID from Entra")
        return ids
