"""How a command reaches a gateway's data, whether or not that gateway is running."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, redirect_stdout
from pathlib import Path
from typing import TypeVar

from turnkeeper.app import store_for
from turnkeeper.assembly import assemble
from turnkeeper.cli.setup import Flags, chosen_file, resolve
from turnkeeper.cli.terminal import Failure
from turnkeeper.config import Config, ConfigError
from turnkeeper.config.errors import nearest
from turnkeeper.config.source import environment, expand, read_toml
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.logs import embedded_logger
from turnkeeper.operator.actions import Operator
from turnkeeper.operator.lookup import Ending, explained, search
from turnkeeper.operator.reports import MessageReport
from turnkeeper.operator.site import Site
from turnkeeper.outbound import Clients
from turnkeeper.ports.store import Store
from turnkeeper.ports.web import BadInput
from turnkeeper.redaction import Redactor

T = TypeVar("T")

_STAND_INS = {"agents": {"echo": {}}, "adapters": {"webhook": {"secret": "unused"}}}


def find_site(file: Path | None, store: str | None, port: int | None = None) -> Site:
    """The config without its agents and adapters, so no code is loaded and no token needed."""
    file = chosen_file(file)
    folder, source = file.parent if file else Path(), str(file or "")
    try:
        data = read_toml(file) if file else {}
        adapters = data.get("adapters")
        for unused in ("agents", "adapters", "notices", *(["store"] if store else [])):
            data.pop(unused, None)
        if isinstance(server := data.setdefault("server", {}), dict):
            server.pop("admin_token", None)
            server |= {} if port is None else {"port": port}
        data = expand(data, environment(folder)) | ({"store": store} if store else {})
    except ConfigError as error:
        raise ConfigError(*error.problems, source=source) from None
    config = Config.from_dict(data | _STAND_INS, folder=folder, source=source)
    return Site(config, tuple(adapters) if isinstance(adapters, dict) else ())


def require_adapter(site: Site, name: str | None) -> None:
    if name and site.adapters and name not in site.adapters:
        raise Failure(f"there is no such adapter; {nearest(name, site.adapters)}")


def require_store(site: Site) -> None:
    if not site.has_store:
        raise Failure(
            f"no gateway has run here: there is no {site.database}",
            advice="Name its config with --config, or its Redis with --store.",
        )


@asynccontextmanager
async def opened(site: Site) -> AsyncIterator[Store]:
    """The store alone. It is never created."""
    require_store(site)
    store = store_for(site.config)
    try:
        await store.open()
        yield store
    finally:
        await store.close()


async def find_messages(
    site: Site, query: str, limit: int, ending: Ending | None = None
) -> list[MessageReport]:
    async with opened(site) as store:
        found = await search(store, query, limit, ending)
        return await explained(store, found, site.waits, steps=True)


@asynccontextmanager
async def idle_engine(config: Config, store: Store | None = None) -> AsyncIterator[Engine]:
    """Every adapter and agent, built but never started, and a store that connects on first use."""
    store = store or store_for(config)
    log = embedded_logger("error", Redactor(config.secrets()))
    try:
        async with Clients() as clients:
            with redirect_stdout(sys.stderr):  # A python agent may print as it is imported.
                engine = assemble(config, store, StateDir(config.state_dir), clients, log)
            yield engine
    finally:
        await store.close()


@asynccontextmanager
async def acting(file: Path | None, store: str | None) -> AsyncIterator[Operator]:
    async with idle_engine(resolve(Flags(config=file, store=store), starts_nothing=True)) as engine:
        await engine.context.store.open()
        yield Operator(engine)


def act(
    file: Path | None, store: str | None, action: Callable[[Operator], Awaitable[T]], what: str = ""
) -> T:
    """One action of the operator's. If it is refused, the error says that it cannot do `what`."""

    async def run() -> T:
        async with acting(file, store) as operator:
            try:
                return await action(operator)
            except BadInput as error:
                raise Failure(f"cannot {what}: {error.reason}" if what else error.reason) from None

    return asyncio.run(run())
