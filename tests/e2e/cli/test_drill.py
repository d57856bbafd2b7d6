import asyncio
import json
import os
import shutil
import signal
import tempfile
from contextlib import suppress

import psutil
import pytest

from tests.e2e.behaviours import held, reply
from tests.e2e.harness import PATIENCE, TURNKEEPER, eventually
from tests.fakes.acp_agent import FakeAcpAgent, is_alive
from tests.fakes.acp_agent import reply as acp_reply
from tests.fakes.redis.server import free_port
from tests.unit.agents.acp.helpers import keeps_then_hangs, until
from turnkeeper import Outcome
from turnkeeper.operator.drill.child import Child
from turnkeeper.operator.drill.fates import Fate
from turnkeeper.operator.reports import MessageReport, Step

# The first attempt at one message hangs, with a process of its own that a kill leaves behind.
OWN_AGENT = """
import asyncio, os, subprocess

async def answer(request):
    if "b1" in request.text and request.attempt == 1:
        tool = subprocess.Popen(["sleep", "600"])
        open(os.path.expanduser("~/tool"), "w").write(str(tool.pid))
        await asyncio.sleep(600)
    return "mine"
"""

# The built-in agent only takes its time, and a stalled drill would come too late to cut it.
HOLD_THE_ECHO = """
import asyncio
from turnkeeper_adapters.agents.echo import EchoAgent

async def run(self, request, echo=EchoAgent.run):
    async for event in echo(self, request):
        yield event
    if "b1" in request.text and request.attempt == 1:
        await asyncio.Event().wait()

EchoAgent.run = run
"""


@pytest.fixture(autouse=True)
def scratch(turnkeeper, tmp_path, monkeypatch):
    """Where a drill makes its folder. However it ends, it must leave this empty."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert list(folder.iterdir()) == []
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):  # One that has ended has no command line.
            assert "turnkeeper" not in child.cmdline()


@pytest.fixture
def drill_process(turnkeeper, agent):
    """Start a real drill against the fake agent, which lives in the test's loop."""

    def spawn(*args):
        turnkeeper.configure({"agents": {"mine": {"type": "http", "url": "${AGENT_URL}"}}})
        (turnkeeper.folder / ".env").write_text(f"AGENT_URL={agent.url}")
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        return asyncio.create_subprocess_exec(TURNKEEPER, "drill", "--agent=mine", *args, **pipes)

    return spawn


def use_python_agent(turnkeeper, source, **settings):
    (turnkeeper.folder / "etc").mkdir()
    (turnkeeper.folder / "etc" / "bot.py").write_text(source)
    agents = {"mine": {"type": "python", "target": "bot:answer"}}
    turnkeeper.configure({"agents": agents, **settings})
    (turnkeeper.folder / "turnkeeper.toml").rename("etc/bot.toml")
    return "drill", "--agent", "mine", "--config", "etc/bot.toml"


def test_with_no_config_it_cuts_turns_and_every_message_is_answered(
    turnkeeper, tmp_path, monkeypatch
):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(HOLD_THE_ECHO)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    result = turnkeeper.here("drill")
    assert result.code == 0, result.words
    assert "with SIGKILL" in result.out
    assert "in flight replayed ✓ answered" in result.words
    assert result.out.count("✓ answered") == 5
    assert turnkeeper.files() == []


