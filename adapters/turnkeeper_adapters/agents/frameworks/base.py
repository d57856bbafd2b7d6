"""What every framework's agent does alike: load its target, and run an attempt as a stream."""

import asyncio
import importlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentSettings,
    SetupError,
    StartError,
    TurnRequest,
    current_steps,
)
from turnkeeper_adapters.agents.failures import Misfit
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.errors import as_failure
from turnkeeper_adapters.agents.frameworks.stream import Stream
from turnkeeper_adapters.agents.python.exits import as_agent, is_being_cancelled, is_ctrl_c
from turnkeeper_adapters.agents.python.target import find, raised_at

_MOST_THREADS = 1024
"""Sync nodes and tools hold one each, and the gateway needs the same pool, even for DNS."""


class FrameworkAgent(ABC):
    """A subclass's module imports nothing of its framework, which a gateway may never need."""

    class Settings(AgentSettings):
        target: Any
        """`"module:name"` of the framework's object, or of a function that makes it."""
        repeat_tools: frozenset[str] = frozenset()
        """Those that are safe to run again if they were cut midway."""
        context: Any = None
        """`"module:name"` of a function that makes the tools' context from the request."""

    extra: ClassVar[str]
    """The agent's `type`, which is also the extra that installs its framework."""
    package: ClassVar[str]
    """The framework's name in an `import`."""
    expected: ClassVar[str]
    """What `target` must be, such as "a pydantic_ai.Agent"."""

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        self._require_framework()
        self.settings = settings
        self.host = host
        self._context = self.function_of_request("context")
        self._streams: dict[tuple[str, int], Stream] = {}
        self._takes_text_back = False
        self._making = asyncio.Lock()
        self._maker: Any = find(settings.target, host.config_dir)
        self._target: Any = None
        if self.accepts(self._maker):
            self._target = self._adopted(self._maker)
        elif inspect.isclass(self._maker) or not _takes(self._maker, 0):
            raise self._wrong_target("it is", self._maker)

    @abstractmethod
    def accepts(self, target: object) -> bool:
        """Whether this is the framework's own object."""

    def adopt(self, target: Any) -> Any:
        """What the other methods get in its place. It may raise `SetupError`."""
        return target

    @abstractmethod
    def describe(self, target: Any) -> str:
        """For `doctor`, after "loaded"."""

    @abstractmethod
    def tool_names(self, target: Any) -> Collection[str] | None:
        """None if only a run can tell, as with an MCP server."""

    @abstractmethod
    async def answer(self, target: Any, attempt: Attempt) -> None:
        """Run the framework from the start of the turn, and end with `attempt.remember`."""

    def function_of_request(self, key: str) -> Callable[[TurnRequest], Any] | None:
        function: Any = find(getattr(self.settings, key), self.host.config_dir, key)
        if function is not None and not _takes(function, 1):
            raise SetupError(key, "name a function that takes one argument, the request")
        return function  # type: ignore[no-any-return]

    async def context_for(self, request: TurnRequest) -> Any:
        return await called(self._context, request) if self._context else request

    async def open(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
        try:
            await self._made()
        except AgentError as error:
            raise StartError(f"agents.{self.host.name}.{error.reason}") from None

    async def close(self) -> None:  # noqa: B027 - with it, no `check` passes for a model's health
        pass

    async def check(self) -> str:
        target = await self._made()
        names = self.tool_names(target)
        tools = "" if names is None else f", with the tools: {', '.join(sorted(names)) or 'none'}"
        return f"loaded {self.describe(target)}{tools}; no model was called"

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        key = (request.turn_id, request.attempt)
        self._streams[key] = stream = Stream()
        task = asyncio.create_task(self._attempt(request, stream))
        task.add_done_callback(lambda _: stream.close())
        try:
            while event := await stream.next():
                yield event
            await task
        finally:
            if self._streams.get(key) is stream:
                del self._streams[key]
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def decide(self, request: TurnRequest, ask_id: str, *, approved: bool) -> None:
        if stream := self._streams.get((request.turn_id, request.attempt)):
            stream.decisions.give(ask_id, approved=approved)

    async def _attempt(self, request: TurnRequest, stream: Stream) -> None:
        steps = current_steps()
        assert steps, "a framework's agent runs only within a turn"
        target = await self._made()
        attempt = Attempt(request, steps, stream, self.settings, self.host, self.extra)
        attempt.holds_text = self._takes_text_back
        while True:
            try:
                await as_agent(self.answer(target, attempt))
                return
            except BaseException as error:
                if is_being_cancelled() or is_ctrl_c(error):
                    raise
                failure = as_failure(error)
            if attempt.is_spoilt:
                self._takes_text_back = True  # Or every turn might need a second attempt.
            if not (isinstance(failure, Misfit) and await attempt.lighten(failure)):
                raise await attempt.failed(failure)

    async def _made(self) -> Any:
        """On the running loop, which a target's connections may be bound to."""
        async with self._making:
            if self._target is None:
                try:
                    self._target = self._adopted(await self._make())
                except SetupError as error:
                    raise AgentError(str(error)) from None
        return self._target

    async def _make(self) -> object:
        try:
            made = await called(self._maker)
        except (Exception, SystemExit) as error:
            fix = f"fix the function, which raised {type(error).__name__} ({raised_at(error)})"
            raise SetupError("target", fix) from error
        if not self.accepts(made):
            raise self._wrong_target("the function returned", made)
        return made

    def _adopted(self, target: object) -> Any:
        adopted = self.adopt(target)
        names = self.tool_names(adopted)
        if names is not None and (unknown := self.settings.repeat_tools - set(names)):
            known = ", ".join(sorted(names)) or "none"
            fix = f"the agent has no tool {min(unknown)!r}; its tools are: {known}"
            raise SetupError("repeat_tools", fix)
        return adopted

    def _wrong_target(self, how: str, found: object) -> SetupError:
        kind = type(found)
        return SetupError(
            "target",
            f"{how} a {kind.__module__}.{kind.__qualname__}; name {self.expected},"
            " or a function without arguments that makes one",
        )

    def _require_framework(self) -> None:
        try:
            importlib.import_module(self.package)
        except ImportError as error:
            command = f'pip install ".[{self.extra}]"'
            fix = f"{error.name or self.package} is missing; in Turnkeeper's clone, run: {command}"
            raise SetupError("type", fix) from error


async def called(function: Callable[..., Any], *arguments: object) -> Any:
    """The result of a function of the user's, async or not."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
