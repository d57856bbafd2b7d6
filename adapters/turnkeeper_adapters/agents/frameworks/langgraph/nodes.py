"""Keeping each node's steps apart.

Equal calls are told apart by counting them. A graph resumes past its finished nodes, and runs one
again from its top after an interrupt, so the count must start afresh in each run of a node.
"""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

from langchain_core.runnables import ensure_config
from msgspec.structs import replace

from turnkeeper import Step, Steps, TurnRequest
from turnkeeper_adapters.agents.frameworks.langgraph.packing import digest

_TASK_ID = re.compile(r":[^|]*")
_TOOL_CALL = ContextVar("turnkeeper_tool_call", default="")


def task_of(metadata: Mapping[str, Any] | None = None) -> str:
    """LangGraph's name for a run of a node, by default the caller's. Empty outside any."""
    if metadata is None:
        metadata = ensure_config()["metadata"]
    return str(metadata.get("langgraph_checkpoint_ns", ""))


def node_names(task: str) -> str:
    return _TASK_ID.sub("", task)


class NodeSteps(Steps):
    """Passes each call on to the steps of the node that makes it."""

    def __init__(self, request: TurnRequest, whole_turn: Steps) -> None:
        super().__init__(request, whole_turn.keep, whole_turn.count)
        self.whole_turn = whole_turn
        self.model_called_at: dict[str, float] = {}
        """By task. A model's step begins only once LangChain has its response."""
        self._request = request
        self._lock = threading.Lock()
        self._places: dict[str, str] = {}
        """By task. A place names it as the nth run of its node, which no checkpoint's id alters."""
        self._new_places: dict[str, str] = {}
        self._runs: Counter[str] = Counter()
        self._running: dict[str, Steps] = {}
        self._kept: defaultdict[str, dict[str, Step]] = defaultdict(dict)
        for step in request.steps.values():
            place, _, key = step.key.rpartition("/")
            self._kept[place][key] = replace(step, key=key)

    def see(self, metadata: Mapping[str, Any]) -> None:
        """Something has started within a task. From any thread."""
        with self._lock:
            if not (task := task_of(metadata)) or task in self._places:
                return
            around = task.rpartition("|")[0]
            while around and around not in self._places:
                around = around.rpartition("|")[0]
            path = metadata.get("langgraph_path", ())
            position = [each for each in path if isinstance(each, str | int)]
            node = digest(self._places.get(around), node_names(task), position)
            self._places[task] = self._new_places[task] = f"{node}.{self._runs[node]}"
            self._runs[node] += 1

    def new_places(self) -> dict[str, str]:
        with self._lock:
            new, self._new_places = self._new_places, {}
        return new

    def restore_places(self, places: Mapping[str, str]) -> None:
        self._places.update(places)
        self._runs.update(place.partition(".")[0] for place in places.values())

    def place(self, task: str | None = None) -> str | None:
        return self._places.get(task_of() if task is None else task)

    @asynccontextmanager
    async def inside_tool(self, call: str) -> AsyncIterator[None]:
        """A tool has the same steps and idempotency key before an interrupt as after it."""
        before = _TOOL_CALL.set(digest(_TOOL_CALL.get(), call))
        try:
            place, _ = await self.begin(Step("", name="tool"), None, has_key=True)
            with self.running(place):
                yield
        finally:
            _TOOL_CALL.reset(before)

    def kept(self) -> list[Step]:
        """Where the caller is, by this attempt and earlier ones, oldest first."""
        return list(self._kept[f"{self.place()}{_TOOL_CALL.get()}"].values())

    def rewind(self, place: str = "") -> None:
        """That node, or every unfinished one, is about to run again from its top."""
        self._running = {at: it for at, it in self._running.items() if not at.startswith(place)}

    async def begin(self, call: Step, identity: object, *, has_key: bool) -> Any:
        return await self._here().begin(call, identity, has_key=has_key)

    def running(self, place: Any) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._here().running(place)

    async def keep(self, step: Step) -> None:
        if self.traceparent and step.kind == "model" and task_of() in self.model_called_at:
            step = replace(step, seconds=monotonic() - self.model_called_at[task_of()])
        await self._here().keep(step)

    def close(self, *, is_answered: bool) -> None:
        for steps in self._running.values():
            steps.close(is_answered=is_answered)
        super().close(is_answered=is_answered)
        self._kept.clear()

    def _here(self) -> Steps:
        place = self.place()
        if place is None:
            return self.whole_turn
        place += _TOOL_CALL.get()
        if place not in self._running:

            async def keep(step: Step) -> None:
                self._kept[place][step.key] = step
                await self.whole_turn.keep(replace(step, key=f"{place}/{step.key}"))

            origin = f"{self._request.origin_id} {place}"
            request = replace(self._request, steps=dict(self._kept[place]), origin_id=origin)
            self._running[place] = Steps(request, keep)
        return self._running[place]
