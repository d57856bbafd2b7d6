"""Telling a platform's requests from anyone else's."""

import asyncio
import hmac
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from aiohttp import web

from turnkeeper import BadInput, ChatHost, PlatformError, TryLater, read_body
from turnkeeper_adapters.kit.fields import Json, children, string
from turnkeeper_adapters.kit.rest import Rest

_T = TypeVar("_T")
_LARGE_BODY = 256 * 1024
_KEYS_LAST = 3600
_KEYS_DEADLINE = 5  # A delivery may be waiting.
_PAUSE_WITH_KEYS, _PAUSE_WITHOUT = 60, 1


def same_secret(offered: str, expected: str) -> bool:
    """Compares in constant time. `offered` may hold anything that a header can."""
    return hmac.compare_digest(offered.encode(errors="surrogatepass"), expected.encode())


async def read_signed(
    request: web.Request,
    max_bytes: int,
    *,
    header: str,
    secret: str,
    scheme: str = "sha256=",
    preamble: str = "",
    setting: str = "the secret",
) -> bytes:
    """The body of a POST whose `header` is `scheme` and the hex HMAC-SHA256 of `preamble` and it.

    Anything else raises `BadInput`, which names the `setting` to check.
    """
    if request.method != "POST":
        raise BadInput("deliveries come by POST", 405)
    if not (offered := request.headers.get(header)):
        raise BadInput(f"the {header} header is missing", 401)

    async def verify(body: bytes) -> None:
        mac = hmac.new(secret.encode(), preamble.encode(), "sha256")
        await in_thread_if_large(mac.update, body)
        if not same_secret(offered, scheme + mac.hexdigest()):
            raise BadInput(f"the signature does not match; check {setting}", 401)

    return await read_body(request, max_bytes, verify=verify)


async def in_thread_if_large(read: Callable[[bytes], _T], body: bytes) -> _T:
    """A large body must not hold up the event loop, and a small one is not worth a thread."""
    return await asyncio.to_thread(read, body) if len(body) > _LARGE_BODY else read(body)


class SigningKeys:
    """The public keys that an OpenID document names, as JWKs, for a JWT library to check with.

    Anybody can name an unknown key, so there is a pause after each fetch.
    """

    def __init__(self, host: ChatHost, issuer: str, url: str, setting: str) -> None:
        self._host = host
        self._rest = Rest(host, issuer, setting)
        self._url = url
        self._lock = asyncio.Lock()
        self._keys: dict[str, Json] = {}
        self._failure = ""
        self._stale_at = self._paused_until = 0.0

    async def current(self) -> list[Json]:
        """Old keys serve while new ones cannot be had. With none at all, it raises `TryLater`."""
        if not self._keys or (monotonic() >= self._stale_at and not self._lock.locked()):
            await self._refresh()
        if not self._keys:
            raise TryLater(self._failure)
        return list(self._keys.values())

    async def named(self, key_id: str) -> Json | None:
        """None if there is no such key. Raises `TryLater` if there is no telling."""
        await self.current()
        if key_id not in self._keys:
            await self._refresh()
        if key_id not in self._keys and self._failure:
            raise TryLater(self._failure)
        return self._keys.get(key_id)

    async def _refresh(self) -> None:
        async with self._lock:
            if monotonic() < self._paused_until:
                return
            try:
                document = await self._get(self._url, "jwks_uri")
                listed = await self._get(string(document, "jwks_uri"), "keys")
            except PlatformError as error:
                self._failure = error.reason
                if self._keys:
                    self._host.warn("the signing keys could not be renewed", reason=error.reason)
            else:
                self._keys = {string(key, "kid"): key for key in children(listed, "keys")}
                self._failure, self._stale_at = "", monotonic() + _KEYS_LAST
            self._paused_until = monotonic() + (_PAUSE_WITH_KEYS if self._keys else _PAUSE_WITHOUT)

    async def _get(self, url: str, expected: str) -> object:
        response = await self._rest.request("GET", url, deadline=_KEYS_DEADLINE)
        answer = response.json()
        if response.status != 200 or not (string(answer, expected) or children(answer, expected)):
            raise response.failure()
        return answer
