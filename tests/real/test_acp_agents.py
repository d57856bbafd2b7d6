"""Real coding agents finish a turn that a SIGKILL of the gateway cut. The model is scripted."""

import asyncio
import json

import psutil
import pytest

from tests.e2e.harness import WEBHOOK, GatewayProcess, eventually
from tests.fakes.acp_agent import is_alive
from tests.fakes.openai_server import FakeOpenAI
from tests.fakes.receiver import Receiver
from tests.real.programs import acp_agents
from turnkeeper.core.text.notices import DEFAULT_NOTICES

pytestmark = pytest.mark.timeout(600)

REQUEST = "Paint the shed"
NOTES = "Y29sb3VyOiB0ZWFs"  # "colour: teal"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
ATTACHMENTS = [
    {"name": "shed.png", "media_type": "image/png", "data": PIXEL},
    {"name": "notes.txt", "media_type": "text/plain", "data": NOTES},
]


class Scene:
    def __init__(self, real, gateway, model, replies, project):
        self.real, self.gateway, self.model, self.replies = real, gateway, model, replies
        self.project = project
        self.turns = []
        """The model's requests that offer tools. The others are for titles and the like."""

    def script(self, *behaviours):
        async def behave(call):
            if not call.body.get("tools"):
                return await call.answer("A title")
            self.turns.append(call)
            if len(self.turns) <= len(behaviours):
                return await behaviours[len(self.turns) - 1](call)
            return await call.answer("The shed is painted.")

        self.model.behaviour = behave

    def runs(self, command):
        """A behaviour that has the agent run this in its shell."""

        async def behave(call):
            arguments = {"command": command, **self.real.shell_arguments}
            function = {"name": self.real.shell_tool, "arguments": json.dumps(arguments)}
            tool_call = {"index": 0, "id": "call_1", "type": "function", "function": function}
            await call.delta(role="assistant", tool_calls=[tool_call])
            await call.finish("tool_calls")

        return behave

    async def kill_and_finish(self, earlier_answers=()):
        left = psutil.Process(self.gateway.pid).children(recursive=True)
        await self.gateway.kill_and_restart()
        assert await self.gateway.outcome("m1") == "answered"
        await self.gateway.idle()
        assert self.replies.answers() == [*earlier_answers, "The shed is painted."]
        assert DEFAULT_NOTICES["memory_lost"] not in self.replies.notices()
        assert not any(map(is_alive, left))
        seen = json.dumps(self.turns[-1].body["messages"])
        # A continuation quotes the request, which does not count as asking again.
        assert seen.count(REQUEST) - seen.count(f'\\"{REQUEST}\\"') == 1
        assert (seen.count(self.real.image_sign), seen.count("colour: teal")) == (1, 1)
        (action,) = [it.action for it in await self.gateway.timeline("m1") if it.action]
        return action, seen


@pytest.fixture(params=[acp_agents.opencode, acp_agents.qwen_code])
async def scene(request, tmp_path):
    await asyncio.to_thread(acp_agents.install)
    (project := tmp_path / "project").mkdir()
    async with FakeOpenAI() as model, Receiver() as replies:
        real = request.param(tmp_path / "home", model.base_url)
        table = {"type": "acp", "command": real.command, "env": real.env, "cwd": str(project)}
        settings = {
            "agents": {"default": table},
            "adapters": {"api": {**WEBHOOK, "reply_url": replies.url}},
            "recovery": {"drain": 0},
        }
        async with GatewayProcess(tmp_path / "gateway", settings) as gateway:
            try:
                yield Scene(real, gateway, model, replies, project)
            finally:
                await gateway.terminate()  # Which ends the agent too.


async def test_a_turn_that_is_cut_as_it_reaches_the_model_is_finished(scene):
    """Whether the agent has kept the prompt by then is a race, and either way must do."""
    scene.script(lambda call: call.answer("Hello."), lambda call: call.hang())
    assert await scene.gateway.ask("m0", "Hello") == ("answered", ["Hello."])
    await scene.gateway.post("m1", REQUEST, attachments=ATTACHMENTS)
    await scene.model.until(lambda: len(scene.turns) == 2)
    action, _ = await scene.kill_and_finish(["Hello."])
    assert action in ("continue", "replay")


async def test_a_turn_that_is_cut_in_an_approved_tool_is_continued(scene):
    scene.script(scene.runs("touch begun && tail -f begun"))
    await scene.gateway.post("m1", REQUEST, attachments=ATTACHMENTS)
    (question,) = await scene.replies.until(scene.replies.notices)
    assert "tail -f begun" in question
    await scene.gateway.post("m2", "/approve")
    await eventually(lambda: asyncio.to_thread((scene.project / "begun").exists), "the tool")
    action, seen = await scene.kill_and_finish()
    assert action == "continue"
    assert "Check the effects" in seen
    assert 'These tools were running: \\"touch begun' in seen
