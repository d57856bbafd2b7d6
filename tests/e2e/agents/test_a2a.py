"""The real gateway in front of a2a-sdk's own server."""

import pytest
from a2a.types import TaskState

from tests.e2e.harness import WEBHOOK
from tests.fakes.a2a_server import A2AServer, reply, slow
from turnkeeper.core.record.timeline import Happening


@pytest.fixture
async def server():
    async with A2AServer(slow) as server:
        yield server


@pytest.fixture
def settings(server):
    return {"agents": {"default": {"type": "a2a", "url": server.url}}, "adapters": {"api": WEBHOOK}}


async def recoveries(gateway, message_id):
    entries = await gateway.timeline(message_id)
    return [entry.action for entry in entries if entry.event is Happening.RECOVERED]


async def test_a_running_task_is_joined_again_after_a_kill(run, server):
    gateway = await run()
    await gateway.post("m1")
    await server.until(lambda: server.hanging and server.states)
    await gateway.kill_and_restart()
    await server.until(lambda: "SubscribeToTask" in server.methods)
    server.release()
    assert await gateway.ask("m1") == ("answered", ["one two"])
    assert (len(server.jobs), await recoveries(gateway, "m1")) == (1, ["attach"])


@pytest.mark.parametrize(
    "id_came",
    [pytest.param(True, marks=pytest.mark.slow), False],
    ids=["id stored", "id never stored"],
)
async def test_a_task_that_ends_while_the_gateway_is_dead_is_fetched(run, server, id_came):
    gateway = await run()
    server.mute = not id_came
    await gateway.post("m1")
    await server.until(lambda: server.hanging and server.states)
    if id_came:  # It can subscribe only once it has stored the id.
        server.drop_connections()
        await server.until(lambda: "SubscribeToTask" in server.methods)
    await gateway.kill()
    server.mute = False
    server.requests.clear()
    server.release()
    await server.until(lambda: TaskState.TASK_STATE_COMPLETED in server.states.values())
    await gateway.start()
    assert await gateway.ask("m1") == ("answered", ["one two"])
    assert ("ListTasks" in server.methods) is not id_came

    server.behaviour = lambda job: job.say("next")
    assert await gateway.ask("m2") == ("answered", ["next"])
    first, second = server.jobs
    assert first.context_id == second.context_id


async def test_stop_cancels_the_task(embed, server):
    gateway = await embed()
    await gateway.post("m1")
    await server.until(lambda: server.hanging and server.states)
    await gateway.post("m2", "/stop")
    assert await gateway.outcome("m1") == "stopped"
    await server.until(lambda: TaskState.TASK_STATE_CANCELED in server.states.values())


async def test_a_cancel_that_could_not_be_sent_outlasts_a_kill(run, server):
    gateway = await run()
    await gateway.post("m1")
    await server.until(lambda: server.hanging and server.states)
    server.refuse = lambda rpc: rpc["method"] == "CancelTask" and 503
    await gateway.post("m2", "/stop")
    await server.until(lambda: "CancelTask" in server.methods)
    await gateway.kill()
    assert list(server.states.values()) == [TaskState.TASK_STATE_WORKING]
    server.refuse = lambda rpc: None
    await gateway.start()
    await server.until(lambda: TaskState.TASK_STATE_CANCELED in server.states.values())
    assert (await gateway.outcome("m1"), len(server.jobs)) == ("stopped", 1)


async def test_a_task_lost_with_the_agent_is_replayed_with_a_note(embed, server):
    gateway = await embed()
    await gateway.post("m1", "build it")
    await server.until(lambda: server.hanging)
    await gateway.stop()
    assert "CancelTask" not in server.methods
    await server.forget()
    server.behaviour = lambda job: job.say("built")
    await gateway.start()
    outcome, replies = await gateway.ask("m1")
    assert (outcome, replies[-1]) == ("answered", "built")
    note, text = server.jobs[1].texts
    assert ("partly done" in note, text) == (True, "build it")


async def test_a_question_outlasts_a_restart(embed, server):
    async def behaviour(job):
        await job.begin()
        await (job.answer("Booked.") if job.continues else job.requires_input(job.words("When?")))

    server.behaviour = behaviour
    gateway = await embed()
    assert await gateway.ask("m1", "Book a table") == ("answered", ["When?"])
    await gateway.restart()
    assert await gateway.ask("m2", "At eight") == ("answered", ["Booked."])


async def test_the_user_is_told_once_that_the_agent_has_forgotten(embed, server):
    server.behaviour = reply
    gateway = await embed()
    await gateway.ask("m1", "I am Ada")
    await server.forget()
    outcome, (_notice, answer) = await gateway.ask("m2", "Who am I?")
    assert (outcome, answer) == ("answered", "re: Who am I?")
    assert "I am Ada" in server.jobs[1].texts[0]
    assert await gateway.ask("m3", "Thanks") == ("answered", ["re: Thanks"])
