"""An answer to a request for permission counts for that request, or for nothing."""

import re

import pytest

from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import STALL
from turnkeeper.engine.session.call import Call


def asking(*questions):
    async def behaviour(call):
        verdicts = [await call.ask(question) for question in questions]
        await call.stream({"type": "text", "text": str(verdicts)}, {"type": "done"})

    return behaviour


async def code_of(replies, number=1):
    def codes():
        found = re.findall(r"/approve (\w+) or", "\n".join(replies.notices()))
        return found[number - 1 :]

    return (await replies.until(codes))[0]


async def test_each_answer_passes_the_queue_and_counts_once(embed, agent, replies):
    agent.behaviour = asking("rm -rf build?", "push?")
    gateway = await embed()
    await gateway.post("m1")
    await gateway.post("queued")
    first = await code_of(replies)
    assert "rm -rf build?" in replies.notices()[0]

    assert await gateway.ask("a", f"/approve {first}") == ("handled", [NOTICES["approved"]])
    await code_of(replies, 2)
    assert (await gateway.ask("b", f"/approve {first}"))[1] == [NOTICES["approval_stale"]]
    assert (await gateway.ask("c", "/deny"))[1] == [NOTICES["denied"]]
    assert (await gateway.ask("m1"))[1][-1] == "[True, False]"


async def test_only_the_asker_or_a_listed_user_may_answer(embed, agent, replies):
    agent.behaviour = asking("deploy?")
    gateway = await embed(adapters={"api": {"allow": ["*", "admin"]}})
    await gateway.post("m1")
    await code_of(replies)

    assert (await gateway.ask("a", "/approve", user="u2"))[1] == [NOTICES["approval_not_yours"]]
    assert not agent.decisions
    await gateway.post("b", "/approve", user="admin")
    assert (await gateway.ask("m1"))[1][-1] == "[True]"


async def test_an_answer_from_before_a_kill_approves_nothing_after_it(
    either_store, run, agent, replies
):
    agent.behaviour = asking("read the file?")
    gateway = await run()
    await gateway.post("m1")
    old = await code_of(replies)
    agent.behaviour = asking("delete the file?")
    await gateway.kill_and_restart()
    new = await code_of(replies, 2)

    assert (await gateway.ask("a", f"/approve {old}"))[1] == [NOTICES["approval_stale"]]
    assert (await gateway.ask("b", "/approve"))[1] == [
        NOTICES["approval_unclear"].format(codes=new)
    ]
    assert not agent.decisions
    await gateway.post("c", f"/approve {new}")
    assert (await gateway.ask("m1"))[1][-1] == "[True]"


async def test_an_answer_after_a_stop_is_stale(embed, agent, replies):
    agent.behaviour = asking("go?")
    gateway = await embed()
    await gateway.post("m1")
    code = await code_of(replies)
    await gateway.ask("a", "/stop")

    assert (await gateway.ask("b", f"/approve {code}"))[1] == [NOTICES["approval_stale"]]
    assert not agent.decisions


@pytest.mark.slow
async def test_a_question_suspends_the_idle_deadline_and_times_out_to_a_denial(
    embed, agent, replies
):
    agent.behaviour = asking("go?")
    patient = {"default": {"approval_timeout": STALL + 2}}
    gateway = await embed(agents=patient, turns={"idle_timeout": STALL})

    outcome, (_, lapsed, answer) = await gateway.ask("m1")
    assert (outcome, answer) == ("answered", "[False]")
    assert lapsed == NOTICES["approval_timed_out"].format(code=await code_of(replies))


async def test_an_idle_deadline_that_falls_on_a_decision_does_not_end_the_turn(
    embed, agent, replies, monkeypatch
):
    decide = Call.decide

    def a_day_later(call, decision):
        call._quiet_since -= 86400
        decide(call, decision)
        call._watchdog.cancel()
        call._watch()

    monkeypatch.setattr(Call, "decide", a_day_later)
    agent.behaviour = asking("go?")
    gateway = await embed()
    await gateway.post("m1")
    await gateway.post("a", f"/approve {await code_of(replies)}")
    assert (await gateway.ask("m1"))[1][-1] == "[True]"


@pytest.mark.parametrize(("setting", "answer"), [("allow", "[True]"), ("deny", "[False]")])
async def test_a_standing_answer_asks_nobody(embed, agent, setting, answer):
    agent.behaviour = asking("go?")
    gateway = await embed(agents={"default": {"approvals": setting}})
    assert await gateway.ask("m1") == ("answered", [answer])
