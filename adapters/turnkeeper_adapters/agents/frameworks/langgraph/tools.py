"""Tool calls as steps.

A call that raises an interrupt has not been cut. Its step ends with the question as its result,
and the next run of that call is another step.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Interrupt, interrupt

from turnkeeper import AgentError, MaybeDone
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.langgraph import packing
from turnkeeper_adapters.agents.frameworks.langgraph.models import Models
from turnkeeper_adapters.agents.frameworks.langgraph.nodes import NodeSteps, task_of
from turnkeeper_adapters.agents.prompts import worded

_ASKED = "not done, but stopped to ask"
_LONGEST_PREVIEW = 2000
_RUNS: ContextVar[tuple[asyncio.Event, ...]] = ContextVar("turnkeeper_runs", default=())


@contextmanager
def abandonable() -> Iterator[Callable[[], None]]:
    """Once the function that it gives is called, what was started within can call no tool."""
    abandoned = asyncio.Event()
    before = _RUNS.set((*_RUNS.get(), abandoned))
    try:
        yield abandoned.set
    finally:
        _RUNS.reset(before)


@dataclass(frozen=True)
class ToolCall:
    name: str
    id: str | None
    """None if no model asked for it, or if the node passed on only its arguments."""
    arguments: object

    @property
    def key(self) -> str:
        return self.id or packing.digest(self.name, worded(self.arguments))


@dataclass
class _Node:
    """LangGraph hands a node's answers to its `interrupt()` calls in the order that they come.

    So the tools of one node that have asked go in a line, or one might get another's answer.
    """

    has_run: set[str]
    """The names of the tools that may have had their effect in an earlier run of it."""
    line: list[str] = field(default_factory=list)
    ended: defaultdict[str, asyncio.Event] = field(
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    asking: dict[str, Interrupt[Any]] = field(default_factory=dict)
    running: set[asyncio.Event] = field(default_factory=set)

    async def settle(self) -> None:
        """An error or an interrupt ends a node at once, though the tools beside it go on."""
        while self.running:
            await next(iter(self.running)).wait()


class Tools:
    def __init__(
        self,
        attempt: Attempt,
        steps: NodeSteps,
        models: Models,
        saver: BaseCheckpointSaver[Any],
        repeatable: frozenset[str],
    ) -> None:
        self.steps = steps
        self.askers: dict[str, str] = {}
        """The task that raised each interrupt, by its id."""
        self._attempt = attempt
        self._models = models
        self._saver = saver
        self.repeatable = repeatable
        self._nodes: dict[str, _Node] = {}

    async def call(self, call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any:
        """What `run` gives, now or in an earlier run of the node."""
        if any(abandoned.is_set() for abandoned in _RUNS.get()):
            raise AgentError(f"the tool {call.name} was called after its node had ended")
        if (node := self._nodes.get(task_of())) is None:
            done = (it.name for it in self.steps.kept() if it.once and not _is_pause(it.result))
            node = self._nodes[task_of()] = _Node(set(done))
        node.running.add(ended := asyncio.Event())
        try:
            line = self._line()
            for ahead in line[: line.index(call.key)] if call.key in line else ():
                await node.ended[ahead].wait()
            return await self._outcome(call, run, node)
        finally:
            node.line = self._line()
            node.ended[call.key].set()
            node.running.remove(ended)
            ended.set()

    async def settle(self) -> None:
        for node in list(self._nodes.values()):
            await node.settle()

    async def begin_node_again(self) -> None:
        await self._nodes[task_of()].settle()
        self.steps.rewind(self.steps.place() or "")

    async def earlier_outcome(self, call: ToolCall, otherwise: str) -> Any:
        """Without running it."""

        async def not_run() -> str:
            return otherwise

        while _is_pause(result := await self._step(call, not_run)):
            pass
        return self._restored(call, result)

    def question(self, raised: Interrupt[Any]) -> object:
        """The one that the next answer will reach."""
        node = self._nodes.get(self.askers.get(raised.id, ""), _Node(set()))
        asking = (node.asking[key] for key in node.line if key in node.asking)
        return next(asking, raised).value

    def rewind(self) -> None:
        self._nodes.clear()

    def _line(self) -> list[str]:
        return list(dict.fromkeys(pause["call"] for pause in self._pauses()))

    def _pauses(self) -> list[Any]:
        results = (step.result for step in self.steps.kept() if step.kind == "work")
        now = self._attempt.round.number
        return [it for it in results if _is_pause(it) and it[_ASKED] and it["round"] == now]

    def _put_to_the_user(self, call: ToolCall, pauses: list[Any]) -> list[object]:
        """The questions, among a call's pauses, at which no tool ahead of it was asking too."""
        line = self._line()
        ahead = line[: line.index(call.key)] if pauses else ()
        taken = {pause["id"] for pause in self._pauses() if pause["call"] in ahead}
        return list({it["id"]: it[_ASKED][0] for it in pauses if it["id"] not in taken}.values())

    async def _outcome(self, call: ToolCall, run: Callable[[], Awaitable[Any]], node: _Node) -> Any:
        fresh: list[Any] = []
        pauses: list[Any] = []

        async def work() -> Any:
            may_be_reworded = not call.id or self._models.has_unstored(task_of())
            if may_be_reworded and call.name in node.has_run:
                raise MaybeDone(call.name, call.arguments)
            try:
                self._keep_waiting(call, pauses)
                async with self.steps.inside_tool(call.key):
                    fresh.append(await run())
            except GraphInterrupt as pause:
                fresh.append(pause)
                return self._paused(call, pause, node)
            except ParentCommand as handover:
                fresh.append(handover)
                return {"raised": True, **self._packed(handover.args[0])}
            return self._stored(call, fresh[0])

        while True:
            result = await self._step(call, work)
            if fresh and isinstance(fresh[0], GraphInterrupt | ParentCommand):
                raise fresh[0]
            if fresh:
                return fresh[0]
            if not _is_pause(result):
                break
            pauses += [result] if result[_ASKED] else []
        self._use_up_answers(call, self._put_to_the_user(call, pauses), node)
        return self._restored(call, result)

    def _keep_waiting(self, call: ToolCall, pauses: list[Any]) -> None:
        """A call that has no answer yet only asks again, past any that another has left over."""
        while pauses and not self._put_to_the_user(call, pauses):
            interrupt(pauses[-1][_ASKED][0])

    def _use_up_answers(self, call: ToolCall, questions: Iterable[object], node: _Node) -> None:
        """Those that a tool had got, which would otherwise go to the next to ask."""
        try:
            for question in questions:
                interrupt(question)
        except GraphInterrupt as pause:
            self._paused(call, pause, node)
            raise

    async def _step(self, call: ToolCall, work: Callable[[], Awaitable[Any]]) -> Any:
        return await self._attempt.tool(
            call.name, call.key, call.arguments, work, lambda words: {"instead": words}
        )

    def _paused(self, call: ToolCall, pause: GraphInterrupt, node: _Node) -> dict[str, Any]:
        task = task_of()
        # A graph within the tool keeps its own answers.
        own = [each for each in pause.args[0] if self.askers.setdefault(each.id, task) == task]
        if own:
            node.asking[call.key] = own[0]
        values = json.loads(json.dumps([each.value for each in own], default=str))
        id = own[0].id if own else None  # LangGraph's for the answer that the node gets next.
        return {_ASKED: values, "id": id, "call": call.key, "round": self._attempt.round.number}

    def _stored(self, call: ToolCall, output: Any) -> Any:
        """It begins in plain words, for the operator and for the model of a later turn."""
        is_message = isinstance(output, ToolMessage)
        text = output.text if is_message else str(output)
        if output == self._restored(call, str(text)):
            return str(text)
        return {"gave": text[:_LONGEST_PREVIEW], **self._packed(output)}

    def _packed(self, output: object) -> dict[str, str]:
        try:
            return {"data": packing.packed(packing.serialized(self._saver.serde, output, "it"))}
        except AgentError:  # The node may have a use for it all the same.
            return {}

    def _restored(self, call: ToolCall, result: Any) -> Any:
        if isinstance(result, str):
            return ToolMessage(result, tool_call_id=call.id, name=call.name) if call.id else result
        if words := result.get("instead"):
            if not call.id:
                return words
            return ToolMessage(words, tool_call_id=call.id, name=call.name, status="error")
        if "data" not in result:
            raise MaybeDone(call.name, call.arguments)
        output = packing.deserialized(self._saver.serde, packing.unpacked(result["data"]))
        if result.get("raised"):
            raise ParentCommand(output)
        return output


def _is_pause(result: object) -> bool:
    return isinstance(result, dict) and _ASKED in result
