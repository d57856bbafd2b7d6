"""Which proxy a call takes, and what its failures mean. tests/real has a real proxy."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
from yarl import URL

from tests.fakes.http_agent import FakeHttpAgent
from turnkeeper import TryLater
from turnkeeper.outbound import Proxies, http_client
from turnkeeper_adapters.kit import Rest

NO_PROXY = "inner.test, .corp.test,*.lab.test,10.0.0.0/8,[fd00::1],port.test:8443,192.0.2.1:80"


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("way", "urls"),
    [
        ("secure", "https://a.test wss://a.test https://winner.test https://port.test"),
        ("plain", "http://a.test ws://a.test http://11.0.0.1 http://localhost.a.test"),
        (None, "https://INNER.test. https://a.inner.test https://corp.test wss://a.lab.test"),
        (None, "http://10.1.2.3 http://[fd00::1] https://port.test:8443 http://192.0.2.1"),
        (None, "http://localhost:1 http://127.0.0.2 http://[::1]:1 http://0.0.0.0:1"),
    ],
)
def test_the_scheme_picks_the_proxy_unless_the_host_is_exempt(way, urls):
    proxies = Proxies({"http": "plain:3128", "https": "http://secure:3128", "no": NO_PROXY})
    chosen = [proxies.choose(URL(url)) for url in urls.split()]
    assert {proxy and proxy.host for proxy in chosen} == {way}


def test_a_star_exempts_everything():
    assert Proxies({"https": "proxy:1", "no": "*"}).choose(URL("https://a.test")) is None


@pytest.mark.parametrize("value", ["socks5://me:secret@proxy:1", "http://me:secret@proxy:x"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_login(value, caplog):
    assert not Proxies({"https": value})
    assert "HTTPS_PROXY is ignored" in caplog.text
    assert "secret" not in caplog.text


@asynccontextmanager
async def proxy_that_says(answer, monkeypatch):
    """Yields the heads of its requests. With None it says nothing until the caller hangs up."""
    heads = []

    async def serve(reader, writer):
        with suppress(ConnectionError):
            heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(await reader.read() if answer is None else answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for name, value in {"HTTP": url, "HTTPS": url, "NO": "<-loopback>"}.items():
            monkeypatch.setenv(f"{name}_PROXY", value)
        yield heads


@pytest.mark.parametrize(
    ("scheme", "answer", "named"),
    [
        ("https", b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n", "ProxyLoginRefused"),
        ("http", b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n", "ProxyLoginRefused"),
        ("https", b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n", "ProxyRefused"),
        ("https", b"", "ProxyRefused"),
        ("https", b"not HTTP\r\n\r\n", "ProxyRefused"),
        ("https", None, "ConnectionTimeoutError"),
    ],
)
async def test_a_send_that_the_proxy_stopped_is_known_not_to_have_gone(
    monkeypatch, scheme, answer, named
):
    async with (
        FakeHttpAgent() as target,
        proxy_that_says(answer, monkeypatch) as heads,
        http_client() as http,
    ):
        url, deadline = f"{scheme}://127.0.0.1:{target.port}/turn", 60 if answer is not None else 2
        with pytest.raises(TryLater, match=named):
            await Rest(SimpleNamespace(http=http), "Chat").request("POST", url, deadline=deadline)
    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in heads[0]


async def test_loopback_is_called_directly_and_netrc_is_not_read(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with FakeHttpAgent() as target, proxy_that_says(b"", monkeypatch) as heads:
        monkeypatch.delenv("NO_PROXY")
        async with http_client() as http, http.post(target.url, json={"original_text": "hi"}):
            assert not heads
            assert not [name for name in target.calls[0].headers if "Authorization" in name]
