"""One attempt: the graph goes on from where the turn's log ends, until it has its answer."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt

from turnkeeper import AgentError, AgentHost, Step
from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.base import FrameworkAgent
from turnkeeper_adapters.agents.frameworks.langgraph.answer import Answer
from turnkeeper_adapters.agents.frameworks.langgraph.gate import Gate
from turnkeeper_adapters.agents.frameworks.langgraph.graph import Graph, saved_by
from turnkeeper_adapters.agents.frameworks.langgraph.models import Models
from turnkeeper_adapters.agents.frameworks.langgraph.nodes import NodeSteps, task_of
from turnkeeper_adapters.agents.frameworks.langgraph.questions import resume_value
from turnkeeper_adapters.agents.frameworks.langgraph.saver import TurnSaver
from turnkeeper_adapters.agents.frameworks.langgraph.threads import OwnThread, Thread
from turnkeeper_adapters.agents.frameworks.langgraph.tools import Tools, abandonable


class Turn:
    def __init__(
        self, graph: Graph, attempt: Attempt, settings: FrameworkAgent.Settings, host: AgentHost
    ) -> None:
        self._graph, self._attempt, self._host = graph, attempt, host
        own = graph.checkpointer
        self._steps = NodeSteps(attempt.request, attempt.steps)
        self._saver = TurnSaver(self._steps, attempt.request.session_id, own)
        self._compiled = saved_by(self._saver, graph.compiled)
        parts = (attempt, self._compiled, self._saver, host.limits.step_data)
        self._thread = OwnThread(own, *parts) if own else Thread(*parts)
        self._models = Models(attempt, self._steps, self._saver)
        self._tools = Tools(attempt, self._steps, self._models, self._saver, settings.repeat_tools)
        self._gate = Gate(self._tools)

    async def take(self, context: Any, *, from_the_top: bool) -> None:
        attempt, steps, is_answered = self._attempt, self._steps, False
        attempt.steps = steps
        steps.enter()
        self._models.enter()
        try:
            await self._answer(context, {} if from_the_top else attempt.request.steps)
            is_answered = True
        finally:
            self._gate.close()
            attempt.steps = steps.whole_turn
            steps.close(is_answered=is_answered)

    async def _answer(self, context: Any, log: Mapping[str, Step]) -> None:
        attempt = self._attempt
        given: Any = await self._thread.open(log)
        if self._thread.was_damaged:
            self._host.warn("the stored thread cannot be read", session=attempt.request.session_id)
        if given is None and any(it.kind == "model" for it in log.values()):
            attempt.resumed()
        answer = Answer(self._graph, attempt, self._thread, streams=given is not None)
        while True:
            with abandonable() as abandon:
                if not (interrupts := await self._run(given, context, answer)):
                    break
            await self._tools.settle()
            values = await asyncio.gather(*map(self._resume_value, interrupts.values()))
            given = Command(resume=dict(zip(interrupts, values, strict=True)))
            abandon()
            await self._tools.settle()
            self._steps.rewind()
            self._tools.rewind()
        state = await self._compiled.aget_state(self._saver.config())
        if state.next:
            raise AgentError("the graph stopped at a breakpoint; call interrupt() in its place")
        answer.messages = state.values.get("messages", ())
        await answer.finish(state.values.get("structured_response"))
        await self._thread.close()

    async def _run(self, given: Any, context: Any, answer: Answer) -> dict[str, Interrupt[Any]]:
        """Until the graph ends, or can only wait for the interrupts that are returned."""
        watcher = _Watcher(self._steps, self._models, self._tools)
        config: RunnableConfig = {**self._saver.config(), "callbacks": [watcher, self._gate]}
        config["configurable"]["turnkeeper_request"] = self._attempt.request
        events = self._compiled.astream(
            given,
            config,
            context=context,
            stream_mode=["messages", "values"],
            subgraphs=True,
            durability="sync",
        )
        interrupts: dict[str, Interrupt[Any]] = {}
        async with aclosing(cast(AsyncGenerator[Any, None], events)) as stream:
            async for subgraph, mode, event in stream:
                if mode == "messages" and isinstance(event[0], AIMessageChunk):
                    await answer.hear(*event)
                elif mode == "values" and not subgraph:
                    answer.messages = event.get("messages", answer.messages)
                    interrupts |= {each.id: each for each in event.get("__interrupt__", ())}
        return interrupts

    async def _resume_value(self, raised: Interrupt[Any]) -> object:
        task = self._tools.askers.get(raised.id, "")
        number = self._saver.answers_given(task.rpartition(":")[2])
        key = f"{self._steps.place(task) or raised.id}.{number}"
        return await resume_value(self._attempt, key, self._tools.question(raised))


class _Watcher(BaseCallbackHandler):
    run_inline = True

    def __init__(self, steps: NodeSteps, models: Models, tools: Tools) -> None:
        self._steps, self._models, self._tools = steps, models, tools
        self._tasks: dict[UUID, str] = {}

    def on_chain_start(self, *_: Any, run_id: UUID, metadata: Any = None, **__: Any) -> None:
        self._steps.see(metadata or {})
        self._tasks[run_id] = task_of(metadata or {})

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._tasks.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        task = self._tasks.pop(run_id, "")
        for raised in error.args[0] if isinstance(error, GraphInterrupt) else ():
            self._tools.askers.setdefault(raised.id, task)  # The innermost hears of it first.

    def on_chat_model_start(self, *_: Any, run_id: UUID, metadata: Any = None, **__: Any) -> None:
        self._models.started(run_id, task_of(metadata or {}))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._models.ended(run_id, response.generations)

    def on_llm_error(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._models.ended(run_id, ())

    on_llm_start = on_chat_model_start
