"""Work that outlasts the turn that started it, as an http agent reports it."""

import pytest

from tests.e2e.behaviours import reply


async def starts_a_build(call):
    if call.body["text"] != "build":
        return await reply(call)
    work = {"type": "work", "id": "w1", "title": "nightly build"}
    return await call.stream(work, {"type": "text", "text": "started"}, {"type": "done"})


async def test_open_work_outlasts_later_turns_and_is_continued_once_after_a_kill(
    either_store, run, agent, replies
):
    agent.behaviour = starts_a_build
    gateway = await run(recovery={"announce": False})
    await gateway.ask("m1", "build")
    await gateway.ask("m2", "something else")
    await gateway.idle()

    await gateway.kill_and_restart()
    await replies.until(lambda: len(replies.answers()) == 3)
    check = agent.requests[2]
    assert (check["mode"], check["original_text"]) == ("continue", None)
    assert "not from the user" in check["text"]
    assert "nightly build" in check["text"]
    assert replies.requests[-1]["reply_to"] is None

    await gateway.idle()
    await gateway.kill_and_restart()
    await gateway.ask("m3")
    assert len(agent.requests) == 4


@pytest.mark.parametrize("ending", ["reported", "/stop"])
async def test_work_that_has_ended_is_not_continued(embed, agent, ending):
    agent.behaviour = starts_a_build
    gateway = await embed()
    await gateway.ask("m1", "build")
    if ending == "/stop":
        await gateway.ask("m2", "/stop")
    else:
        turn = {"adapter": "api", "chat": "c1", "text": "it passed", "idempotency_key": "m2"}
        await gateway.admin("POST", "/turns", json={**turn, "ends_work": "w1"})
    await gateway.idle()

    await gateway.restart()
    await gateway.ask("m3")
    assert {turn["mode"] for turn in agent.requests} == {"new"}


async def test_chats_that_only_have_open_work_leave_room_for_new_ones(embed, agent):
    agent.behaviour = starts_a_build
    gateway = await embed(turns={"max_concurrent": 1})
    for chat in range(140):
        assert (await gateway.ask("m", "build", chat))[0] == "answered"
