"""The HTTP clients through which every platform and agent is called, and their proxies.

aiohttp's `trust_env` is not used: it costs each request two threads' work, and sends the logins
in `.netrc`.
"""

import asyncio
import logging
import re
import socket
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any, Self
from urllib.request import getproxies_environment

import aiohttp
from aiohappyeyeballs import start_connection
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientTimeout, hdrs
from aiohttp.connector import Connection
from yarl import URL

from turnkeeper.config.proxying import proxy_url

_CONNECT_DEADLINE = 10
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1", "0.0.0.0", "::")
_EVEN_LOOPBACK = "<-loopback>"  # As Chromium spells it.
_ROUTES_KEPT = 256
_LONGEST_PROXY_REPLY = 8192


class ProxyRefused(aiohttp.ClientProxyConnectionError):
    """The proxy gave no tunnel. Like its kin, it shows in health by its name alone."""


class ProxyLoginRefused(ProxyRefused):
    """The proxy wants a login, or another one."""


class Clients:
    """Parts with the same `proxy` share a client, and so its connections."""

    def __init__(self) -> None:
        self._clients: dict[str | None, aiohttp.ClientSession] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))

    def through(self, proxy: str | None) -> aiohttp.ClientSession:
        if proxy not in self._clients:
            self._clients[proxy] = http_client(proxy)
        return self._clients[proxy]


def http_client(proxy: str | None = None) -> aiohttp.ClientSession:
    """With None the environment decides. Any other `proxy` carries every call, and "" is none."""
    chosen = {"http": proxy or "", "https": proxy or "", "no": _EVEN_LOOPBACK}
    proxies = Proxies(getproxies_environment() if proxy is None else chosen)
    # aiohttp's defaults would cap all turns at 100 connections, and each at five minutes.
    return aiohttp.ClientSession(
        connector=(_ProxyConnector if proxies else aiohttp.TCPConnector)(limit=0),
        timeout=ClientTimeout(total=None, connect=_CONNECT_DEADLINE),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(proxies.route,) if proxies else (),
    )


async def dial(proxy: str | None, host: str, port: int) -> socket.socket:
    """The environment has no say, since a proxy for the web seldom tunnels to other ports."""
    via = URL(proxy) if proxy else None
    if via and via.scheme != "http":
        raise ConnectionError("only a proxy at http:// can carry this")
    loop, first = asyncio.get_running_loop(), (via.raw_host, via.port) if via else (host, port)
    async with asyncio.timeout(_CONNECT_DEADLINE):
        addresses = await loop.getaddrinfo(*first, type=socket.SOCK_STREAM)
        connection = await start_connection(addresses, happy_eyeballs_delay=0.25)
        try:
            if via:
                await _tunnel(connection, via, f"[{host}]" if ":" in host else host, port)
        except BaseException:
            connection.close()
            raise
    return connection


async def _tunnel(connection: socket.socket, proxy: URL, host: str, port: int) -> None:
    loop, reply = asyncio.get_running_loop(), b""
    headers = {hdrs.HOST: f"{host}:{port}", **_login(proxy)}
    lines = [f"CONNECT {host}:{port} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    await loop.sock_sendall(connection, "\r\n".join(lines).encode())
    # Byte by byte, since a server that speaks first has its greeting right behind.
    while not reply.endswith(b"\r\n\r\n") and len(reply) < _LONGEST_PROXY_REPLY:
        if not (byte := await loop.sock_recv(connection, 1)):
            break
        reply += byte
    status = re.match(rb"HTTP/1\.. (\d{3})", reply)
    if not (status and status[1] == b"200"):
        said = f"HTTP {int(status[1])}" if status else "no HTTP answer"
        raise ConnectionError(f"the proxy gave no tunnel: {said}")


class Proxies:
    """`variables` has the values of HTTP_PROXY, HTTPS_PROXY and NO_PROXY, as "http" and so on."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._plain, self._secure = (_proxy_url(name, variables) for name in ("http", "https"))
        self._exempt = variables.get("no", "").lower().replace(",", " ").split()
        if _EVEN_LOOPBACK not in self._exempt:  # A proxy's loopback is not ours.
            self._exempt += _LOOPBACK
        self._is_direct = lru_cache(_ROUTES_KEPT)(self._is_exempt)

    def __bool__(self) -> bool:
        return bool(self._plain or self._secure)

    def choose(self, url: URL) -> URL | None:
        proxy = self._secure if url.scheme in ("https", "wss") else self._plain
        return None if self._is_direct((url.raw_host or "").rstrip("."), url.port) else proxy

    async def route(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if (proxy := self.choose(request.url)) is None:
            return await send(request)
        # In a tunnel the login goes with CONNECT, and must not reach the other end.
        login = _login(proxy)
        request.update_proxy(proxy.origin(), None, login if request.is_ssl() else None)
        if request.is_ssl():
            return await send(request)
        request.headers.update(login)
        response = await send(request)
        if response.status == 407:
            response.close()
            raise ProxyLoginRefused(request.connection_key, OSError())
        return response

    def _is_exempt(self, host: str, port: int | None) -> bool:
        return any(
            _covers(entry, host) or _covers(entry.removesuffix(f":{port}"), host)
            for entry in self._exempt
        )


def _covers(entry: str, host: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.')}")


def _proxy_url(scheme: str, variables: Mapping[str, str]) -> URL | None:
    if not (value := variables.get(scheme, "").strip()):
        return None
    if url := proxy_url(value):
        return url
    # The variable may be meant for other programs, so it does not stop this one.
    logging.getLogger("turnkeeper").warning(
        "%s_PROXY is ignored: write it like http://proxy.example:3128", scheme.upper()
    )
    return None


def _login(proxy: URL) -> dict[str, str]:
    if proxy.user is None and proxy.password is None:
        return {}
    pair = f"{proxy.user or ''}:{proxy.password or ''}"
    return {hdrs.PROXY_AUTHORIZATION: f"Basic {b64encode(pair.encode()).decode()}"}


class _ProxyConnector(aiohttp.TCPConnector):
    """Whatever fails before the tunnel is up has sent nothing, and aiohttp does not say so."""

    async def connect(self, req: ClientRequest, traces: Any, timeout: ClientTimeout) -> Connection:
        if req.proxy is None:
            return await super().connect(req, traces, timeout)
        try:
            async with asyncio.timeout(timeout.sock_connect or _CONNECT_DEADLINE):
                return await super().connect(req, traces, timeout)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ClientError, ConnectionError) as error:
            status = error.status if isinstance(error, aiohttp.ClientHttpProxyError) else None
            # tinyproxy answers a wrong login with 401.
            kind = ProxyLoginRefused if status in (401, 407) else ProxyRefused
            raise kind(req.connection_key, OSError()) from None
