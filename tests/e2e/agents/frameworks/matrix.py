"""Every cut that a framework's agent must survive, with the real process and real signals.

class TestCuts(CrashMatrix):
    agent = {"type": "pydantic-ai", "target": f"{APPS}.pydantic_ai:agent"}

The agent has the tools `look_up`, `refund`, `notify` and `erase`, of which the last needs
approval. Each takes `reason: str`, and returns what `apps.act` gives for its name.
"""

import re
import secrets
from pathlib import Path

import pytest

from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import STALL, eventually
from tests.fakes.scripted_model import PREAMBLE
from turnkeeper.core.record.codec import decode_heads
from turnkeeper_adapters.agents.prompts import DENIED, MAY_HAVE_TAKEN_EFFECT

APPS = "tests.e2e.agents.frameworks.apps"
NO_TRACING = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}

slow = pytest.mark.slow
on_both = pytest.mark.parametrize(
    "place", [pytest.param(it, marks=slow) for it in ("sqlite", "redis")]
)
quick_on_sqlite = pytest.mark.parametrize("place", ["sqlite", pytest.param("redis", marks=slow)])


def environment(model):
    """In which no library calls anything but the scripted model."""
    return {
        **NO_TRACING,
        "MODEL_ORIGIN": model.origin,
        "OPENAI_BASE_URL": model.base_url,
        "OPENAI_API_KEY": "not-a-key",
    }


def answer_of(*results):
    return f"{PREAMBLE}\n\nDone: {' | '.join(results)}"


async def approval_codes(replies, count=1):
    def codes():
        found = re.findall(r"/approve (\w+) or", "\n".join(replies.notices()))
        return len(found) >= count and found

    return await replies.until(codes)


async def stored(gateway, tool, id="m1", *, done=True):
    async with gateway.store() as store:

        async def probe():
            [message] = await store.find(f"id:{id}", 1)
            records = await store.steps(message.key, bodies=False)
            heads = decode_heads(record.head for record in records)
            return any((head.name, head.done) == (tool, done) for head in heads)

        await eventually(probe, f"the step of {tool} to be stored")


class Scene:
    """One chat, and whichever process serves it."""

    def __init__(self, start, is_fleet, model, replies):
        self.model, self.replies = model, replies
        self._start, self._is_fleet = start, is_fleet
        self.gateway = None

    async def begin(self, text):
        self.text = text
        self.gateway = await self._start("first")
        await self.gateway.post("m1", text)

    async def crash(self, stop="kill"):
        await getattr(self.gateway, stop)()
        self.model.holds = lambda call: False
        self.model.let_go()
        if self._is_fleet:
            self.gateway = await self._start(secrets.token_hex(4))
        else:
            await self.gateway.start()

    async def ends_with(self, *results, acted, responses):
        model = self.model
        assert await self.gateway.outcome("m1") == "answered"
        assert self.replies.answers() == [answer_of(*results)]
        assert sorted(model.acted) == sorted(acted)
        assert [call.number for call in model.finished] == list(range(responses))
        assert all(call.prompts == [self.text] for call in model.calls)

        seen = await self.next_turn()
        assert seen.prompts == [self.text, "Thanks"]
        assert [it["content"] for it in seen.messages if it["role"] == "tool"] == list(results)

    async def next_turn(self):
        """The request that the model gets for it."""
        acted = self.model.acted
        assert await self.gateway.ask("m2", "Thanks") == ("answered", ["Noted."])
        assert self.model.acted == acted
        return self.model.calls[-1]


