"""What a test stands on: a real gateway in the test's loop, between a driver and a script."""

import asyncio
import inspect
import logging
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, TypeAlias, TypeVar

import pytest

from turnkeeper import ChatAdapter, Config, Gateway, TurnRequest
from turnkeeper.testing.driver import Chat, Driver, Feature, Shown

Script: TypeAlias = Callable[[TurnRequest], AsyncGenerator[Any, Any]]
_T = TypeVar("_T")

NOTICES = {"failed": "FAILED", "repeat": "REPEAT", "resumed": "RESUMED", "help": "HELP"}
"""Wording that no platform escapes, and that the tests can rely on."""
_PATIENCE = 45
_POLL = 0.02


async def eventually(probe: Callable[[], Any], what: Callable[[], str] | str) -> Any:
    """Ask a function, async or not, until it returns something true."""
    deadline = monotonic() + _PATIENCE
    while True:
        value = probe()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        if monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what() if callable(what) else what}")
        await asyncio.sleep(_POLL)


async def sees(driver: Driver, chat: Chat, words: str) -> Shown:
    """Wait for a message of the bot's that holds these words."""
    shown: Sequence[Shown] = ()

    async def probe() -> Shown | None:
        nonlocal shown
        shown = await driver.shown(chat)
        return next((message for message in shown if words in message.text), None)

    found: Shown = await eventually(probe, lambda: f"{words!r} among {shown!r:.2000}")
    return found


async def group_if_possible(driver: Driver) -> tuple[Chat, bool]:
    in_group = Feature.GROUPS not in driver.lacks
    return await (driver.group() if in_group else driver.private_chat()), in_group


def needs(*features: Feature) -> Callable[[_T], _T]:
    def mark(test: Any) -> Any:
        test.needs = frozenset(features)
        return test

    return mark


class Stage:
    """Until `script` is set, the agent answers its nth request with "answer n"."""

    def __init__(self, driver: Driver, folder: Path, port: int) -> None:
        self.driver = driver
        self.requests: list[TurnRequest] = []
        self.script: Script | None = None
        self.neighbour: Driver | None = None
        """A second platform, which the gateway then serves too, as the adapter "neighbour"."""
        self.url = f"http://127.0.0.1:{port}/adapters/chat"
        self._folder = folder
        self._port = port
        self._gateway: Gateway | None = None

    async def launch(self, **settings: object) -> None:
        """Start a gateway on the same store and port as any before it. None leaves a key out."""
        table = {"allow": ["*"], "stream": False, **self.driver.settings(self.url), **settings}
        adapters = {"chat": {key: value for key, value in table.items() if value is not None}}
        if self.neighbour:
            url = self.url.removesuffix("chat") + "neighbour"
            adapters["neighbour"] = {"allow": ["*"], **self.neighbour.settings(url)}
        config = {
            "server": {"port": self._port},
            "recovery": {"drain": 0},
            "log": {"level": "debug"},
            "notices": NOTICES,
            "agents": {"default": {"type": "python", "target": self._agent}},
            "adapters": adapters,
        }
        gateway = Gateway(Config.from_dict(config, folder=self._folder))
        await gateway.start()
        self._gateway = gateway

    async def start(self, **settings: object) -> None:
        """Launch, and wait until every adapter receives."""
        await self.launch(**settings)
        await self.health(
            lambda report: all(each["status"] == "ok" for each in report["adapters"].values())
        )

    async def stop(self) -> None:
        gateway, self._gateway = self._gateway, None
        if gateway:
            await gateway.stop()

    async def health(self, until: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
        report: dict[str, Any] = {}

        async def probe() -> object:
            assert self._gateway
            report.update(await self._gateway.health())
            assert not [secret for secret in self.driver.secrets if secret in repr(report)]
            return until(report)

        await eventually(probe, lambda: f"health to change from {report}")
        return report

    async def idle(self) -> None:
        labels = ("queued", "in_flight", "delivering")
        await self.health(lambda report: all(report["turns"][label] == 0 for label in labels))

    async def sees(self, chat: Chat, words: str) -> Shown:
        return await sees(self.driver, chat, words)

    async def ends_with(self, chat: Chat, words: str) -> list[str]:
        """Wait for these words and for all work to end. Returns every text in the chat."""
        await self.sees(chat, words)
        await self.idle()
        return [message.text.strip() for message in await self.driver.shown(chat)]

    def answer_with(
        self, *items: object, after: Callable[[], Awaitable[Any]] | None = None
    ) -> None:
        async def script(_: TurnRequest) -> AsyncGenerator[object, None]:
            if after:
                await after()
            for item in items:
                yield item

        self.script = script

    @property
    def adapter(self) -> ChatAdapter:
        assert self._gateway
        assert self._gateway._engine
        return self._gateway._engine.channels["chat"].adapter

    @property
    def prompts(self) -> list[str]:
        return [request.text for request in self.requests]

    async def _agent(self, request: TurnRequest) -> AsyncGenerator[Any, Any]:
        self.requests.append(request)
        if self.script is None:
            yield f"answer {len(self.requests)}"
            return
        async with aclosing(self.script(request)) as events:
            decision = None
            with suppress(StopAsyncIteration):
                while True:
                    decision = yield await events.asend(decision)


class DrivenTests:
    """A base for tests that any platform can run. A subclass names its `driver_class`."""

    driver_class: ClassVar[type[Driver]]
    tells_time: ClassVar[bool] = False
    """Whether the adapter must give `Inbound.sent_at`. One that it gives is checked either way."""
    tells_order: ClassVar[bool] = False
    """The same for `Traits.place_of`."""
    quotes_files: ClassVar[bool] = True
    """False where a reply holds the words of what it replies to, but no way to its files."""

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "driver_class"):
            for name, test in inspect.getmembers(cls, inspect.isfunction):
                if getattr(test, "needs", frozenset()) & cls.driver_class.lacks:
                    setattr(cls, name, None)

    @pytest.fixture
    async def driver(self) -> AsyncIterator[Driver]:
        async with self.driver_class() as driver:
            yield driver

    @pytest.fixture
    async def stage(
        self, driver: Driver, tmp_path: Path, caplog: pytest.LogCaptureFixture
    ) -> AsyncIterator[Stage]:
        """Whatever the test, no secret may be logged and the adapter may not crash."""
        caplog.set_level(logging.DEBUG, "turnkeeper")
        # Bound but not listening: the gateway can bind it too, and no other test is given it.
        with socket.socket() as reservation:
            reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reservation.bind(("127.0.0.1", 0))
            stage = Stage(driver, tmp_path, reservation.getsockname()[1])
            yield stage
            await stage.stop()
        log = "\n".join(map(logging.Formatter().format, caplog.get_records("call")))
        assert not [secret for secret in driver.secrets if secret in log]
        assert " crashed" not in log
