"""Telling Teams from anyone else, by the JWT that comes with each delivery."""

from typing import NoReturn

import jwt

from turnkeeper import BadInput, ChatHost, TryLater
from turnkeeper_adapters.chat.teams.connector import AUTHORITY, Connector
from turnkeeper_adapters.chat.teams.settings import TeamsSettings
from turnkeeper_adapters.kit import Json, SigningKeys, field, string

CHANNEL = "msteams"
_CLOCK_SKEW = 300


def signs_for_teams(key: Json) -> bool:
    return CHANNEL in (field(key, "endorsements", list) or ())


class Callers:
    def __init__(self, settings: TeamsSettings, host: ChatHost, connector: Connector) -> None:
        self.keys = SigningKeys(host, "the Bot Framework", settings.openid_url, "openid_url")
        self._app_id = settings.app_id
        self._host = host
        self._connector = connector

    async def service_url(self, authorization: str) -> str:
        """The address that Microsoft has signed. Any other caller raises `BadInput`."""
        scheme, _, token = authorization.encode(errors="replace").partition(b" ")
        if scheme.lower() != b"bearer":
            raise BadInput("the Authorization header has no bearer token", 401)
        try:
            claims = await self._claims(token)
        except TryLater as error:
            fix = "Let this replica reach openid_url. Ask users to send refused messages again."
            self._refuse(f"deliveries cannot be checked: {error.reason}", fix, 503)
        except jwt.InvalidAudienceError:
            reason = "Microsoft delivers messages for another app than app_id"
            # Anyone can point their own bot here. That tells nothing once ours has been heard.
            if await self._connector.latest_address():
                raise BadInput(reason, 403) from None
            self._refuse(reason, "Set app_id to the Azure Bot's Microsoft App ID.", 403)
        except (jwt.ExpiredSignatureError, jwt.ImmatureSignatureError):
            reason = "Microsoft's tokens are not valid at the time of this replica's clock"
            # The signature has passed by now, and the audience is yet to be checked.
            if jwt.decode(token, options={"verify_signature": False})["aud"] != self._app_id:
                raise BadInput(reason, 403) from None
            self._refuse(reason, "Keep the clock right, with NTP.", 403)
        except jwt.PyJWTError as error:
            raise BadInput(f"the token is not valid ({type(error).__name__})", 403) from None
        return string(claims, "serviceurl").rstrip("/")

    async def _claims(self, token: bytes) -> Json:
        key = await self.keys.named(string(jwt.get_unverified_header(token), "kid"))
        if not (key and signs_for_teams(key)):
            raise BadInput("the token's key is not one that signs for Teams", 403)
        return jwt.decode(
            token,
            jwt.PyJWK(key, "RS256"),
            algorithms=["RS256"],
            issuer=AUTHORITY,
            audience=self._app_id,
            leeway=_CLOCK_SKEW,
            options={"require": ["exp", "aud", "serviceurl"]},
        )

    def _refuse(self, reason: str, fix: str, status: int) -> NoReturn:
        """Teams will not keep the message, so the health of this very replica must say so."""
        self._host.report(reason, fix)
        raise BadInput(reason, status)
