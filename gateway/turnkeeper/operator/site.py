"""Where a gateway keeps its data and listens: all that is needed to look at it from outside."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp

from turnkeeper.config import Config
from turnkeeper.config.store_url import StoreUrl
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.operator.waits import Waits
from turnkeeper.ports.web import BadInput, parse_json, read_body
from turnkeeper.store import database_path

_HEALTH_DEADLINE = 5
_LARGEST_HEALTH = 1024**2
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class NoHealth(Exception):
    """No gateway answered. Its text says what happened instead."""


@dataclass(frozen=True)
class Site:
    config: Config
    """Its agents and adapters are never used, and may be stand-ins."""
    adapters: tuple[str, ...]
    """The names of the real ones."""

    @property
    def database(self) -> Path:
        return database_path(self.config.state_dir, self.config.namespace)

    @property
    def has_store(self) -> bool:
        return self.config.store is not None or self.database.exists()

    @property
    def store_name(self) -> str:
        """Without the URL's credentials."""
        if self.config.store is None:
            here = Path.cwd()
            is_near = self.database.is_relative_to(here)
            return f"SQLite in {self.database.relative_to(here) if is_near else self.database}"
        url = StoreUrl.parse(self.config.store)
        return f"Redis at {', '.join(_address(*each) for each in url.addresses) or url.name}"

    @property
    def waits(self) -> Waits:
        turns, max_age = self.config.turns, self.config.recovery.max_age
        return Waits(turns.idle_timeout, turns.work_timeout, max_age, time.time())

    @property
    def url(self) -> str:
        server = self.config.server
        return f"http://{_address(_LOOPBACK.get(server.host, server.host), server.port)}"

    async def health(self) -> dict[str, Any]:
        """What `/health` answers. Raises `NoHealth`."""
        if not self.config.server.port:
            raise NoHealth("its port is chosen at each start; name it with --port")
        try:
            async with (
                asyncio.timeout(_HEALTH_DEADLINE),
                aiohttp.ClientSession() as http,
                http.get(f"{self.url}/health", allow_redirects=False) as response,
            ):
                found = parse_json(await read_body(response, _LARGEST_HEALTH), 16)
        except TimeoutError:
            raise NoHealth(f"no answer from {self.url} within {_HEALTH_DEADLINE} s") from None
        except (aiohttp.ClientConnectorError, aiohttp.InvalidURL):
            raise NoHealth(f"nothing listens at {self.url}") from None
        except (aiohttp.ClientError, BadInput):
            found = None
        if not isinstance(found, dict) or not found.keys() >= {"replica", "adapters", "agents"}:
            raise NoHealth(f"another program listens at {self.url}")
        return found

    async def is_home_of(self, health: dict[str, Any]) -> bool:
        """Whether the gateway that gave this answer runs on our `state_dir`."""
        with suppress(OSError):
            recorded = await asyncio.to_thread(StateDir(self.config.state_dir).recorded_replica)
            # One that has not reached its store yet has no id.
            return recorded is not None and health["replica"] in ("", recorded)
        return False


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
