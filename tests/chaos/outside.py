"""The platform and the agent. They tell the checker what they see, and fail on request."""

import asyncio
import itertools
import random
import time
from contextlib import asynccontextmanager, suppress
from functools import partial

import aiohttp
from msgspec.json import encode

from tests.bench.rig.wire import Server
from tests.chaos.checker import Violation, answer_to
from tests.e2e.harness import SECRET

_CHATS_AT_ONCE = 100
_MOST_UNSENT_IN_A_LANE = 20
_MOST_OPEN = 600
_LONGEST_CATCH_UP = 5
_LONGEST_THOUGHT = 0.4
_ACK_DEADLINE = aiohttp.ClientTimeout(total=1)
_NEEDLESS_REPEATS = 0.02
_POISONED = 0.005
_POISON = "which the agent always fails on"


class Service(Server):
    """Has outages of several kinds, one at a time."""

    def __init__(self):
        super().__init__(self.on_request)
        self._trouble = None
        self._troubled = asyncio.Event()
        self._one_outage = asyncio.Lock()

    async def go_away(self, seconds):
        """Drop every connection, and refuse new ones."""
        async with self._one_outage:
            self.go_down()
            await asyncio.sleep(seconds)
            await self.come_up()

    async def misbehave(self, trouble, seconds):
        """Answer 503 ("busy"), or act and then hang up ("mute"), to at least one request."""
        async with self.misbehaving(trouble):
            await asyncio.sleep(seconds)
            await self._troubled.wait()

    @asynccontextmanager
    async def misbehaving(self, trouble):
        """Also answer 401 ("locked"), or hang up without acting ("deaf")."""
        async with self._one_outage:
            self._trouble = trouble
            self._troubled.clear()
            yield
            self._trouble = None

    def on_request(self, body, caller):
        self._troubled.set()
        if self._trouble in ("busy", "locked"):
            caller.respond(503 if self._trouble == "busy" else 401)
        if self._trouble in ("mute", "deaf"):
            caller.hang_up()
        if self._trouble in (None, "mute"):
            self.serve(body, caller)


class Agent(Service):
    """Takes its time. Half of its calls say that the prompt is kept, and so are continued."""

    def __init__(self, checker, seed):
        super().__init__()
        self._checker = checker
        self._random = random.Random(f"agent {seed}")
        self._calls = itertools.count()

    def serve(self, call, caller):
        self._checker.prompted(call)
        asked = call["original_text"] or call["text"]
        text = answer_to(asked, next(self._calls))
        later = asyncio.get_running_loop().call_later
        thought = self._random.uniform(0, _LONGEST_THOUGHT)
        if asked.endswith(_POISON):
            later(thought, caller.respond, 500)
        elif self._random.random() < 0.5:
            later(thought, caller.respond, 200, encode({"text": text}))
        else:
            rest = _event("text", text=text) + _event("done")
            caller.respond(200, _event("committed") + rest, b"text/event-stream", len(rest))
            later(thought, caller.write, rest)


def _event(kind, **fields):
    return b"data: %s\n\n" % encode({"type": kind, **fields})


class Witness(Server):
    """Hears from the agent of stepping.py, which dies with its process. It never fails."""

    def __init__(self, checker):
        super().__init__(self._on_word)
        self._checker = checker
        self._wanted = None

    @asynccontextmanager
    async def holding_a_hosted_turn(self):
        """In its `once` step, so that a fault is sure to meet work that is partly stored.

        Gives a function that says whether that turn has its outcome.
        """
        self._wanted = asyncio.get_running_loop().create_future()
        text, caller = await self._wanted
        yield partial(self._checker.has_outcome, text)
        caller.respond(200)

    def _on_word(self, word, caller):
        getattr(self._checker, word.pop("event"))(word)
        if self._wanted and not self._wanted.done() and word["host"] and word.get("once"):
            self._wanted.set_result((word["text"], caller))
        else:
            caller.respond(200)


def routes(chats):
    """A fifth of the chats have steps in the replicas, and a tenth in the host."""
    generations = 10 + 2 * chats // _CHATS_AT_ONCE
    agents = {0: "steps", 5: "steps", 1: "hosted"}
    lanes = {lane: agents[lane % 10] for lane in range(_CHATS_AT_ONCE) if lane % 10 in agents}
    return {f"c{lane}g{n}": agent for lane, agent in lanes.items() for n in range(generations)}


class Platform(Service):
    """Repeats a message, to any replica, until it is acknowledged, and only then sends the next."""

    def __init__(self, checker, seed, retention, chat_length):
        super().__init__()
        self._chat_length = chat_length
        self._retention = retention
        self.sent = 0
        self.repeats = 0
        self.longest_repeat = 0
        """Seconds from a message's first attempt to its last."""
        self._checker = checker
        self._script = random.Random(f"messages {seed}")
        self._random = random.Random(f"attempts {seed}")

    def serve(self, reply, caller):
        self._checker.replied(reply)
        caller.respond(200)

    async def send(self, urls, rate, goes_on):
        """Send `rate` messages a second for as long as `goes_on()`."""
        lanes = [asyncio.Queue(_MOST_UNSENT_IN_A_LANE) for _ in range(_CHATS_AT_ONCE)]
        async with (
            aiohttp.ClientSession(
                headers={"Authorization": f"Bearer {SECRET}"}, timeout=_ACK_DEADLINE
            ) as http,
            asyncio.TaskGroup() as senders,
        ):
            for lane in lanes:
                senders.create_task(self._send_in_order(http, urls, lane))
            await self._write(lanes, rate, goes_on)
            for lane in lanes:
                await lane.put(None)

    async def _write(self, lanes, rate, goes_on):
        written = [0] * len(lanes)
        due = time.monotonic()
        while goes_on():
            due = max(due, time.monotonic() - _LONGEST_CATCH_UP) + 1 / rate
            await asyncio.sleep(max(0, due - time.monotonic()))
            if self.sent - self._checker.closed < _MOST_OPEN:
                lane = self._script.randrange(len(lanes))
                chat = f"c{lane}g{written[lane] // self._chat_length}"
                ending = _POISON if self._script.random() < _POISONED else "to be answered"
                text = f"Message {self.sent}, {ending}"
                message = {"id": f"m{self.sent}", "chat": chat, "user": chat, "text": text}
                written[lane] += 1
                self.sent += 1
                await lanes[lane].put(message)

    async def _send_in_order(self, http, urls, lane):
        while message := await lane.get():
            self._checker.sending(message)
            began = time.monotonic()
            # A platform can also lose an acknowledgement that it was given.
            while not await self._attempt(http, urls, message) or (
                self._random.random() < _NEEDLESS_REPEATS
            ):
                await asyncio.sleep(min(0.5, 0.02 + (time.monotonic() - began) / 2))
                self._note_repeat(time.monotonic() - began)

    def _note_repeat(self, seconds):
        if seconds >= self._retention > self.longest_repeat:
            detail = "a message was repeated for longer than the retention; raise --retention"
            self._checker.violations.append(Violation("unsound run", detail))
        self.repeats += 1
        self.longest_repeat = max(self.longest_repeat, seconds)

    async def _attempt(self, http, urls, message):
        with suppress(aiohttp.ClientError, TimeoutError):
            async with http.post(self._random.choice(urls), json=message) as response:
                body = await response.text()
            if response.status in (200, 202):
                self._checker.acknowledged(message["id"])
                return True
            if response.status not in (429, 503):
                detail = f"HTTP {response.status}: {body}"
                self._checker.violations.append(Violation("refused", detail, message["id"]))
        return False
