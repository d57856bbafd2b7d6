"""The `store` URL, taken apart. No error quotes it, since any part may be a piece of a password."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import unquote

Address = tuple[str, int]
Topology = Literal["standalone", "unix", "sentinel", "cluster"]

_URL = re.compile(
    r"(?P<scheme>[^:]*)://(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<hosts>[^/?#@]*)(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?"
)
_ADDRESS = re.compile(
    r"(?:\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))(?::([0-9]{1,5}))?"
)
_DATABASE = re.compile(r"[0-9]{1,9}")
_SCHEMES: dict[str, Topology] = {
    "redis": "standalone",
    "rediss": "standalone",
    "redis+sentinel": "sentinel",
    "rediss+sentinel": "sentinel",
    "redis+cluster": "cluster",
    "rediss+cluster": "cluster",
    "unix": "unix",
}
_SHAPES: dict[Topology, str] = {
    "standalone": "redis://127.0.0.1:6379/0",
    "sentinel": "redis+sentinel://host:26379,host:26379/service/0",
    "cluster": "redis+cluster://host:6379,host:6379",
    "unix": "unix:///run/redis.sock?db=0",
}
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_CHOICES = {"ssl_check_hostname": ("true", "false"), "ssl_cert_reqs": ("required", "none")}


@dataclass(frozen=True, kw_only=True)
class StoreUrl:
    topology: Topology
    tls: bool
    addresses: tuple[Address, ...]
    """Of the server, the sentinels, or some nodes of the cluster."""
    name: str
    """The sentinels' service, or the socket's path."""
    options: Mapping[str, str] = field(repr=False)
    """The query, with `username`, `password` and `db` wherever they were written."""
    passwords: tuple[str, ...] = field(repr=False)
    """Each as written and as meant."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` with the fix."""
        scheme = text.partition("://")[0].lower()
        if scheme not in _SCHEMES:
            raise ValueError(
                f'write a URL like "{_SHAPES["standalone"]}", or leave it out for SQLite; '
                f"the schemes are {', '.join(_SCHEMES)}"
            )
        topology, tls = _SCHEMES[scheme], scheme.startswith("rediss")
        if not (url := _URL.fullmatch(text)):
            raise _misshapen(topology)
        addresses = _addresses(url["hosts"], topology)
        name, database = _path(url["path"] or "", topology)
        pairs = [pair.partition("=")[::2] for pair in (url["query"] or "").split("&") if pair]
        _check_names([key for key, _ in pairs], topology, tls)
        pairs += [("username", url["user"]), ("password", url["password"]), ("db", database)]
        written = [(key, value) for key, value in pairs if value]
        options = {key: unquote(value) for key, value in written}
        if len(options) < len(written):
            raise ValueError("the URL gives an option, the user or the database twice; keep one")
        _check_values(options, topology)
        passwords = [value for key, value in written if key.endswith("password")]
        return cls(
            topology=topology,
            tls=tls,
            addresses=addresses,
            name=name,
            options=options,
            passwords=(*passwords, *map(unquote, passwords)),
        )


def _misshapen(topology: Topology) -> ValueError:
    return ValueError(
        f'write a URL like "{_SHAPES[topology]}", and percent-encode any / ? # or & in a password'
    )


def _addresses(hosts: str, topology: Topology) -> tuple[Address, ...]:
    if topology == "unix" and not hosts:
        return ()
    addresses = []
    for host in hosts.split(","):
        if topology == "unix" or not (found := _ADDRESS.fullmatch(host)):
            raise _misshapen(topology)
        port = int(found[3] or (26379 if topology == "sentinel" else 6379))
        if not 0 < port < 65536:
            raise _misshapen(topology)
        addresses.append((found[1] or found[2], port))
    if topology == "standalone" and len(addresses) > 1:
        raise ValueError("start a URL of several hosts with redis+sentinel:// or redis+cluster://")
    return tuple(addresses)


def _path(path: str, topology: Topology) -> tuple[str, str]:
    """The name and the database."""
    name, database = "", path.strip("/")
    if topology == "unix":
        name, database = path, ""
    elif topology == "sentinel":
        name, _, database = database.partition("/")
    if topology in ("unix", "sentinel") and not name:
        raise _misshapen(topology)
    return unquote(name), database


def _check_names(names: list[str], topology: Topology, tls: bool) -> None:
    known = ["db", "username", "password", "client_name"]
    if topology == "sentinel":
        known += ["sentinel_username", "sentinel_password"]
    if tls:
        known += [*TLS_FILES, *_TLS_CHOICES]
    elif any(name.startswith("ssl_") for name in names):
        raise ValueError("the URL has ssl_ options but no TLS; start it with rediss")
    if not set(names) <= set(known):
        raise ValueError(
            f"the URL has an unknown option; choose from {', '.join(known)}, "
            "and percent-encode any ? or & in a password"
        )


def _check_values(options: Mapping[str, str], topology: Topology) -> None:
    database = options.get("db", "0")
    if not _DATABASE.fullmatch(database):
        raise _misshapen(topology)
    if topology == "cluster" and int(database):
        raise ValueError("a cluster has only database 0; take the number out of the URL")
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise ValueError("the URL has ssl_keyfile without its certificate; add ssl_certfile")
    for name, choices in _TLS_CHOICES.items():
        if options.get(name, choices[0]) not in choices:
            raise ValueError(f"set {name} in the URL to {' or '.join(choices)}")
