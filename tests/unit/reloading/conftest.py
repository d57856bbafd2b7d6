import asyncio

import pytest

from tests.e2e.harness import merged
from tests.unit.engine.clock import settle
from tests.unit.engine.conftest import agent, chat, pytest_asyncio_loop_factories, rig
from tests.unit.engine.scripted import AgentPort, ChatPort, Listening, Releasing
from turnkeeper import AdapterSettings, AgentSettings, Config, SetupError, StartError

__all__ = ["agent", "chat", "pytest_asyncio_loop_factories", "rig"]


class Noted:
    """It notes what becomes of it under its `mark`, in its `fleet`."""

    def begin(self, settings, host):
        if settings.mark == "unbuildable":
            raise SetupError("mark", "choose another")
        if settings.mark == "crashing":
            raise KeyError("a secret")
        if settings.mark == "on the loop":
            asyncio.get_running_loop()
        self.mark = settings.mark
        self.fleet.hosts[self.mark] = host

    def note(self, what):
        self.fleet.events.append(f"{what} {self.mark}")

    async def open(self):
        if self.mark == "unopenable":
            raise StartError("its port is taken")
        self.note("open")
        if self.mark == "slow":
            await self.fleet.may_open.wait()

    async def close(self):
        self.note("close")

    def take_reloaded_settings(self, settings):
        self.fleet.told.append((self.mark, settings))


class NotedAgent(Noted, AgentPort, Releasing):
    class Settings(AgentSettings):
        mark: str

    def __init__(self, settings, host):
        self.begin(settings, host)
        AgentPort.__init__(self, self.fleet.rig.agent, host)

    def run(self, request):
        self.note("run")
        return super().run(request)

    async def cancel(self, request):
        self.note("cancel")

    async def release_turn(self, request):
        await asyncio.sleep(5)
        self.note("release")


class NotedChat(Noted, ChatPort, Listening):
    class Settings(AdapterSettings):
        mark: str

    def __init__(self, settings, host):
        self.begin(settings, host)
        ChatPort.__init__(self, self.fleet.rig.chat, host)

    async def send(self, part):
        message_id = await super().send(part)
        self.note("sent by")
        return message_id


class Fleet:
    """A gateway to reload, with all the agents and adapters that it has ever built."""

    def __init__(self, rig):
        self.rig = rig
        self.events = []
        self.hosts = {}
        self.told = []
        self.may_open = asyncio.Event()
        agent = type("Agent", (NotedAgent,), {"fleet": self})
        chat = type("Chat", (NotedChat,), {"fleet": self})
        self.agent = lambda mark, **more: {"type": agent, "mark": mark, **more}
        self.chat = lambda mark, **more: {"type": chat, "mark": mark, "allow": ["*"], **more}
        self.settings = {
            "agents": {"default": self.agent("a1")},
            "adapters": {"chat": self.chat("c1")},
        }

    @property
    def gateway(self):
        return self.rig.replicas[0].gateway

    def config(self, **changes):
        place = {"state_dir": "a", "server": {"port": 0}}
        return Config.from_dict(merged(place | self.settings, changes), folder=self.rig.folder)

    async def start(self, **changes):
        self.settings = merged(self.settings, changes)
        await self.rig.start(**self.settings)
        self.events.clear()

    async def reload(self, **changes):
        behind = await self.gateway.reload(self.config(**changes))
        self.settings = merged(self.settings, changes)
        await settle()
        return behind

    async def say(self, text="hello", *, through="c1", **fields):
        await self.hosts[through].accept([message := self.rig.message(text, **fields)])
        await settle()
        return message

    def noted(self, what):
        return [each.removeprefix(f"{what} ") for each in self.events if each.startswith(what)]


@pytest.fixture
def fleet(rig):
    return Fleet(rig)
