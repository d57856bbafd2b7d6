"""The download that chat adapters share."""

import pytest
from yarl import URL

from tests.fakes.chat_host import FakeChatHost
from tests.fakes.platform import FakePlatform, respond
from turnkeeper import Rejected
from turnkeeper_adapters.kit.rest import Rest, _is_at


class Files(FakePlatform):
    def add_routes(self, router):
        router.add_get("/{path:.*}", self._get)

    async def _get(self, request):
        params = {"path": request.raw_path, "token": request.headers.get("Authorization")}
        return await self.handle(request, "get", params, lambda: respond(b"12345"))

    def redirect(self, location, **aim):
        self.answer("get", b"", 302, headers={"Location": location}, **aim)


@pytest.fixture
async def servers():
    async with Files() as own, Files() as other:
        yield own, other


@pytest.fixture
async def download(servers):
    async with FakeChatHost() as host:
        options = {"trusted": [servers[0].url], "credentials": {"Authorization": "t"}}
        yield lambda url: Rest(host, "Chat").download(url, 5, **options)


async def test_credentials_stay_behind_when_a_redirect_leaves_the_platform(servers, download):
    own, other = servers
    own.redirect("/b")
    own.redirect(f"{other.url}/c?signature=a%2Fb")
    assert (await download(f"{own.url}/a")).body == b"12345"
    assert own.calls_to("get") == [{"path": "/a", "token": "t"}, {"path": "/b", "token": "t"}]
    assert other.calls_to("get") == [{"path": "/c?signature=a%2Fb", "token": None}]


async def test_a_foreign_or_malformed_address_is_never_asked(servers, download):
    own, other = servers
    for url in (other.url, own.url.replace("//", "//user@"), "", "/a", "http://127.0.0.1:x/"):
        with pytest.raises(Rejected, match="its address is not"):
            await download(url)
    assert own.calls == other.calls == []


async def test_redirects_are_bounded(servers, download):
    servers[0].redirect("/again", times=None)
    with pytest.raises(Rejected, match="without end"):
        await download(servers[0].url)


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://files.chat.test/a", True),
        ("https://FILES.chat.test:443/a", True),
        ("http://files.chat.test/a", False),
        ("https://files.chat.test:8443/a", False),
        ("https://notchat.test/a", False),
        ("https://files.chat.test.other.test/a", False),
    ],
)
def test_a_wildcard_covers_subdomains_on_the_same_scheme_and_port(url, trusted):
    assert _is_at(URL(url, encoded=True), [URL("https://*.chat.test")]) is trusted
