"""Model calls as steps, through LangChain's cache: its one hook that can give a response."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import Any
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation
from langgraph.checkpoint.base import BaseCheckpointSaver

from turnkeeper_adapters.agents.frameworks.attempt import Attempt
from turnkeeper_adapters.agents.frameworks.call_ids import unique
from turnkeeper_adapters.agents.frameworks.langgraph import packing
from turnkeeper_adapters.agents.frameworks.langgraph.home import at_home, wait_at_home
from turnkeeper_adapters.agents.frameworks.langgraph.nodes import NodeSteps, task_of
from turnkeeper_adapters.agents.usage import usage_in

Generations = Sequence[Generation]
_CURRENT: ContextVar["Models | None"] = ContextVar("turnkeeper_models", default=None)
_NEXT = "next"


class _NotStored(Exception):
    pass


class Models:
    """A node's calls are matched by their order, since a prompt may hold the time of day.

    Calls that overlap have no order, and are matched by their prompts.
    """

    def __init__(self, attempt: Attempt, steps: NodeSteps, saver: BaseCheckpointSaver[Any]) -> None:
        self.steps = steps
        self._attempt = attempt
        self._saver = saver
        self._open: dict[UUID, str] = {}
        self._crowded: set[str] = set()
        self._past_the_cache: Counter[str] = Counter()

    def enter(self) -> None:
        _CURRENT.set(self)
        if not isinstance(cache := get_llm_cache(), _Cache):
            set_llm_cache(_Cache(cache))

    def started(self, run: UUID, task: str) -> None:
        if task in list(self._open.values()):
            self._crowded.add(task)
        self._open[run] = task
        self.steps.model_called_at[task] = monotonic()
        self._past_the_cache[task] += 1

    def has_unstored(self, task: str) -> bool:
        """Whether a call of the node's has not come by the cache, as with `astream`."""
        return self._past_the_cache[task] > 0

    def ended(self, run: UUID, responses: Sequence[Generations]) -> None:
        self._open.pop(run, None)
        for first in (each[0] for each in responses if each):  # Its rivals repeat its counts.
            counts = getattr(getattr(first, "message", None), "usage_metadata", None) or {}
            if counts.get("total_cost") != 0:  # Which is how LangChain marks what a cache gave.
                for usage in usage_in(counts):
                    self.steps.count(usage)

    async def stored(self, prompt: str, model: str) -> Generations | None:
        async def missing() -> None:
            raise _NotStored

        self._past_the_cache[task_of()] -= 1
        for name in (packing.digest(prompt, model), _NEXT):
            with suppress(_NotStored):
                text, _ = await self._attempt.model(name, missing)
                found = packing.deserialized(self._saver.serde, packing.unpacked(text))
                return [
                    Generation(text=it) if isinstance(it, str) else ChatGeneration(message=it)
                    for it in found
                ]
        return None

    async def store(self, prompt: str, model: str, generations: Generations) -> None:
        async def response() -> str:
            found = [
                it.message if isinstance(it, ChatGeneration) else it.text for it in generations
            ]
            taken: set[str] = set()
            for message in found:
                for call in message.tool_calls if isinstance(message, AIMessage) else ():
                    call["id"] = unique(call["id"], taken)
            return packing.packed(
                packing.serialized(self._saver.serde, found, "a model's response")
            )

        name = packing.digest(prompt, model) if task_of() in self._crowded else _NEXT
        await self._attempt.model(name, response)


class _Cache(BaseCache):
    """The process has one. Outside a turn it is the cache that was there before it, or none."""

    def __init__(self, behind: BaseCache | None) -> None:
        self._behind = behind

    async def alookup(self, prompt: str, llm_string: str) -> Generations | None:
        found = None
        if models := _models():
            found = await at_home(models.steps, partial(models.stored, prompt, llm_string))
        if found is None and self._behind:
            found = await self._behind.alookup(prompt, llm_string)
        return found

    async def aupdate(self, prompt: str, llm_string: str, return_val: Generations) -> None:
        if models := _models():
            await at_home(models.steps, partial(models.store, prompt, llm_string, return_val))
        if self._behind:
            await self._behind.aupdate(prompt, llm_string, return_val)

    def lookup(self, prompt: str, llm_string: str) -> Generations | None:
        found = None
        if (models := _models()) and not models.steps.is_home:
            stored = partial(models.stored, prompt, llm_string)
            found = wait_at_home(models.steps, "a model", stored)
        if found is None and self._behind:
            found = self._behind.lookup(prompt, llm_string)
        return found

    def update(self, prompt: str, llm_string: str, return_val: Generations) -> None:
        if (models := _models()) and not models.steps.is_home:
            store = partial(models.store, prompt, llm_string, return_val)
            wait_at_home(models.steps, "a model", store)
        if self._behind:
            self._behind.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        if self._behind:
            self._behind.clear(**kwargs)


def _models() -> Models | None:
    models = _CURRENT.get()
    return None if models is None or models.steps.is_answered else models
