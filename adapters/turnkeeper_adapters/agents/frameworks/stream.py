"""The way from a framework's tasks to the engine: events out, and decisions back."""

import asyncio
from collections import deque

from turnkeeper import AgentEvent, Ask
from turnkeeper_adapters.agents.decisions import Decisions

_MOST_WAITING = 64


class Stream:
    def __init__(self) -> None:
        self.decisions = Decisions()
        self._room = asyncio.Semaphore(_MOST_WAITING)
        self._events: deque[AgentEvent] = deque()
        self._changed = asyncio.Event()
        self._is_closed = False

    async def put(self, event: AgentEvent) -> None:
        await self._room.acquire()
        self._events.append(event)
        self._changed.set()

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    async def next(self) -> AgentEvent | None:
        """None once it is closed and empty."""
        while not self._events:
            if self._is_closed:
                return None
            self._changed.clear()
            await self._changed.wait()
        self._room.release()
        return self._events.popleft()

    async def ask(self, question: Ask) -> bool:
        with self.decisions.awaiting(question.id) as decision:
            await self.put(question)
            return await decision