def test_with_the_operators_agent_it_uses_nothing_else_of_theirs(turnkeeper, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    command = use_python_agent(
        turnkeeper,
        OWN_AGENT,
        store=f"redis://{nowhere}",
        adapters={"telegram": {"token": "${UNSET}", "base_url": f"http://{nowhere}"}},
    )
    before = turnkeeper.files()
    result = turnkeeper.here(*command, "--json")
    assert (result.code, result.data["lost"]) == (0, 0)
    cut = next(message for message in result.data["messages"] if message["id"] == "b1")
    assert (cut["at_kill"], cut["recovery"], cut["answers"]) == ("in_flight", "replay", ["mine"])
    assert turnkeeper.files() == before

    async def tool_has_ended():
        try:
            return not is_alive(psutil.Process(int((tmp_path / "tool").read_text())))
        except psutil.NoSuchProcess:
            return True

    asyncio.run(eventually(tool_has_ended, "the agent's tool to end"))


@pytest.mark.slow
async def test_with_an_acp_agent_it_ends_its_own_processes_and_not_a_live_gateways(
    turnkeeper, settings, start, tmp_path
):
    async def behave(prompt):
        is_resumed = len(fake.processes) > 2
        if prompt.subject == "deploy" or "a1" in prompt.subject:
            await prompt.process.spawn_tool()
        if not is_resumed and "a1" not in prompt.subject:
            return await keeps_then_hangs(prompt)
        return await acp_reply(prompt)

    (project := turnkeeper.folder / "project").mkdir()
    async with FakeAcpAgent(tmp_path / "agent", behave) as fake:
        fake.outlives_its_input = True
        settings["agents"] = {"default": {"type": "acp", "command": fake.command, "cwd": "project"}}
        gateway = await start(recovery={"drain": 0})
        await gateway.post("m1", "deploy")
        await fake.held()
        live = set(fake.alive())

        drill = await asyncio.create_subprocess_exec(
            TURNKEEPER, "drill", "--agent=default", "--json", stdout=asyncio.subprocess.PIPE
        )
        summary = json.loads((await drill.communicate())[0])
        assert (drill.returncode, summary["cut"] > 0) == (0, True)
        assert [message["outcome"] for message in summary["messages"]] == ["answered"] * 5
        assert fake.sessions(str(project)) == fake.sessions()
        _, _, restarted = fake.processes
        assert set(restarted.survivors) == live
        await until(lambda: set(fake.alive()) <= live)
        assert set(fake.alive()) == live
        await gateway.stop()


def test_a_store_that_loses_its_data_in_the_kill_fails_the_drill(turnkeeper, monkeypatch):
    def kill_and_lose_the_disk(child, kill=Child.kill):
        kill(child)
        shutil.rmtree(child.state_dir)

    monkeypatch.setattr(Child, "kill", kill_and_lose_the_disk)
    result = turnkeeper.here(*use_python_agent(turnkeeper, OWN_AGENT))
    assert result.code == 1
    assert "b1 in flight ✗ lost" in result.words
    assert "got neither an answer nor a reason" in result.words


@pytest.mark.parametrize(
    ("outcome", "received", "verdict"),
    [
        ("answered", {"answers": {"r1": "yes"}}, "answered"),
        ("answered", {"answers": {"r1": "yes", "r2": "yes"}}, "repeated"),
        ("answered", {}, "lost"),
        ("parked", {"notices": {"n1": "resumed", "n2": "set aside"}}, "parked"),
        ("parked", {"notices": {"n1": "resumed"}}, "lost"),
        (None, {}, "lost"),
    ],
)
def test_the_gateways_word_counts_only_if_the_chat_agrees(outcome, received, verdict):
    told = [Step(at=0, event="notified", summary="", text=it) for it in ("resumed", "set aside")]
    fate = Fate("a1", "a", "hello", **received)
    fate.report = MessageReport.model_construct(outcome=outcome and Outcome(outcome), timeline=told)
    assert fate.verdict == verdict


def test_it_admits_that_a_quick_agent_was_not_caught(turnkeeper, monkeypatch):
    # A stalled machine must not make the agent look slow.
    monkeypatch.setattr("turnkeeper.operator.drill.course._RUN_UP", PATIENCE)
    turnkeeper.configure({"agents": {"echo": {}}})
    result = turnkeeper.here("drill", "--agent", "echo")
    assert result.code == 0
    assert "too quick to be caught mid-turn" in result.words


async def test_a_turn_that_fails_after_the_kill_is_told_apart_from_a_loss(drill_process, agent):
    async def fails_when_resumed(call):
        if call.body["attempt"] > 1:
            await call.status(400)
        else:
            await (held if "b1" in call.body["text"] else reply)(call)

    agent.behaviour = fails_when_resumed
    process = await drill_process()
    output, _ = await process.communicate()
    assert process.returncode == 0
    assert "got a reason and no answer" in " ".join(output.decode().split())


def test_an_agent_that_is_down_ends_the_drill_at_once(turnkeeper):
    turnkeeper.configure({"agents": {"http": {"url": f"http://127.0.0.1:{free_port()}"}}})
    result = turnkeeper.here("drill", "--agent", "http")
    assert result.code == 1
    assert "does not answer even without a kill" in result.err
    assert "no connection to the agent" in result.err


def test_a_bad_agent_is_blamed_on_the_operators_own_file(turnkeeper):
    command = use_python_agent(turnkeeper, "")
    broken, unknown = turnkeeper.here(*command), turnkeeper.here(*command, "--agent", "mien")
    assert (broken.code, unknown.code) == (2, 2)
    assert broken.err.startswith("error: etc/bot.toml: agents.mine.target:")
    assert 'did you mean "mine"?' in unknown.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_leaves_no_process_or_file(drill_process, agent, scratch, number):
    agent.behaviour = held
    process = await drill_process()
    await agent.until(lambda: agent.running)
    [gateway] = psutil.Process(process.pid).children()
    [config] = scratch.glob("*/drill.toml")
    assert agent.url not in config.read_text()
    process.send_signal(number)
    output, _ = await process.communicate()
    assert (process.returncode, b"Traceback" in output) == (130, False)
    assert not is_alive(gateway)
