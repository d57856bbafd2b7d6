"""An http agent that reports its steps, or whose work goes on, through real kills."""

import pytest

from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

ATTACHABLE = {"type": "attachable"}
ANSWER = ({"type": "text", "text": "the answer"}, {"type": "done"})


async def test_a_resumed_request_has_the_steps_and_nothing_is_said_twice(
    run, agent, replies, either_store
):
    async def works(call):
        if "steps" not in call.body:
            await call.stream({"type": "step", "key": "order", "result": {"id": 7, "note": None}})
            await call.stream({"type": "step", "key": 2})
        await call.stream({"type": "say", "text": "Found it"})
        await (call.stream(*ANSWER) if "steps" in call.body else call.hang())

    agent.behaviour = works
    gateway = await run(recovery={"announce": False})
    await gateway.post("m1")
    await gateway.notified("m1")
    await gateway.kill_and_restart()

    assert await gateway.outcome("m1") == "answered"
    assert agent.requests[1]["steps"] == {"order": {"id": 7, "note": None}, "2": None}
    assert replies.texts() == ["Found it", "the answer"]
    [found] = (await gateway.admin("GET", "/messages", params={"q": "m1"})).data["items"]
    assert [step["name"] for step in found["steps"]] == ["order", "2", "say"]
    await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "c1"})
    async with gateway.store() as store:
        assert not await store.steps(found["key"], bodies=False)


async def test_attachable_work_goes_on_with_its_question_through_a_kill(run, agent, replies):
    async def asks(call):
        await call.stream(ATTACHABLE)
        if await call.ask("May I?", "q"):
            await call.stream(*ANSWER)

    agent.behaviour = asks
    gateway = await run()
    await gateway.post("m1")
    await gateway.notified("m1")
    await gateway.kill_and_restart()
    await gateway.post("m2", "/approve " + replies.texts()[0].split()[-1].rstrip("."))

    assert await gateway.outcome("m1") == "answered"
    assert [request["mode"] for request in agent.requests] == ["new", "attach"]
    assert replies.texts()[1:] == [NOTICES["approved"], "the answer"]
    assert await agent.until(lambda: agent.ends) == [("release", agent.requests[0]["turn_id"])]


@pytest.mark.parametrize(
    ("ending", "modes"),
    [
        (None, ["new", "attach", "replay"]),
        ({"type": "error", "code": "overloaded"}, ["new", "replay"]),
    ],
)
async def test_work_that_is_gone_or_has_failed_is_replayed(embed, agent, ending, modes):
    async def loses_it(call):
        match call.body["mode"]:
            case "new":
                await call.stream(ATTACHABLE, *filter(None, [ending]))
            case "attach":
                await call.status(404)
            case _:
                await call.stream(*ANSWER)

    agent.behaviour = loses_it
    gateway = await embed()
    assert await gateway.ask("m1") == ("answered", ["the answer"])
    assert ([request["mode"] for request in agent.requests], agent.ends) == (modes, [])


@pytest.mark.parametrize("is_attachable", [True, False])
async def test_only_attachable_work_is_sent_a_cancel(embed, agent, is_attachable):
    async def works(call):
        await call.stream(*[ATTACHABLE] * is_attachable, {"type": "say", "text": "Working"})
        await call.hang()

    agent.behaviour = works
    gateway = await embed(recovery={"drain": 30})
    await gateway.post("m1")
    await gateway.notified("m1")
    await gateway.ask("m2", "/stop")
    await gateway.stop()
    assert agent.ends == [("cancel", agent.requests[0]["turn_id"])] * is_attachable


async def test_an_agents_own_events_of_the_same_names_are_still_signs_of_life(embed, agent):
    async def narrates(call):
        await call.stream({"type": "step", "title": "Thinking"}, {"type": "say", "voice": 1})
        await call.stream(*ANSWER)

    agent.behaviour = narrates
    assert await (await embed()).ask("m1") == ("answered", ["the answer"])
