"""Each turn is a task on the agent's side, which goes on while the gateway is away."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from uuid import UUID

from pydantic import Field

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Evidence,
    File,
    Say,
    Text,
    TurnRequest,
    Url,
    is_blank,
)
from turnkeeper_adapters.agents.a2a.client import INVALID_PARAMS, TASK_NOT_FOUND, Client, RpcError
from turnkeeper_adapters.agents.a2a.marks import Assignment, Conversation, Question
from turnkeeper_adapters.agents.a2a.parts import user_message
from turnkeeper_adapters.agents.a2a.progress import Progress
from turnkeeper_adapters.agents.a2a.search import find_by_message, find_task
from turnkeeper_adapters.agents.a2a.wire import WAITING, Task, Update
from turnkeeper_adapters.agents.endpoint import ApiKey, Headers
from turnkeeper_adapters.agents.failures import Misfit, after_start, bounded, cut_short
from turnkeeper_adapters.agents.fitting import lighter, with_less_context
from turnkeeper_adapters.agents.refusals import Meaning

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_LONGEST_NAME = 100
_FAILED_AFTER_LOGIN = "[The agent could not finish the request that needed the login.]"


class _ContextRefused(Exception):
    """Perhaps: A2A has no error of its own for an unknown context."""


class A2AAgent:
    class Settings(AgentSettings):
        url: Url
        api_key: ApiKey = None
        """Sent as a bearer token."""
        headers: Headers = Field(default_factory=dict)
        keeps_tasks: bool = True
        """Whether a server that has lost a conversation's latest task has lost its context too."""

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        self._client = Client(host, settings.url, settings.api_key, settings.headers)
        self._keeps_tasks = settings.keeps_tasks
        self._max_bytes = host.limits.body

    async def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        progress = Progress(request, self._max_bytes)
        begin = self._attach if request.mode == "attach" else self._send
        async with aclosing(begin(request, progress)) as events:
            async for event in events:
                yield event
        try:
            async with aclosing(self._follow(progress)) as events:
                async for event in events:
                    yield event
        except AgentUnavailable as error:
            raise after_start(error) from None
        for part in progress.answer():
            yield part

    async def examine(self, request: TurnRequest) -> Evidence:
        try:
            found = await find_task(self._client, request)
        except AgentUnavailable:
            return Evidence.UNREACHABLE
        except AgentError as error:
            if isinstance(error, RpcError) or not error.retry:
                raise
            return Evidence.UNREACHABLE  # Such as a proxy's 504, while the agent is down.
        if found.task:
            return Evidence.RUNNING
        return Evidence.LACKS_PROMPT if found.is_sure else Evidence.CANNOT_TELL

    async def cancel(self, request: TurnRequest) -> None:
        task_id = Assignment.load(request.handle).task_id
        if task_id and await self._client.cancel(task_id):
            return
        if task := (await find_by_message(self._client, request)).task:
            await self._client.cancel(task.id)

    async def check(self) -> str:
        card, interface, _ = await self._client.peer()
        await self._client.get(str(UUID(int=0)))  # A card is public: only a call tries the key.
        how = "streams" if card.capabilities.streaming else "is polled"
        version = "0.3" if interface.is_old else "1.x"
        return f"{card.name[:_LONGEST_NAME]!r} speaks A2A {version} and {how}"

    async def _attach(
        self, request: TurnRequest, progress: Progress
    ) -> AsyncGenerator[AgentEvent, None]:
        found = await find_task(self._client, request)
        if found.task is None:
            raise _task_lost()
        progress.question = found.question
        for event in progress.take(Update(task=found.task)):
            yield event

    async def _send(
        self, request: TurnRequest, progress: Progress
    ) -> AsyncGenerator[AgentEvent, None]:
        known = Conversation.load(request.binding)
        context_id, latest = await self._recall(known)
        if latest and known.login and not known.login.is_still(latest.status):
            async with aclosing(self._catch_up(request, latest, known.login)) as events:
                async for event in events:
                    yield event
            context_id, latest = await self._recall(known)
        if latest and latest.status.state in WAITING:
            progress.question = Question.of(latest)
            for event in progress.take(Update(task=latest)):
                yield event
        while True:
            try:
                async with aclosing(self._post(request, context_id, progress)) as events:
                    async for event in events:
                        yield event
                return
            except _ContextRefused:
                # The old context counts as lost only once a new one is accepted.
                progress.forget_task()
                context_id = ""
            except Misfit as refusal:
                # Within a context no history is sent, so none can be left out.
                is_too_large = refusal.meaning is Meaning.TOO_LARGE
                if context_id and is_too_large and not with_less_context(request):
                    raise
                request = lighter(request, refusal)

    async def _catch_up(
        self, request: TurnRequest, task: Task, login: Question
    ) -> AsyncGenerator[AgentEvent, None]:
        """Pass on what an earlier turn's task has done since the user logged in."""
        progress = Progress(request, self._max_bytes)
        progress.question = login
        try:
            progress.take(Update(task=task))
            async with aclosing(self._follow(progress)) as events:
                async for _ in events:  # Its ids are not this turn's.
                    yield Alive()
            answer = progress.answer()
        except AgentError as error:
            if error.retry:
                raise
            answer = [Text(_FAILED_AFTER_LOGIN)]
        for part in answer:
            if isinstance(part, File):
                yield part
            elif not is_blank(part.text):
                yield Say(part.text)

    async def _post(
        self, request: TurnRequest, context_id: str, progress: Progress
    ) -> AsyncGenerator[AgentEvent, None]:
        hears = (await self._client.peer()).card.takes_audio if request.transcribed else False
        message, is_taken = user_message(request, context_id, progress.task_id, hears=hears), False
        try:
            async with aclosing(self._client.send(message)) as updates:
                async for update in updates:
                    is_taken = True
                    for event in progress.take(update):
                        yield event
                    if progress.is_settled:
                        return
        except RpcError as error:
            if context_id and not is_taken and error.code in (INVALID_PARAMS, TASK_NOT_FOUND):
                raise _ContextRefused from None
            raise
        except Misfit as error:
            raise bounded(error) if is_taken else error from None
        except AgentError as error:
            if not (is_taken and error.retry):  # Else only the stream broke, and the task goes on.
                raise
        if not is_taken:
            raise cut_short()

    async def _recall(self, known: Conversation) -> tuple[str, Task | None]:
        """The context that the agent still has, and the latest task in it."""
        if not known.task_id:
            return known.context_id, None
        try:
            task = await self._client.get(known.task_id)
        except AgentError as error:
            if error.retry:
                raise
            return known.context_id, None  # One unreadable task must not fail every later turn.
        if task is None:  # Servers accept a context that they have forgotten, without a word.
            return "" if self._keeps_tasks else known.context_id, None
        return known.context_id, task

    async def _follow(self, progress: Progress) -> AsyncGenerator[AgentEvent, None]:
        """Subscribe where the agent streams, and poll for whatever that leaves open."""
        pause = _FIRST_PAUSE
        while not progress.is_settled:
            if (await self._client.peer()).can_subscribe:
                # It has just ended, or the poll will say what is wrong.
                with suppress(AgentError, AgentUnavailable):
                    async with aclosing(self._client.subscribe(progress.task_id)) as updates:
                        async for update in updates:
                            for event in progress.take(update):
                                yield event
                            if progress.is_settled:  # A waiting task's stream stays open.
                                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            if (task := await self._client.get(progress.task_id)) is None:
                raise _task_lost()
            for event in progress.take(Update(task=task)):
                yield event


def _task_lost() -> AgentError:
    return AgentError("the agent no longer knows the task", retry=True)
