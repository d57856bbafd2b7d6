"""The users, the agent and the reply sink that every contender is measured against."""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack, closing

from msgspec.json import encode

from tests.bench.rig.wire import Client, Server
from tests.e2e.harness import SECRET, WEBHOOK

QUESTION = "What is the weather like in Lisbon today?"
ANSWER = "It is sunny, with a light wind from the north."
_ANSWER_BODY = b'{"text": "%s"}' % ANSWER.encode()
_CONNECTIONS = 100


class World:
    """The agent answers at once, unless it is told to `hold` its calls."""

    def __init__(self):
        self._agent = Server(self._on_call)
        self._sink = Server(self._on_reply)
        self._numbers = itertools.count()
        self._unanswered = {}
        self._held = None
        self._wanted = None
        self.texts = None
        """In place of the one question and the one answer."""
        self.agent_takes = 0

    async def __aenter__(self):
        self._servers = AsyncExitStack()
        await self._servers.enter_async_context(self._agent)
        await self._servers.enter_async_context(self._sink)
        return self

    async def __aexit__(self, *_):
        await self._servers.aclose()

    @property
    def urls(self):
        return self._agent.url, self._sink.url

    @property
    def settings(self):
        return {
            "agents": {"default": {"type": "http", "url": self._agent.url, "history": 0}},
            "adapters": {"api": {**WEBHOOK, "reply_url": self._sink.url}},
        }

    def _on_call(self, call, caller):
        if self._held is None:
            body = encode({"text": next(self.texts)}) if self.texts else _ANSWER_BODY
            if self.agent_takes:
                asyncio.get_running_loop().call_later(self.agent_takes, caller.respond, 200, body)
            else:
                caller.respond(200, body)
            return
        self._held[call["turn_id"]] = caller
        self._check_held()

    def _on_reply(self, reply, caller):
        caller.respond(200)
        if reply["kind"] == "answer" and (self.texts or reply["text"] == ANSWER):
            answered = self._unanswered.pop(reply["reply_to"], None)
            if answered and not answered.done():
                answered.set_result(time.perf_counter())

    def hold(self):
        """Answer no call until `release`, and count held turns from zero."""
        self._held = {}

    def holding(self, turns):
        """A future of the time at which the agent holds this many turns."""
        reached = asyncio.get_running_loop().create_future()
        self._wanted = (turns, reached)
        self._check_held()
        return reached

    def _check_held(self):
        if self._wanted and len(self._held) >= self._wanted[0]:
            self._wanted[1].set_result(time.perf_counter())
            self._wanted = None

    def release(self):
        held, self._held = self._held, None
        for caller in held.values():
            caller.respond(200, _ANSWER_BODY)

    async def _say(self, client, chat):
        """Once the message is acknowledged, returns a future of the time of its answer."""
        message_id = f"m{next(self._numbers)}"
        self._unanswered[message_id] = answered = asyncio.get_running_loop().create_future()
        text = next(self.texts) if self.texts else QUESTION
        status = await client.post({"id": message_id, "chat": chat, "user": chat, "text": text})
        assert status == 202, f"a message was refused with HTTP {status}"
        return answered

    async def converse(self, port, chats, *, seconds=float("inf"), turns=None, pause=0):
        """Each chat sends its next message when it is answered. Returns every turn's latency."""
        latencies = []
        end = time.perf_counter() + seconds

        async def talk(chat):
            with closing(await Client.connect(port, "/adapters/api", SECRET)) as client:
                for _ in range(turns) if turns else itertools.count():
                    if (sent := time.perf_counter()) >= end:
                        return
                    latencies.append(await (await self._say(client, chat)) - sent)
                    if pause:
                        await asyncio.sleep(pause)

        await asyncio.gather(*map(talk, chats))
        return latencies

    async def flood(self, port, chats, each=1):
        """Send to every chat without waiting for answers. Returns the answers' futures."""
        answers, remaining = [], iter(chats)

        async def send():
            with closing(await Client.connect(port, "/adapters/api", SECRET)) as client:
                for chat in remaining:
                    answers.extend([await self._say(client, chat) for _ in range(each)])

        await asyncio.gather(*(send() for _ in range(min(len(chats), _CONNECTIONS))))
        return answers


def chats(count, prefix="c"):
    return [f"{prefix}{number}" for number in range(count)]
