"""Access tokens from an OAuth 2 token endpoint. Each replica gets its own, and none is stored."""

import asyncio
import re
from collections.abc import Mapping
from time import monotonic

from turnkeeper import ChatHost, PlatformError, TryLater
from turnkeeper_adapters.kit.fields import number, string
from turnkeeper_adapters.kit.rest import Rest

_TOKEN = re.compile(r"[!-~]{1,16384}")
_ERROR_CODE = re.compile(r"[a-z_]{1,64}")
_USUAL_LIFE = 600
_LONGEST_LIFE = 86400


class AccessTokens:
    """`form` is the request for a token: its `grant_type`, and the credentials."""

    def __init__(self, host: ChatHost, issuer: str, url: str, form: Mapping[str, str]) -> None:
        self._rest = Rest(host, issuer, "token_url")
        self._issuer = issuer
        self._url = url
        self._form = dict(form)
        self._lock = asyncio.Lock()
        self._token = ""
        self._due = 0.0

    async def get(self) -> str:
        """Any failure is `TryLater`, since the call that needs the token has not been made."""
        async with self._lock:
            if not self._token or monotonic() >= self._due:
                try:
                    await self._renew()
                except TryLater:
                    raise
                except PlatformError as error:
                    raise TryLater(error.reason) from None
            return self._token

    def refused(self, token: str) -> None:
        """Have the next `get` ask for a new one, unless another caller already has."""
        if token == self._token:
            self._token = ""

    async def _renew(self) -> None:
        asked = monotonic()
        response = await self._rest.request("POST", self._url, data=self._form)
        answer = response.json()
        # The error's description is left out, since it may quote what was sent.
        if response.status in (400, 401) and _ERROR_CODE.fullmatch(code := string(answer, "error")):
            raise TryLater(f"{self._issuer} refused the login ({code}); check the credentials")
        if response.status != 200 or not _TOKEN.fullmatch(token := string(answer, "access_token")):
            raise response.failure()
        life = min(number(answer, "expires_in") or _USUAL_LIFE, _LONGEST_LIFE)
        self._token, self._due = token, asked + life * 0.8
        if "refresh_token" in self._form and (successor := string(answer, "refresh_token")):
            self._form["refresh_token"] = successor
