"""Wiring: from a checked config to a running gateway."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Self

from aiohttp import web
from structlog.typing import FilteringBoundLogger

from turnkeeper import tracing
from turnkeeper.assembly import Assembly
from turnkeeper.config import Config, ConfigError
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.state_dir import StateDir, StateDirBusy, kept_secret
from turnkeeper.logs import embedded_logger
from turnkeeper.operator.health import health
from turnkeeper.outbound import Clients
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import Store, StoreOptions, StoreUnavailable
from turnkeeper.redaction import Redactor
from turnkeeper.server.connections import listen
from turnkeeper.server.routes import application
from turnkeeper.store import open_store

if TYPE_CHECKING:
    from turnkeeper.reloading.reloader import Reloader

_REQUESTS_GRACE = 0.3


class StartError(Exception):
    """The gateway cannot start on this machine as things are: a port or a folder is in the way."""


def store_for(config: Config) -> Store:
    options = StoreOptions(
        retention=config.turns.retention,
        file_budget=config.limits.stored_files,
        wait_replicas=config.wait_replicas,
    )
    try:
        return open_store(config.store, config.state_dir, config.namespace, options, config.folder)
    except SetupError as error:
        raise ConfigError(str(error), source=config.source) from None


def admin_token(config: Config) -> str:
    if token := config.server.admin_token:
        return token.get_secret_value()
    return kept_secret(config.state_dir / "admin_token")


class Gateway:
    """A gateway inside an asyncio program. It installs no signal handler and no log handler.

    async with Gateway(Config.load("turnkeeper.toml")) as gateway:
        await gateway.wait()
    """

    def __init__(
        self, config: Config, *, store: Store | None = None, log: FilteringBoundLogger | None = None
    ) -> None:
        self.config = config
        """As it is applied."""
        self.url = ""
        """Where it listens, once started."""
        self.admin_token = ""
        self._redact = Redactor(config.secrets())
        self._log = log or embedded_logger(config.log.level, self._redact)
        self._store = store
        self._engine: Engine | None = None
        self._assembly: Assembly | None = None
        self._reloader: Reloader | None = None
        self._starting = asyncio.Lock()
        self._resources = AsyncExitStack()
        self._stop_asked = asyncio.Event()
        self._hurry = asyncio.Event()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Listen, and resume what was in flight. Raises `ConfigError` or `StartError`."""
        async with self._starting, AsyncExitStack() as resources:
            assembly = await self._assemble(resources)
            engine = assembly.engine
            if tracing.is_asked_for():
                await resources.enter_async_context(tracing.traced(engine))
            await self._listen(engine, resources)
            resources.push_async_callback(
                lambda: engine.stop(self.config.recovery.drain, self._hurry)
            )
            self._engine = engine
            await engine.start()
            self._assembly, self._resources = assembly, resources.pop_all()
        self._log.info(
            "started",
            url=self.url,
            store=engine.context.store.kind,
            adapters=", ".join(self.config.adapters),
            agents=", ".join(self.config.agents),
        )

    async def reload(self, config: Config | Callable[[], Config]) -> tuple[str, ...]:
        """Apply another config to new turns, and return the keys that only a restart can change.

        A function is called in a thread. After a `ConfigError`, which is also shown in health,
        nothing has changed. It waits for a start or an earlier reload, and does nothing in a stop.
        """
        async with self._starting:
            if (assembly := self._assembly) is None:
                raise RuntimeError("the gateway has not been started")
        if self._reloader is None:
            from turnkeeper.reloading.reloader import Reloader  # Which a start need not import.

            self._reloader = Reloader(assembly, admin_token, StartError)
        behind = await self._reloader.reload(config)
        if self.config is not assembly.config:
            self.config, self.admin_token = assembly.config, assembly.engine.admin_token
            self._warn_of_closed_doors()
        return behind

    def request_stop(self) -> None:
        """Begin to drain, and end `wait`. A second call skips the drain. Fit for a signal."""
        if self._stop_asked.is_set():
            self._hurry.set()
        self._begin_drain()

    def _begin_drain(self) -> None:
        self._stop_asked.set()
        if self._engine:
            self._engine.begin_drain()
        if self._reloader:
            self._reloader.abandon()

    async def wait(self) -> None:
        """Return once a stop has been requested."""
        await self._stop_asked.wait()

    async def stop(self) -> None:
        """Drain, hand back what is unfinished, and close."""
        self._begin_drain()
        self._log.info("draining")
        await self._resources.aclose()
        self._log.info("stopped")

    async def health(self) -> dict[str, Any]:
        """What `/health` answers."""
        if self._engine is None:
            raise RuntimeError("the gateway has not been started")
        return await health(self._engine)

    async def _assemble(self, resources: AsyncExitStack) -> Assembly:
        config = self.config
        clients = await resources.enter_async_context(Clients())
        store, state_dir = self._store or store_for(config), StateDir(config.state_dir)
        assembly = Assembly(config, store, state_dir, clients, self._log, self._redact)
        engine = assembly.engine
        try:
            await asyncio.to_thread(state_dir.acquire)
            resources.callback(state_dir.release)
            engine.admin_token = await asyncio.to_thread(admin_token, config)
            resources.push_async_callback(store.close)
            await store.open()
        except (OSError, SetupError, StateDirBusy, StoreUnavailable) as error:
            raise StartError(f"cannot use state_dir: {error}") from None
        self.admin_token = engine.admin_token
        self._warn_of_closed_doors()
        return assembly

    def _warn_of_closed_doors(self) -> None:
        for name, plugin in self.config.adapters.items():
            if not plugin.settings.allow and not plugin.settings.pairing:
                self._log.warning("nobody is allowed to write; set allow", adapter=name)

    async def _listen(self, engine: Engine, resources: AsyncExitStack) -> None:
        server = self.config.server
        runner = web.AppRunner(application(engine), shutdown_timeout=_REQUESTS_GRACE)
        await runner.setup()
        resources.push_async_callback(runner.cleanup)
        assert runner.server
        try:
            listening = await listen(runner.server, server.host, server.port, server.keep_alive)
        except OSError as error:
            raise StartError(
                f"cannot listen on {server.host} port {server.port}: {error.strerror}."
                " Choose another with --port, or under [server]"
            ) from None
        resources.callback(listening.close)
        host = f"[{server.host}]" if ":" in server.host else server.host
        self.url = f"http://{host}:{listening.sockets[0].getsockname()[1]}"
