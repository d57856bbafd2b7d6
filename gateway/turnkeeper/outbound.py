"""The one HTTP client through which every platform and agent is called."""

import aiohttp

_CONNECT_DEADLINE = 10


def http_client() -> aiohttp.ClientSession:
    # aiohttp's defaults would cap all turns at 100 connections, and each at five minutes.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_DEADLINE),
        cookie_jar=aiohttp.DummyCookieJar(),
    )
