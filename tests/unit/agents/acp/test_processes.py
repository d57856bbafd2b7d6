"""Starting, sharing and ending processes, and agents that misbehave."""

import asyncio
import os
import sys
from dataclasses import replace

import pytest
from pydantic import ValidationError

from tests.fakes.acp_agent import is_alive, reply
from tests.unit.agents.acp.helpers import Chat, hangs, keeps_then_hangs, stop, until
from turnkeeper import AgentError, AgentInterrupted, Alive, Evidence, Limits
from turnkeeper_adapters.agents.acp import AcpAgent, supervisor, wire


async def leaves_a_tool(prompt):
    prompt.process.order("ignore_sigterm")  # The tool inherits that.
    await prompt.process.spawn_tool()
    await reply(prompt)


@pytest.mark.parametrize(("process", "started"), [("shared", 1), ("per_session", 3)])
async def test_processes_start_on_first_use(build, fake, process, started):
    agent = await build(process=process)
    assert not fake.processes
    answers = await asyncio.gather(*(Chat(agent, name).say(name) for name in "abc"))
    assert answers == ["re: a", "re: b", "re: c"]
    assert len(fake.processes) == started


async def test_only_named_variables_and_the_basics_reach_the_agent(build, fake, host, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "ours")
    monkeypatch.setenv("MODEL_KEY", "theirs")
    (host.config_dir / "project").mkdir()
    settings = {"env": {"DEBUG": 1, "EMPTY": ""}, "pass_env": ["MODEL_KEY", "UNSET"]}
    await Chat(await build(cwd="project", **settings)).say()
    (process,) = fake.processes
    assert (process.env["MODEL_KEY"], process.env["DEBUG"]) == ("theirs", "1")
    assert process.env["PATH"] == os.environ["PATH"]
    assert not {"TELEGRAM_BOT_TOKEN", "UNSET", "PYTEST_CURRENT_TEST"} & process.env.keys()
    assert process.cwd == str(host.config_dir / "project")
    assert os.getpgid(process.body.pid) != os.getpgid(0)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"command": "opencode acp"}, "as a list"),
        ({"command": []}, "as a list"),
        ({"command": ["a\0"]}, "NUL"),
        ({"command": ["a"], "pass_env": ["KEY=1"]}, "only the name"),
    ],
)
def test_bad_settings_say_what_to_write(settings, fix):
    with pytest.raises(ValidationError, match=fix):
        AcpAgent.Settings(**settings)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"command": ["no-such-agent"]}, "cannot run no-such-agent: No such file"),
        ({"cwd": "nowhere"}, "nowhere, is not a folder"),
        ({"command": ["sleep", "60"], "start_timeout": 0.1}, "initialize within start_timeout"),
        ({"command": ["yes"]}, "output is not ACP"),
        ({"command": ["false"]}, "exited with code 1 before it answered initialize"),
    ],
)
async def test_a_command_that_is_no_agent_is_a_clear_error(build, monkeypatch, settings, reason):
    monkeypatch.setattr(wire, "_LAST_WORDS", 30)  # An exit code can come long after the pipes end.
    assert reason in (await Chat(await build(**settings)).failure()).reason


async def test_last_words_on_stderr_are_a_detail_and_not_logged(build, host):
    agent = await build(command=[sys.executable, "-Sc", "raise SystemExit('unknown flag')"])
    assert (await Chat(agent).failure()).detail == "unknown flag"
    assert "unknown flag" not in str(host.warnings)


@pytest.mark.parametrize(
    ("method", "code", "reason"),
    [
        ("initialize", -32602, "answered initialize with error -32602"),
        ("new", -32000, "needs authentication"),
        ("prompt", -32000, "needs authentication"),
    ],
)
async def test_a_refusal_is_final_for_its_turn_alone(chat, fake, method, code, reason):
    fake.fail(method, code)
    error = await chat.failure()
    assert reason in error.reason
    assert not error.retry
    assert await chat.say() == "re: hello"


async def test_another_version_of_the_protocol_is_refused(chat, fake):
    fake.version = 2
    assert "version 1" in (await chat.failure()).reason


async def test_a_slow_start_shows_life(chat, fake):
    fake.hold("initialize")
    events = chat.agent.run(chat.turn())
    assert [await anext(events), await anext(events)] == [Alive(), Alive()]
    await events.aclose()


