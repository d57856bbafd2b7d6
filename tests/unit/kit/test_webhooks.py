"""Signed requests."""

import pytest
from aiohttp import web

from tests.fakes import chat_host
from turnkeeper_adapters.kit import read_signed, same_secret

host = chat_host.host

# Test case 2 of RFC 4231, whose data is the preamble and the body together.
SIGNATURE = "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
BODY = b"for nothing?"


class Signed:
    async def serve(self, request):
        options = {"header": "X-Signature", "secret": "Jefe", "preamble": "what do ya want "}
        return web.Response(body=await read_signed(request, 100, **options))


@pytest.mark.parametrize(
    ("method", "body", "signature", "status"),
    [
        ("POST", BODY, SIGNATURE, 200),
        ("POST", BODY + b" ", SIGNATURE, 401),
        ("POST", BODY, SIGNATURE.removeprefix("sha256="), 401),
        ("POST", BODY, "", 401),
        ("POST", BODY * 10, SIGNATURE, 413),
        ("PUT", BODY, SIGNATURE, 405),
    ],
)
async def test_only_a_signed_post_is_read(host, method, body, signature, status):
    async with chat_host.AdapterServer(Signed()) as server:
        headers = {"X-Signature": signature}
        async with host.http.request(method, server.url, data=body, headers=headers) as response:
            assert response.status == status
            assert await response.read() == (BODY if status == 200 else b"")


def test_any_text_can_be_offered_as_a_secret():
    assert same_secret("grüß", "grüß")
    assert not any(same_secret(offered, "a?") for offered in ("", "a", "a\udcff", "a\ud83d"))
