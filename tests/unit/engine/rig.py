"""Real gateways on one real SQLite file, between a scripted agent and a scripted chat."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import count

from msgspec import structs
from structlog import wrap_logger
from structlog.testing import LogCapture

from tests.e2e.harness import merged
from tests.unit.engine.clock import settle
from tests.unit.engine.scripted import Agent, AgentPort, Chat, ChatPort
from turnkeeper import (
    AdapterSettings,
    AgentSettings,
    Config,
    Deleted,
    Edited,
    Gateway,
    Inbound,
    StoreUnavailable,
)
from turnkeeper.app import store_for
from turnkeeper.operator.actions import Operator
from turnkeeper.operator.reports import with_steps


class Link:
    """The way from a gateway to its store, which a test can watch, hold up or cut."""

    def __init__(self, store):
        self.kind, self.wakeups = store.kind, store.wakeups
        self.calls = Counter()
        self.is_cut = False
        self._store = store
        self._held = {}
        self._replies_to_lose = set()

    def hold(self, method):
        """Calls wait, before they reach the store, until the returned function is awaited."""
        self._held[method] = released = asyncio.Event()

        async def release():
            released.set()
            await settle()

        return release

    def lose_reply(self, method):
        self._replies_to_lose.add(method)

    def __getattr__(self, method):
        async def call(*args, **options):
            self.calls[method] += 1
            if method in self._held:
                await self._held[method].wait()
            if self.is_cut and method != "close":
                raise StoreUnavailable("the link is cut")
            work = getattr(self._store, method)(*args, **options)
            result = await asyncio.get_running_loop().stop_time_for(work)
            if method in self._replies_to_lose:
                self._replies_to_lose.remove(method)
                raise StoreUnavailable("the reply was lost")
            return result

        return call


class Replica:
    def __init__(self, rig, name, settings):
        def agent(_, host):
            return type("Port", (AgentPort, *rig.agent.abilities), {})(rig.agent, host)

        def chat(_, host):
            self.host = host
            return type("Port", (ChatPort, *rig.chat.abilities), {})(rig.chat, host)

        defaults = {
            "state_dir": name,
            "server": {"port": 0},
            "agents": {"default": {"type": _plugin(AgentSettings, agent)}},
            "adapters": {"chat": {"type": _plugin(AdapterSettings, chat), "allow": ["*"]}},
        }
        config = Config.from_dict(merged(defaults, settings), folder=rig.folder)
        self.name = name
        self.store = Link(store_for(replace(config, state_dir=rig.folder / "store")))
        log = wrap_logger(None, processors=[rig.log])
        self.gateway = Gateway(config, store=self.store, log=log)

    async def kill(self):
        """Nothing more is written, which is all that the store ever sees of a kill."""
        self.store.is_cut = True
        await self.stop(hurry=True)

    async def stop(self, *, hurry=False):
        for _ in range(1 + hurry):
            self.gateway.request_stop()
        await self.gateway.stop()


def _plugin(settings, build):
    return type("Scripted", (), {"Settings": settings, "__new__": lambda _, *args: build(*args)})


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.agent = Agent()
        self.chat = Chat()
        self.log = LogCapture()
        self.replicas = []
        self._settings = {}
        self._ids = count(1)

    @property
    def replica(self):
        """The latest to start."""
        return self.replicas[-1]

    @property
    def operator(self):
        return Operator(self.replica.gateway._engine)

    @property
    def logged(self):
        return [line["event"] for line in self.log.entries]

    async def start(self, name="a", **settings):
        """Settings stay for later starts. A name stands for a `state_dir`."""
        self._settings = merged(self._settings, settings)
        self.replicas.append(replica := Replica(self, name, self._settings))
        await replica.gateway.start()
        await settle()
        return replica

    async def crash(self, **settings):
        await self.replica.kill()
        return await self.start(self.replica.name, **settings)

    def message(self, text="hello", **fields):
        defaults = {"id": f"m{next(self._ids)}", "chat": "c1", "user": "ann", "text": text}
        return Inbound(**defaults | fields)

    async def say(self, text="hello", *, to=None, **fields):
        message = self.message(text, **fields)
        await (to or self.replica).host.accept([message])
        await settle()
        return message

    async def hand_over(self, *items):
        await self.replica.host.accept(items)
        await settle()

    def edit_of(self, message, text, at=None, **fields):
        new = structs.replace(message, text=text, **fields)
        return Edited(id=str(next(self._ids)), message=new, at=at)

    async def edit(self, message, text, **fields):
        await self.hand_over(self.edit_of(message, text, **fields))

    async def delete(self, message):
        await self.hand_over(Deleted(id=message.id, chat=message.chat))

    def stored(self):
        """Every byte that the store has written."""
        return b"".join(file.read_bytes() for file in (self.folder / "store").iterdir())

    def sql(self, statement, *parameters):
        """On the store's file, behind the gateways' backs."""
        with closing(sqlite3.connect(self.folder / "store/turnkeeper.db")) as database, database:
            return database.execute(statement, parameters).fetchall()

    def record(self):
        """Of the only session, as it is stored."""
        [[record]] = self.sql("SELECT record FROM sessions")
        return json.loads(record)

    async def why(self, message):
        """What an operator is told about a message."""
        [record] = await self.replica.store.find(f"id:{message.id}", 1)
        return await with_steps(self.replica.store, record)

    async def outcome(self, message):
        return (await self.why(message)).outcome

    async def problems(self):
        """What health names, by subject."""
        report = await self.replica.gateway.health()
        assert (report["status"] == "ok") == (not report["problems"])
        assert all(problem["fix"] for problem in report["problems"])
        return {problem["subject"]: problem["cause"] for problem in report["problems"]}

    async def close(self):
        for replica in self.replicas:
            await replica.kill()