async def test_garbage_a_long_line_and_a_flood_do_not_cost_the_answer(chat, fake, host):
    async def misbehaves(prompt):
        lines = [b"Welcome", b"\xff\xfe{", b"[]", b"[" * 5000, b'{"id": [], "method": 3}', b"{}"]
        prompt.process.write(b"\n".join(lines) + b"\n" + b"junk" * 750_000 + b"\n")
        prompt.process.write(b'{"method": "session/update", "params": {"update": 7}}\n')
        prompt.process.order("flood", 5)
        await prompt.say("y" * 3_000_000)

    fake.script(misbehaves)
    assert await chat.say() == "y" * 3_000_000
    assert host.warnings == [("skipping output that is not ACP", {})]


async def test_a_line_past_the_limit_costs_only_its_own_turn(build, fake, host):
    host.limits = Limits(body=100_000)
    agent = await build()
    chat = Chat(agent)
    fake.script(hangs, lambda prompt: prompt.say("y" * 1_000_000))
    neighbour = Chat(agent, "s2").begin()
    await fake.held()
    assert "longer than limits.body (100000 bytes)" in (await chat.failure()).reason
    assert await chat.say("next") == "re: next"
    await stop(neighbour)


async def test_a_death_interrupts_the_turn_and_its_tools_end_before_the_resume(chat, fake, host):
    fake.script(leaves_a_tool, keeps_then_hangs)
    await chat.say()
    turn = chat.begin()
    (await fake.held()).process.body.kill()
    with pytest.raises(AgentInterrupted, match="signal 9"):
        await turn
    assert host.holds["s1"].died
    assert await chat.examine() is Evidence.HAS_PROMPT
    assert fake.processes[1].survivors == []


async def test_an_answer_just_before_an_exit_counts(chat, fake):
    async def answers_and_exits(prompt):
        await reply(prompt)
        prompt.process.write(b'{"id": 3, "result": {"stopReason": "end_turn"}}\n')
        prompt.process.order("exit", 0)

    fake.script(answers_and_exits)
    assert await chat.say() == "re: hello"


async def test_repeated_crashes_wait_before_the_next_start(chat, fake, monkeypatch):
    monkeypatch.setattr(supervisor, "_BACKOFFS", (0, 600))
    fake.fail("initialize", -32603, times=2)
    await chat.failure()
    await chat.failure()
    turn = chat.begin()
    assert not (await asyncio.wait([turn], timeout=0.5))[0]
    assert len(fake.processes) == 2
    await stop(turn)


async def test_orphans_end_before_any_start_and_strangers_are_spared(chat, fake, build, host):
    fake.behaviour = leaves_a_tool
    (elsewhere := host.config_dir / "other").mkdir()
    await Chat(await build(replace(host, state_dir=elsewhere))).say()
    await Chat(await build(replace(host, name="other"))).say()
    strangers = set(fake.alive())
    await chat.say()
    supervisor._open_boots.clear()  # As in a new gateway.
    await Chat(await build()).say()
    assert set(fake.processes[-1].survivors) == strangers
    assert ("ended processes that an earlier gateway left behind", {"count": 2}) in host.warnings


async def test_a_gateway_that_its_agent_started_does_not_end_itself(host):
    tag = supervisor.family(host.state_dir, "default")
    script = f"import {supervisor.__name__} as it; print(it.end_tagged({tag!r}))"
    shell = await asyncio.create_subprocess_exec(
        *("sh", "-c", '"$0" -c "$1"; echo alive', sys.executable, script),
        env={**os.environ, supervisor.TAG: tag + "1/"},
        stdout=asyncio.subprocess.PIPE,
    )
    assert (await shell.communicate())[0].split() == [b"0", b"alive"]


async def test_closing_ends_even_stubborn_processes_and_keeps_the_holds(build, fake, host):
    fake.behaviour, fake.outlives_its_input = leaves_a_tool, True
    agent = await build(process="per_session")
    await asyncio.gather(Chat(agent).say(), Chat(agent, "s2").say())
    assert len(fake.alive()) == 4
    await agent.close()
    assert not fake.alive()
    assert not host.holds["s1"].released.is_set()


async def test_a_check_says_what_answered_and_leaves_a_live_gateway_alone(chat, fake, build):
    await chat.say()
    doctor = await build(open=False)
    assert (await doctor.check()).startswith("scripted 1.0 speaks ACP v1, and loads its sessions")
    await doctor.close()
    await until(lambda: not is_alive(fake.processes[1].body))
    assert is_alive(fake.processes[0].body)
    assert len(fake.sessions()) == 1


async def test_a_check_fails_as_a_turn_would(build):
    with pytest.raises(AgentError, match="cannot run"):
        await (await build(open=False, command=["no-such-agent"])).check()
