"""One attempt at a turn: a run, and another for as long as one ends in questions.

AG-UI has no way to join a run again, or to ask what became of one. So after a cut the server's
side of the thread is not trusted: a new thread starts from our copy, and from the stored calls.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing
from itertools import count
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from turnkeeper import (
    AgentError,
    AgentEvent,
    AgentUnavailable,
    Ask,
    Bound,
    Checkpoint,
    Limits,
    Silent,
    TurnRequest,
    is_blank,
)
from turnkeeper_adapters.agents.ag_ui.journal import End, Journal, Resume
from turnkeeper_adapters.agents.ag_ui.questions import resume
from turnkeeper_adapters.agents.ag_ui.run import Answer, Run
from turnkeeper_adapters.agents.ag_ui.thread import Thread, is_recording, kept_of, user_message
from turnkeeper_adapters.agents.ag_ui.wire import Json, make_id
from turnkeeper_adapters.agents.decisions import Decisions
from turnkeeper_adapters.agents.failures import Misfit, bounded
from turnkeeper_adapters.agents.fitting import lighter, with_less_context, without_context_files
from turnkeeper_adapters.agents.refusals import Meaning

Events: TypeAlias = AsyncGenerator[AgentEvent, None]

_MOST_RUNS = 100
_BLOCKED = "?"
"""Ends the binding of a turn that has asked: until it is answered, its thread takes no message."""


class Attempt:
    def __init__(
        self,
        request: TurnRequest,
        post: Callable[[Json, Run], Events],
        decisions: Decisions,
        limits: Limits,
        history: int,
    ) -> None:
        self._request = request
        self._post = post
        self._decisions = decisions
        self._limits = limits
        self._history = history
        # The engine repeats an attempt's number only if the agent never took that attempt.
        self._name = make_id(request.turn_id, request.attempt)
        self._earlier = Thread.of(request).latest(history)
        self._journal = Journal(request.steps)
        self._binding = request.binding
        self._answer = Answer()
        self._end: End | None = None
        self._prompt: Json | None = None
        """The user's message, as this attempt has sent it."""
        self._kept: str | None = None
        self._is_lightened = False

    async def events(self) -> Events:
        if end := self._usable_end():
            self._end, self._answer = end, Answer(end.text)
            self._is_lightened = end.is_lightened
        for _ in range(_MOST_RUNS):
            if self._end and not self._end.questions:
                break
            async with aclosing(self._resume(self._end) if self._end else self._begin()) as events:
                async for event in events:
                    yield event
        if self._end is None or self._end.questions:
            raise AgentError(f"the agent was still asking questions after {_MOST_RUNS} runs")
        for text in self._answer.flush():
            yield text
        if is_blank(self._end.text):
            yield Silent()
        yield Checkpoint(msgspec.json.encode(replace(self._end.thread, binding=self._binding)))

    def _usable_end(self) -> End | None:
        """Not if a run was cut after it, or if other turns have been answered since."""
        end, sent = self._journal.end, self._journal.resume
        if end is None or end.thread.binding != self._earlier.binding:
            return None
        return None if sent and sent.after == end.run_id and sent.attempt != self._name else end

    async def _begin(self) -> Events:
        request, earlier = self._request, self._earlier
        is_cut = request.mode != "new" or request.binding != earlier.binding
        is_blocked = is_cut and (request.binding or "").endswith(_BLOCKED)
        # Any other server that has answered may keep the thread in a way that we cannot seed.
        can_move = earlier.is_mirrored or earlier.is_new
        prompt_id = self._journal.prompt_id
        note = request.lasting_note if prompt_id else request.note
        for number in count():
            run_id = make_id(self._name, number)
            if is_blocked or (can_move and (is_cut or number)):
                earlier = earlier.moved(make_id(run_id, "thread"))
            news = earlier.news(request)
            prompt = user_message(news, prompt_id or make_id(run_id, "prompt"), note)
            self._prompt, self._kept, self._is_lightened = prompt, kept_of(news), number > 0
            thread, said = self._journal.retold(earlier.told_of(news).extended([prompt]))
            self._answer = Answer(*said)
            running = self._run(thread, run_id, prompt["id"], None, is_blocked=is_blocked)
            try:
                async with aclosing(running) as events:
                    async for event in events:
                        yield event
                return
            except Misfit as refusal:
                request, earlier = _lighter(request, earlier, refusal)

    async def _resume(self, end: End) -> Events:
        sent = self._journal.resume
        if sent is None or sent.after != end.run_id:
            answers: list[bool] = []
            async with aclosing(self._ask(end, answers)) as events:
                async for event in events:
                    yield event
            sent = Resume(end.run_id, self._name, resume(end.questions, answers))
            for step in self._journal.resuming(end, answers, sent):
                yield step
        prompt, request = self._prompt, self._earlier.news(self._request)
        if prompt is None and not end.is_lightened:
            prompt = user_message(request, end.prompt_id, request.lasting_note)
        self._kept = end.thread.abridgements().get(end.prompt_id)
        thread = end.thread.with_files(prompt) if prompt else end.thread
        run_id = make_id(end.run_id, "next")
        running = self._run(thread, run_id, end.prompt_id, sent.entries, is_blocked=True)
        async with aclosing(running) as events:
            async for event in events:
                yield event

    async def _ask(self, end: End, answers: list[bool]) -> Events:
        for bound in self._bind(is_blocked=True):
            yield bound
        for step in self._journal.paused(end):
            yield step
        # By the run, since LangGraph gives one id to all that a node asks.
        asks = {f"{end.run_id}.{at}": it.text for at, it in enumerate(end.questions)}
        with ExitStack() as stack:
            decisions = [stack.enter_context(self._decisions.awaiting(ask_id)) for ask_id in asks]
            for ask_id, text in asks.items():
                yield Ask(ask_id, text, lasting=True)
            answers += [await decision for decision in decisions]

    async def _run(
        self,
        thread: Thread,
        run_id: str,
        prompt_id: str,
        entries: list[Json] | None,
        *,
        is_blocked: bool,
    ) -> Events:
        run = Run(thread, prompt_id, self._journal, self._answer, self._limits.body)
        run_input = thread.run_input(self._request, run_id, entries)
        try:
            async with aclosing(self._post(run_input, run)) as events:
                async for event in events:
                    for bound in self._bind(is_blocked=is_blocked):
                        yield bound
                    yield event
        except (Misfit, AgentUnavailable) as error:
            if run.has_output or (entries and isinstance(error, Misfit)):
                raise bounded(error) from None
            raise
        if not (run.questions or entries or run.has_output):
            raise AgentError("the agent's run ended well, and had nothing in it")
        kept = thread.abridgements() | ({prompt_id: self._kept} if self._kept else {})
        self._end = End(
            run_id=run_id,
            prompt_id=prompt_id,
            thread=run.thread().fit_to_store(self._history + 1, self._limits.step_data // 4, kept),
            text=self._answer.text,
            questions=tuple(run.questions),
            is_lightened=self._is_lightened,
        )
        for step in self._journal.ended(self._end):
            yield step

    def _bind(self, *, is_blocked: bool) -> list[Bound]:
        """Tells the next turn whether this one was cut, since only an answer stores the thread."""
        binding = self._request.turn_id + _BLOCKED * is_blocked
        if binding == self._binding:
            return []
        self._binding = binding
        return [Bound(binding)]


def _lighter(request: TurnRequest, earlier: Thread, refusal: Misfit) -> tuple[TurnRequest, Thread]:
    if refusal.meaning is Meaning.TOO_LARGE and earlier.turns and not with_less_context(request):
        return request, earlier.latest(earlier.turns // 2)
    if refusal.meaning is None and (light := without_context_files(request)):
        return light, earlier
    # Few models take a recording, and each framework has its own words for that.
    if refusal.meaning is None and not any(map(is_recording, request.attachments)):
        raise bounded(refusal) from None
    return lighter(replace(request, history=()), refusal), earlier
