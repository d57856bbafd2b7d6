"""Behind a host, a real coding agent's turn outlives a kill and a deploy. The model is scripted."""

import asyncio
import json
import re

import pytest

from tests.e2e.harness import WEBHOOK, GatewayProcess, eventually
from tests.e2e.host.hosts import TOKEN, HostProcess
from tests.fakes.openai_server import FakeOpenAI
from tests.fakes.receiver import Receiver
from tests.real.programs import acp_agents
from tests.real.test_acp_agents import REQUEST, Scene
from turnkeeper.core.text.notices import DEFAULT_NOTICES

pytestmark = pytest.mark.timeout(600)

COMMAND = "echo begun >> runs; timeout 60 tail -f /dev/null; echo ended >> runs"


@pytest.fixture(params=[acp_agents.opencode, acp_agents.qwen_code])
async def scene(request, tmp_path):
    await asyncio.to_thread(acp_agents.install)
    (project := tmp_path / "project").mkdir()
    async with FakeOpenAI() as model, Receiver() as replies:
        real = request.param(tmp_path / "home", model.base_url)
        table = {"type": "acp", "command": real.command, "env": real.env, "cwd": str(project)}
        settings = {
            "agents": {"default": table | {"host_token": TOKEN}},
            "adapters": {"api": {**WEBHOOK, "reply_url": replies.url}},
            "recovery": {"drain": 1},
        }
        async with HostProcess(tmp_path / "host", settings) as host:
            try:
                async with GatewayProcess(tmp_path / "gateway", host.settings) as gateway:
                    yield Scene(real, gateway, model, replies, project)
            finally:
                await host.terminate()  # Which ends the agent too.


async def test_a_long_command_and_an_open_approval_outlive_a_kill_and_a_deploy(scene):
    gateway, replies, runs = scene.gateway, scene.replies, scene.project / "runs"

    async def deploy():
        assert await gateway.terminate() == 0
        await gateway.start()

    async def attached(times):
        await gateway.timeline("m1", lambda all: [it.action for it in all].count("attach") == times)

    scene.script(scene.runs(COMMAND))
    await gateway.post("m1", REQUEST)
    await gateway.notified("m1")
    await gateway.kill_and_restart()
    await attached(1)
    (question,) = replies.notices()
    await gateway.post("m2", re.search(r"/approve \w+", question)[0])
    await eventually(lambda: asyncio.to_thread(runs.exists), "the command")
    await gateway.notified("m2")

    await gateway.kill_and_restart()
    await attached(2)
    await deploy()
    await attached(3)
    assert runs.read_text() == "begun\n"
    await asyncio.sleep(30)  # Then the rest of the command fits in the harness's patience.

    assert await gateway.outcome("m1") == "answered"
    assert runs.read_text() == "begun\nended\n"
    assert len(scene.turns) == 2  # For the command, and for the answer.
    assert "Turnkeeper gateway" not in json.dumps(scene.turns[-1].body["messages"])
    assert replies.notices() == [question, DEFAULT_NOTICES["approved"]]
    assert replies.answers() == ["The shed is painted."]
