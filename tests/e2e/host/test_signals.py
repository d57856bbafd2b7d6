"""Real hosts and gateways, and real signals."""

import asyncio
import re
import signal

import pytest

from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import STALL
from tests.e2e.host.hosts import HostProcess
from tests.fakes.acp_agent import is_alive
from tests.unit.agents.acp.helpers import keeps_then_hangs, until
from turnkeeper.host import wire

AGENT = """
import asyncio, pathlib
from turnkeeper import Say, durable

def note(word):
    with open("done", "a") as file:
        print(word, file=file)

note("imported")

@durable(once=True)
async def refund() -> str:
    note("refund")
    return "refunded"

async def answer(request):
    yield Say("Working")
    result = await refund()
    note(request.mode)
    try:
        while not pathlib.Path("go on").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note("cancelled")
        raise
    yield result
"""
slow = pytest.mark.slow


@pytest.fixture
async def host(hosts, tmp_path):
    (folder := tmp_path / "host").mkdir()
    (folder / "bot.py").write_text(AGENT)  # The gateway's folder has no such module.
    host = await hosts({"type": "python", "target": "bot:answer"}, HostProcess)
    host.done = lambda: (folder / "done").read_text().split()
    host.go_on = (folder / "go on").touch
    return host


async def begin(gateway, host):
    await gateway.post("m1")
    await until(lambda: "new" in host.done())
    await gateway.timeline("m1", lambda entries: "sent" in [it.event for it in entries])


@pytest.mark.parametrize(
    "either_store", ["sqlite", pytest.param("redis", marks=slow)], indirect=True
)
async def test_a_kill_and_a_deploy_repeat_nothing(either_store, host, run, replies):
    gateway = await run()
    await begin(gateway, host)
    await gateway.kill_and_restart()
    await gateway.timeline("m1", lambda entries: entries[-1].action == "attach")
    assert await gateway.terminate() == 0
    host.go_on()
    await gateway.start()
    assert await gateway.outcome("m1") == "answered"
    assert (host.done(), replies.texts()) == (
        ["imported", "refund", "new"],
        ["Working", "refunded"],
    )


@slow
@pytest.mark.parametrize("either_store", ["redis"], indirect=True)
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
async def test_another_replica_attaches(either_store, host, run, replies, number):
    first = await run(recovery={"lease": STALL})
    await begin(first, host)
    second = await run("second", recovery={"lease": STALL})
    first.send_signal(number)
    await second.timeline("m1", lambda entries: entries[-1].action == "attach")
    first.send_signal(signal.SIGCONT)
    host.go_on()
    assert await second.outcome("m1") == "answered"
    assert (host.done(), replies.texts()) == (
        ["imported", "refund", "new"],
        ["Working", "refunded"],
    )


@slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
async def test_when_the_host_dies_the_turn_is_replayed_with_its_steps(
    either_store, host, embed, replies, number
):
    gateway = await embed()
    await begin(gateway, host)
    host.send_signal(number)
    assert await host.exited() == (0 if number is signal.SIGTERM else -number)
    host.go_on()
    await host.start()
    assert await gateway.outcome("m1") == "answered"
    assert [word for word in host.done() if word != "cancelled"][2:] == [
        "new",
        "imported",
        "replay",
    ]
    told = [text for text in replies.texts() if text != NOTICES["agent_unavailable"]]
    assert told == ["Working", NOTICES["resumed"], "refunded"]


@slow
async def test_a_stop_reaches_a_frozen_host_though_the_gateway_is_killed(either_store, host, run):
    gateway = await run()
    await begin(gateway, host)
    host.send_signal(signal.SIGSTOP)
    await gateway.post("m2", "/stop")
    assert await gateway.outcome("m1") == "stopped"
    await gateway.kill()
    host.send_signal(signal.SIGCONT)
    assert await host.status_of("/livez") == 200
    assert "cancelled" not in host.done()
    await gateway.start()
    await until(lambda: "cancelled" in host.done())


@slow
async def test_a_frozen_host_is_noticed_and_its_work_attached_to(host, embed, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT", STALL)
    gateway = await embed()
    await begin(gateway, host)
    host.send_signal(signal.SIGSTOP)
    await gateway.timeline("m1", lambda entries: "interrupted" in [it.event for it in entries])
    await gateway.health(lambda it: "does not answer" in str(it["causes"]))
    host.send_signal(signal.SIGCONT)
    host.go_on()
    assert await gateway.outcome("m1") == "answered"
    assert host.done() == ["imported", "refund", "new"]


@slow
async def test_an_acp_agent_and_its_question_outlive_the_gateway(
    either_store, hosts, run, fake, replies
):
    async def asks(prompt):
        await prompt.process.spawn_tool()
        await prompt.say(await prompt.ask("1", title="bash"))

    fake.script(asks)
    await hosts({"type": "acp", "command": fake.command}, HostProcess)
    gateway = await run()
    await gateway.post("m1")
    await gateway.notified("m1")
    await gateway.kill_and_restart()
    (question,) = replies.notices()
    await gateway.post("m2", re.search(r"/approve \w+", question)[0])
    assert await gateway.outcome("m1") == "answered"
    assert (replies.answers(), len(fake.prompts), len(fake.alive())) == (["allow_once"], 1, 2)


@slow
async def test_the_next_host_ends_a_killed_ones_agent_and_continues_its_turn(hosts, embed, fake):
    fake.script(keeps_then_hangs)
    fake.outlives_its_input = True
    host = await hosts({"type": "acp", "command": fake.command}, HostProcess)
    gateway = await embed()
    await gateway.post("m1")
    held = await fake.held()
    await host.kill_and_restart()
    assert await gateway.outcome("m1") == "answered"
    assert fake.prompts[1].is_continuation
    assert not await asyncio.to_thread(is_alive, held.process.body)
