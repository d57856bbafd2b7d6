"""From a URL to its primary: alone, behind Sentinel, or in a Cluster."""

import math
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from redis.asyncio import Redis, RedisCluster, Sentinel, SSLConnection, UnixDomainSocketConnection
from redis.asyncio.cluster import ClusterNode

from turnkeeper.config.store_url import TLS_FILES, Address, StoreUrl
from turnkeeper.ports.settings import SetupError
from turnkeeper.store.redis.connection import PLAIN_CLIENT, connect
from turnkeeper.store.redis.primary import FixedPrimary, MovingPrimary, Primary

# Short, so that one silent host leaves time to ask the next.
_ASKING: dict[str, Any] = {"socket_timeout": 1, "socket_connect_timeout": 1}


def primary_for(url: StoreUrl, key: str, folder: Path) -> Primary:
    """The primary that holds `key`. It connects on first use. Paths are relative to `folder`."""
    options = url.options
    login = {name: options.get(name) for name in ("username", "password", "client_name")}
    database = int(options.get("db", 0))
    tls = _tls(options, folder) if url.tls else {}
    asking = {**PLAIN_CLIENT, **_ASKING, **tls, "ssl": url.tls}

    def connect_to(address: Address) -> Redis:
        secure = {"connection_class": SSLConnection, **tls} if url.tls else {}
        return connect(host=address[0], port=address[1], db=database, **login, **secure)

    match url.topology:
        case "standalone":
            return FixedPrimary(connect_to(url.addresses[0]))
        case "unix":
            kind = UnixDomainSocketConnection
            return FixedPrimary(connect(connection_class=kind, path=url.name, db=database, **login))
        case "sentinel":
            own = {name: options.get(f"sentinel_{name}") for name in ("username", "password")}
            return MovingPrimary(_Sentinels(url, asking | own), connect_to)
        case "cluster":
            return MovingPrimary(_Cluster(url, key, asking | login), connect_to)


class _Sentinels:
    # A deposed primary goes on taking writes until a sentinel reaches it, so no failure tells us.
    trusted_for = 1.0

    def __init__(self, url: StoreUrl, options: Mapping[str, Any]) -> None:
        self._service = url.name
        self._client: Any = Sentinel(url.addresses, sentinel_kwargs=options)

    async def locate(self) -> Address:
        host, port = await self._client.discover_master(self._service)
        return host, port

    async def close(self) -> None:
        for sentinel in self._client.sentinels:
            await sentinel.aclose()


class _Cluster:
    trusted_for = math.inf  # A node refuses a slot that it has lost.

    def __init__(self, url: StoreUrl, key: str, options: Mapping[str, Any]) -> None:
        self._key = key
        self._client = RedisCluster(
            startup_nodes=[ClusterNode(*address) for address in url.addresses],
            require_full_coverage=False,
            dynamic_startup_nodes=False,  # The URL's names outlast the nodes' addresses.
            **options,
        )

    async def locate(self) -> Address:
        await self._client.nodes_manager.initialize()
        node = self._client.nodes_manager.get_node_from_slot(self._client.keyslot(self._key))
        return node.host, int(node.port)

    async def close(self) -> None:
        for nodes in ("nodes_cache", "startup_nodes"):
            await self._client.nodes_manager.aclose(nodes)


def _tls(options: Mapping[str, str], folder: Path) -> dict[str, Any]:
    files = {
        name: str(folder / Path(options[name]).expanduser())
        for name in TLS_FILES
        if name in options
    }
    _check_files(files)
    return files | {
        "ssl_cert_reqs": options.get("ssl_cert_reqs", "required"),
        "ssl_check_hostname": options.get("ssl_check_hostname") != "false",
    }


def _check_files(files: Mapping[str, str]) -> None:
    """A wrong path is a mistake in the config, and should not look like an outage."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    fix = "point ssl_ca_certs in the URL at a readable PEM file of certificates"
    try:
        if "ssl_ca_certs" in files:
            context.load_verify_locations(files["ssl_ca_certs"])
        fix = (
            "point ssl_certfile and ssl_keyfile in the URL at a readable PEM certificate and its "
            "key, which must have no passphrase"
        )
        if "ssl_certfile" in files:
            context.load_cert_chain(files["ssl_certfile"], files.get("ssl_keyfile"), password="")
    except (OSError, ValueError):
        raise SetupError("store", fix) from None