class CrashMatrix:
    agent: dict
    """The agent's table."""
    denied = DENIED
    """What its model is told of a call that was denied."""

    @pytest.fixture
    def scene(self, request, place, run, model, replies):
        changes = {"recovery": {"drain": 0}}
        if place == "redis":
            url = request.getfixturevalue("shared_redis").url
            changes |= {"store": url, "namespace": secrets.token_hex(6)}
            changes["recovery"]["lease"] = STALL + 1
        table = {"url": None, "repeat_tools": ["look_up"], **self.agent}
        env = {**environment(model), "PYTHONPATH": str(Path(__file__).parents[4])}

        def start(name):
            return run(name, env, agents={"default": table}, **changes)

        return Scene(start, place == "redis", model, replies)

    @on_both
    async def test_killed_during_the_first_model_call(self, scene, model):
        model.holds = lambda call: True
        await scene.begin("Do refund")
        await model.until(lambda: model.running)
        await scene.crash()
        await scene.ends_with("refund ok 1", acted=["refund"], responses=2)

    @on_both
    @pytest.mark.parametrize("stop", ["kill", "terminate"])
    async def test_cut_after_a_tool(self, scene, model, stop):
        model.holds = lambda call: call.number == 1
        await scene.begin("Do refund, notify")
        await model.until(lambda: len(model.calls) == 2)
        await scene.crash(stop)
        await scene.ends_with("refund ok 1", "notify ok 1", acted=["refund", "notify"], responses=3)

    @on_both
    async def test_killed_inside_a_tool(self, scene, model):
        model.held_tools = {"refund"}
        await scene.begin("Do refund")
        await model.until(lambda: model.acts)
        await scene.crash()
        await scene.ends_with(MAY_HAVE_TAKEN_EFFECT, acted=["refund"], responses=2)

    @on_both
    async def test_killed_inside_a_tool_that_may_be_repeated(self, scene, model):
        model.held_tools = {"look_up"}
        await scene.begin("Do look_up")
        await model.until(lambda: model.acts)
        await scene.crash()
        await scene.ends_with("look_up ok 2", acted=["look_up", "look_up"], responses=2)
        assert len({facts["key"] for _, facts in model.acts}) == 1

    @quick_on_sqlite
    async def test_killed_with_one_of_two_tools_finished(self, scene, model):
        model.held_tools = {"refund"}
        await scene.begin("Do refund+notify")
        await model.until(lambda: len(model.acts) == 2)
        await stored(scene.gateway, "notify")
        await scene.crash()
        results = MAY_HAVE_TAKEN_EFFECT, "notify ok 1"
        await scene.ends_with(*results, acted=["refund", "notify"], responses=2)

    @on_both
    @pytest.mark.parametrize("verdict", ["approve", "deny"])
    async def test_killed_while_an_approval_is_open(self, scene, replies, verdict):
        await scene.begin("Do refund, erase")
        [code] = await approval_codes(replies)
        await scene.crash()
        await scene.gateway.post("a", f"/{verdict} {code}")
        result, acted = ("erase ok 1", ["erase"]) if verdict == "approve" else (self.denied, [])
        await scene.ends_with("refund ok 1", result, acted=["refund", *acted], responses=3)
        assert await approval_codes(replies) == [code]

    @on_both
    async def test_killed_inside_an_approved_tool(self, scene, model, replies):
        model.held_tools = {"erase"}
        await scene.begin("Do erase")
        [code] = await approval_codes(replies)
        await scene.gateway.post("a", f"/approve {code}")
        await model.until(lambda: model.acts)
        await scene.crash()
        await scene.ends_with(MAY_HAVE_TAKEN_EFFECT, acted=["erase"], responses=2)
        assert await approval_codes(replies) == [code]

    @on_both
    async def test_stopped_inside_a_tool(self, scene, model, replies):
        model.held_tools = {"notify"}
        await scene.begin("Do refund, notify")
        await model.until(lambda: len(model.acts) == 2)
        assert await scene.gateway.ask("s", "/stop") == ("handled", [NOTICES["stopped"]])
        assert await scene.gateway.outcome("m1") == "stopped"
        await scene.crash()

        [prompt] = (await scene.next_turn()).prompts
        assert re.search("Do refund, notify.*had done.*refund ok 1.*taken effect.*notify", prompt)
        assert prompt.endswith("Thanks")
        await replies.until(replies.answers)
        assert replies.answers() == ["Noted."]
