"""Telling a platform's requests from anyone else's."""

import asyncio
import hmac
from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from turnkeeper import BadInput, read_body

_T = TypeVar("_T")
_LARGE_BODY = 256 * 1024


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
