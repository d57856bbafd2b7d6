import asyncio
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from msgspec.structs import replace

from turnkeeper import AgentError, Alive, Bound, Limits, Prompt, Text, TurnRequest


class Hold:
    def __init__(self, revoke):
        self.revoke = revoke
        self.stirred = asyncio.Event()
        self.released = asyncio.Event()
        self.died = None

    def stir(self):
        self.stirred.set()

    def release(self, *, died=False):
        self.died = died
        self.released.set()


@dataclass
class Host:
    config_dir: Path
    state_dir: Path
    limits: Limits = field(default_factory=Limits)
    name: str = "default"
    work_timeout: float = 3600
    holds: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)

    def hold(self, request, on_revoked):
        self.holds[request.session_id] = Hold(on_revoked)
        return self.holds[request.session_id]

    def warn(self, event, **fields):
        self.warnings.append((event, fields))


class Chat:
    """The engine's part in one conversation: it keeps the binding, and numbers the turns."""

    _turns = count(1)

    def __init__(self, agent, session_id="s1"):
        self.agent = agent
        self.session_id = session_id
        self.binding = None
        self.request = None
        self.events = []
        """Those of the latest run, without signs of life."""

    def turn(self, text="hello", **fields):
        fields = {"turn_id": f"t{next(self._turns)}", "attempt": 1, "mode": "new", **fields}
        self.request = TurnRequest(
            text=Prompt(text), session_id=self.session_id, binding=self.binding, **fields
        )
        return self.request

    async def run(self, request):
        self.events = events = []
        async for event in self.agent.run(request):
            if isinstance(event, Bound):
                self.binding = event.value
            if not isinstance(event, Alive):
                events.append(event)
        return "".join(event.text for event in events if isinstance(event, Text))

    async def say(self, text="hello", **fields):
        return await self.run(self.turn(text, **fields))

    def begin(self, text="hello", **fields):
        return asyncio.create_task(self.run(self.turn(text, **fields)))

    async def attach(self):
        return await self.say("Go on.", mode="attach")

    async def failure(self, text="hello", kind=AgentError, **fields):
        with pytest.raises(kind) as caught:
            await self.say(text, **fields)
        return caught.value

    async def examine(self):
        return await self.agent.examine(replace(self.request, binding=self.binding))

    async def restart(self, build, **settings):
        await self.agent.close()
        self.agent = await build(**settings)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def first(self, kind):
        await until(lambda: self.of(kind))
        return self.of(kind)[0]


async def until(predicate):
    """For what has no event of its own, such as the end of a process."""
    async with asyncio.timeout(60):
        while not predicate():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def stop(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def hangs(prompt):
    return await prompt.hang()


async def keeps_then_hangs(prompt):
    prompt.keep()
    return await prompt.hang()


async def never_stops(prompt):
    prompt.keep()
    await prompt.hang()
    await asyncio.Event().wait()
