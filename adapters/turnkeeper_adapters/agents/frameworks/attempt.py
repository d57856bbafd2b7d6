"""One attempt at a turn, as a framework's adapter meets it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json, to_jsonable_python

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentHost,
    AgentUnavailable,
    Alive,
    Ask,
    Buttons,
    Checkpoint,
    File,
    HistoryEntry,
    MaybeDone,
    Silent,
    Step,
    Steps,
    Text,
    Tool,
    TurnRequest,
    idempotency_key,
    is_blank,
)
from turnkeeper_adapters.agents.buttons import as_choices, buttons_in
from turnkeeper_adapters.agents.failures import Misfit, after_start
from turnkeeper_adapters.agents.fitting import (
    with_less_context,
    without_context_files,
    without_files,
)
from turnkeeper_adapters.agents.frameworks.conversation import Conversation
from turnkeeper_adapters.agents.frameworks.errors import Failure
from turnkeeper_adapters.agents.frameworks.prompt import user_message
from turnkeeper_adapters.agents.frameworks.rounds import Round
from turnkeeper_adapters.agents.frameworks.stream import Stream
from turnkeeper_adapters.agents.frameworks.text import AnswerText
from turnkeeper_adapters.agents.prompts import MAY_HAVE_TAKEN_EFFECT, worded
from turnkeeper_adapters.agents.refusals import Meaning

if TYPE_CHECKING:
    from turnkeeper_adapters.agents.frameworks.base import FrameworkAgent

Job = Callable[[], Awaitable[Any]]


class Attempt:
    def __init__(
        self,
        request: TurnRequest,
        steps: Steps,
        stream: Stream,
        settings: "FrameworkAgent.Settings",
        host: AgentHost,
        framework: str,
    ) -> None:
        self.request = request
        self.steps = steps
        self.round = Round(request.steps)
        self.prompt = user_message(request, self.round.note())
        self.conversation = Conversation(
            framework, request.checkpoint, request.history, settings.history
        )
        if self.conversation.is_damaged:
            host.warn("the stored conversation cannot be read", session=request.session_id)
        self.holds_text = False
        """Text is likely to be taken back, so it waits for a tool or for the end."""
        self._stream = stream
        self._repeat_tools = settings.repeat_tools
        self._largest_checkpoint = host.limits.step_data
        self._text = AnswerText()
        self._has_more_than_text = False
        self._has_unstored_text = False
        self._has_begun = False
        self._responses = self._fresh_responses = 0
        self._warnings: dict[str, str] = {}
        self._warn = host.warn
        # Once a response is replayed it is too late to lighten, so a later attempt begins light.
        self._refusals_key = f"refusals.{self.round.number}"
        stored = request.steps.get(self._refusals_key)
        self._refusals: list[list[str]] = [*stored.result] if stored else []
        for refusal in self._refusals:
            self._leave_out(*refusal)

    @property
    def text(self) -> str:
        """The answer so far."""
        return str(self._text)

    @property
    def is_spoilt(self) -> bool:
        return self._text.is_spoilt

    async def emit(self, event: AgentEvent) -> None:
        """Any event but text, which goes through `write`."""
        self._has_more_than_text |= isinstance(event, File | Silent | Buttons)
        if not isinstance(event, Alive):
            await self._flush(is_last=isinstance(event, Checkpoint))
        await self._stream.put(event)

    async def write(self, text: str, *, replayed: bool = False) -> None:
        """Add to the answer. Replayed text waits for other output, as it is no sign of progress."""
        if not text:
            return
        self._text.add(text)
        if self.holds_text and not replayed:
            await self.emit(Alive())
        elif not replayed:
            self._has_unstored_text = True
            await self._flush()

    def paragraph(self) -> None:
        """What has been written stands, and what comes next is set apart from it."""
        self._text.settle()

    def take_back(self) -> None:
        """What was written since the last `paragraph` broke off, or the framework rejected it."""
        self._text.take_back()

    async def conclude(self, output: object) -> None:
        """Make the framework's final output the end of the answer, if it is not that already."""
        if output is None:
            await self.emit(Silent())
            return
        answer = _as_answer(output)
        if answer["text"].strip() != self._text.latest.strip():
            self.take_back()
            await self.write(answer["text"])
        await self.offer(answer)

    async def offer(self, fields: Mapping[str, Any]) -> None:
        """Put their "buttons" under the answer, if they have any."""
        for buttons in buttons_in(fields, self._warn):
            await self.emit(buttons)

    async def model(self, name: str, call: Job) -> tuple[Any, bool]:
        """A model's next response as JSON, and whether it was replayed. `name` is the asker's."""
        is_replayed = True

        async def fresh() -> Any:
            nonlocal is_replayed
            is_replayed = False
            return await call()

        response = await self.steps.run("model", [self.round.number, name], fresh, kind="model")
        self._responses += 1
        self._fresh_responses += not is_replayed
        self._has_begun, self._has_unstored_text = True, False
        return response, is_replayed

    def resumed(self) -> None:
        """The framework goes on from a state of its own, which holds earlier responses."""
        self._responses += 1
        self._fresh_responses += 1  # A new round would redo that state, so it takes a `/retry`.
        self._has_begun = True

    async def require_tools_replayed(self) -> None:
        """Before a fresh call in a run that does not branch, or its model would redo their work."""
        if +self.round.unreplayed:
            await self.steps.keep(self.round.end())
            raise AgentError("the agent no longer has a tool that this turn had used", retry=True)

    async def tool(
        self,
        name: str,
        call_id: str,
        arguments: object,
        run: Job,
        instead: Callable[[str], Any] = str,
        *,
        repeatable: bool = False,
    ) -> Any:
        """What `run` gives as JSON, now or in an earlier attempt.

        If the tool must not run, it is what `instead` makes of the words for the model.
        """
        self._has_begun = True
        self.round.unreplayed[name] -= 1
        warning = self._warnings.pop(call_id, self.round.warning(name, self._responses))

        async def shown() -> Any:
            if warning:
                return instead(warning)
            key = idempotency_key()
            await self.emit(Tool(key, name))
            try:
                result = await run()
            except Exception:
                await self.emit(Tool(key, name, "done"))
                raise
            finished.append(Tool(key, name, "done"))
            return result

        finished: list[Tool] = []  # Nothing may come between a tool's end and its being stored.
        once = not (repeatable or warning or name in self._repeat_tools)
        try:
            result = await self.steps.run(
                name, [self.round.number, call_id], shown, once=once, summary=_worded(arguments)
            )
        except MaybeDone:
            result = instead(MAY_HAVE_TAKEN_EFFECT)
        for event in finished:
            await self.emit(event)
        return result

    async def approve_tool(self, name: str, call_id: str, arguments: object) -> bool:
        async def ask() -> bool | str:
            warning = self.round.warning(name, self._responses)
            return warning or await self._ask(f"{name} {_worded(arguments)}")

        verdict = await self._decision(call_id, ask)
        if isinstance(verdict, str):  # `tool` will not run it, so there is nothing to ask.
            self._warnings[call_id] = verdict
        return bool(verdict)

    async def approve(self, key: str, question: str) -> bool:
        """Ask in the chat, once across attempts. Both arguments must be the same in each."""
        return bool(await self._decision([key, question], lambda: self._ask(question)))

    async def remember(self, messages: Any, state: Any = None) -> None:
        """End the turn. `messages` are its own alone, as JSON, and with `prompt.remembered`."""
        if self.is_spoilt:  # The next attempt only replays, so none of its text goes out early.
            raise AgentError("the agent took back text that it had streamed", retry=True)
        if is_blank(self.text) and not self._has_more_than_text:
            raise AgentError("the agent's answer was empty")
        words = [HistoryEntry("user", self.prompt.remembered), HistoryEntry("assistant", self.text)]
        spoken = tuple(entry for entry in words if entry.text)
        size = self._largest_checkpoint
        await self.emit(Checkpoint(self.conversation.with_turn(spoken, messages, state, size)))

    async def lighten(self, refusal: Misfit) -> bool:
        """Leave out files or older turns for another start. False if it is too late, or no use."""
        meaning = refusal.meaning.name if refusal.meaning else ""
        said = "image" if "image" in refusal.detail.lower() else ""
        if self._has_begun or self.text or not self._leave_out(meaning, said):
            return False
        self._refusals.append([meaning, said])
        await self.steps.keep(Step(self._refusals_key, [*self._refusals], kind="state"))
        return True

    def _leave_out(self, meaning: str, said: str) -> bool:
        if meaning == Meaning.TOO_LARGE.name:
            if not (less := with_less_context(self.request)):
                return self.conversation.halve()
        else:
            less = (
                without_files(self.request, said)
                if meaning
                else without_context_files(self.request)
            )
        if less:
            self.request, self.prompt = less, user_message(less, self.round.note())
        return less is not None

    async def failed(self, failure: Failure) -> Failure:
        """What the engine is to hear of a failure."""
        if isinstance(failure, AgentUnavailable) and self._has_unstored_text:
            return after_start(failure)  # Output renews a turn's age, so it might wait for ever.
        if not isinstance(failure, AgentError) or failure.retry or not self._responses:
            return failure
        await self.steps.keep(self.round.end())
        # With no fresh response, the fault may lie in those of the agent before a deploy.
        retry = not (self._fresh_responses or failure.declined)
        return AgentError(
            failure.reason, retry=retry, detail=failure.detail, declined=failure.declined
        )

    async def _decision(self, key: object, ask: Job) -> Any:
        self._has_begun = True
        return await self.steps.run("approval", [self.round.number, key], ask, kind="state")

    async def _ask(self, question: str) -> bool:
        await self._flush()
        return await self._stream.ask(Ask(idempotency_key(), question, lasting=True))

    async def _flush(self, *, is_last: bool = False) -> None:
        if text := self._text.unsent(only_settled=self.holds_text and not is_last):
            await self._stream.put(Text(text))


def _as_answer(output: object) -> dict[str, Any]:
    """Structured output is shown as JSON, unless it is just a text and its buttons."""
    if isinstance(output, str):
        return {"text": output}
    match to_jsonable_python(output, fallback=str):
        case {"text": str(text), "buttons": buttons, **rest} if not rest:
            if as_choices(buttons or ()) is not None:
                return {"text": text, "buttons": buttons}
    return {"text": as_json(output)}


def as_json(output: object) -> str:
    return to_json(output, indent=2, fallback=str).decode()


def _worded(arguments: object) -> str:
    return worded(arguments) or "{}"
