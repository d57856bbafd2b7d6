import asyncio

import pytest

from tests.fakes.chat_host import FakeChatHost
from tests.fakes.platform import FakePlatform, respond
from turnkeeper import TryLater
from turnkeeper_adapters.kit import AccessTokens, oauth

FORM = {"grant_type": "refresh_token", "refresh_token": "r0", "client_secret": "the-secret"}


class Issuer(FakePlatform):
    def add_routes(self, router):
        router.add_post("/token", self._issue)

    async def _issue(self, request):
        n = len(self.calls) + 1
        grant = {"access_token": f"a{n}", "refresh_token": f"r{n}", "expires_in": 100}
        return await self.handle(
            request, "token", dict(await request.post()), lambda: respond(grant)
        )


@pytest.fixture
async def issuer():
    async with Issuer() as issuer:
        yield issuer


@pytest.fixture
async def tokens(issuer):
    async with FakeChatHost() as host:
        yield AccessTokens(host, "Login", f"{issuer.url}/token", FORM)


async def test_callers_share_a_token_until_shortly_before_it_expires(issuer, tokens, monkeypatch):
    monkeypatch.setattr(oauth, "monotonic", lambda: 0)
    assert await asyncio.gather(tokens.get(), tokens.get()) == ["a1", "a1"]
    monkeypatch.setattr(oauth, "monotonic", lambda: 90)
    assert await tokens.get() == "a2"
    assert issuer.calls_to("token") == [FORM, FORM | {"refresh_token": "r1"}]


async def test_a_late_refusal_of_an_old_token_does_not_drop_the_new_one(tokens):
    for _ in range(2):
        await tokens.get()
        tokens.refused("a1")
        assert await tokens.get() == "a2"


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        ({"error": "invalid_client", "error_description": "the-secret"}, 401, "(invalid_client)"),
        ({"error": "the-secret is wrong"}, 400, "is not Login's"),
        ({"access_token": "two\r\nlines"}, 200, "is not Login's"),
        (b"", 503, "not available (503)"),
    ],
)
async def test_without_a_token_the_call_that_needs_it_waits(issuer, tokens, body, status, reason):
    issuer.answer("token", body, status)
    with pytest.raises(TryLater) as caught:
        await tokens.get()
    assert reason in caught.value.reason
    assert "the-secret" not in caught.value.reason
    assert await tokens.get() == "a2"
