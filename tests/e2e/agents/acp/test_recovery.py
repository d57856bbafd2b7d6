"""Recovery of an ACP agent's turns, through the gateway. The crash matrix has the signals."""

import re
from base64 import b64encode

import pytest
from acp import RequestError

from tests.fakes.acp_agent import is_alive, reply
from tests.unit.agents.acp.helpers import hangs, keeps_then_hangs, until

IMAGE = {"name": "cat.png", "media_type": "image/png", "data": b64encode(b"cat").decode()}
MEMORY_LOST = "The agent lost its memory of this chat, so it starts again from my notes."


async def test_a_prompt_that_was_not_kept_is_sent_again_exactly(embed, fake):
    gateway = await embed()
    fake.script(reply, hangs)
    await gateway.ask("m1", "yes")
    await gateway.post("m2", "yes", attachments=[IMAGE])
    await fake.held()
    await gateway.restart()
    assert await gateway.outcome("m2") == "answered"
    again = fake.prompts[2]
    assert (again.words, again.files, again.is_continuation) == (["yes"], [b"cat"], False)
    assert "may be partly done" in again.text


@pytest.mark.parametrize(("keeps_attachments", "resent"), [(True, []), (False, [b"cat"])])
async def test_a_prompt_that_was_kept_is_continued(embed, fake, replies, keeps_attachments, resent):
    gateway = await embed()
    fake.keeps_attachments = keeps_attachments
    fake.script(keeps_then_hangs)
    await gateway.post("m1", "deploy", attachments=[IMAGE])
    first = await fake.held()
    await gateway.restart()
    assert await replies.until_answers(1) == ["re: deploy"]
    again = fake.prompts[1]
    assert (again.id, again.words, again.files) == (first.id, [], resent)
    assert "Check the effects" in again.text


async def test_a_turn_that_the_agent_starts_reaches_the_chat(embed, fake, replies):
    gateway = await embed()
    await gateway.ask("m1")
    for count, news in enumerate(["The build is done.", "So are the tests."], 2):
        await fake.prompts[0].say(news)
        assert (await replies.until_answers(count))[-1] == news
    assert replies.of_kind("answer")[-1]["reply_to"] is None


async def test_a_turn_that_the_agent_started_is_continued(embed, fake, replies):
    gateway = await embed()
    await gateway.ask("m1", "watch", chat="busy")
    await gateway.ask("m2", "nothing", chat="idle")
    await gateway.idle()
    await fake.prompts[0].start_tool("1", "rebuild")
    await gateway.health(lambda report: report["turns"]["in_flight"])
    await gateway.restart()
    assert await replies.until_answers(2, "busy") == ["re: watch"] * 2
    await gateway.idle()
    (again,) = fake.prompts[2:]
    assert (again.id, again.words) == (fake.prompts[0].id, [])
    assert "Background work" in again.text


async def test_work_that_ended_is_not_continued(embed, fake, replies):
    async def starts_work(prompt):
        await prompt.start_tool("w", "make")
        await reply(prompt)

    gateway = await embed()
    fake.script(starts_work)
    await gateway.ask("m1", "build")
    await fake.prompts[0].end_tool("w")
    await fake.prompts[0].say("Built.")
    await replies.until_answers(2)
    await gateway.restart()
    assert await gateway.ask("m2", "next") == ("answered", ["re: next"])
    assert len(fake.prompts) == 2


async def test_loaded_history_reaches_no_chat_and_opens_no_turn(embed, fake, replies):
    async def leaves_a_history(prompt):
        prompt.keep()
        await prompt.start_tool("1", "ls")
        await prompt.end_tool("1")
        await prompt.say("Old news.")

    gateway = await embed()
    fake.script(leaves_a_history)
    await gateway.ask("m1")
    await gateway.idle()
    await gateway.restart()
    await gateway.ask("m2", "next")
    await fake.prompts[1].heard()
    assert (await gateway.health())["turns"]["in_flight"] == 0
    await gateway.idle()
    assert "load" in fake.calls
    assert [sent["text"] for sent in replies.requests] == ["Old news.", "re: next"]


async def test_an_agent_that_is_signalled_during_the_drain_spends_no_attempt(embed, fake):
    gateway = await embed(recovery={"drain": 60, "max_attempts": 1})
    fake.script(keeps_then_hangs)
    await gateway.post("m1", "deploy")
    held = await fake.held()
    gateway.gateway.request_stop()
    held.process.body.terminate()
    await gateway.restart()
    assert await gateway.outcome("m1") == "answered"
    assert fake.prompts[1].is_continuation


@pytest.mark.parametrize("unknown_session", [-32002, -32603, None])
async def test_a_forgotten_session_is_replaced_and_the_user_told(
    embed, fake, replies, unknown_session
):
    gateway = await embed()
    await gateway.ask("m1", "I am Ada")
    await gateway.idle()
    await gateway.restart()
    fake.forget()
    fake.unknown_session = unknown_session
    await gateway.ask("m2", "Who am I?")
    await gateway.idle()
    await gateway.restart()
    await gateway.ask("m3", "Thanks")
    await gateway.idle()
    assert "I am Ada" in fake.prompts[1].text
    assert fake.prompts[1].id == fake.prompts[2].id
    assert replies.notices() == [MEMORY_LOST]


async def test_a_session_that_a_running_agent_forgets_is_replaced(embed, fake, replies):
    gateway = await embed()
    await gateway.ask("m1", "I am Ada")
    fake.forget()
    fake.processes[0].loaded.clear()
    await gateway.post("m2", "Who am I?")
    assert (await replies.until_answers(2))[1] == "re: Who am I?"
    assert replies.notices() == [MEMORY_LOST]


async def test_an_error_after_the_prompt_was_kept_does_not_double_it(embed, fake, replies):
    async def fails(prompt):
        prompt.keep()
        raise RequestError.internal_error()

    gateway = await embed()
    fake.script(fails)
    await gateway.post("m1", "deploy")
    assert await replies.until_answers(1) == ["re: deploy"]
    assert fake.prompts[1].words == []


async def test_orphans_end_at_start_up_even_with_nothing_to_resume(run, fake):
    gateway = await run()
    fake.outlives_its_input = True
    await gateway.ask("m1")
    fake.processes[0].order("ignore_sigterm")
    await fake.processes[0].spawn_tool()
    await gateway.kill()
    assert len(fake.alive()) == 2
    await gateway.start()
    await until(lambda: not fake.alive())
    assert len(fake.processes) == 1


async def test_a_broken_agent_costs_only_its_own_turns(embed):
    mute = {"type": "acp", "command": ["sleep", "60"], "start_timeout": 0.2}
    gateway = await embed(agents={"mute": mute}, adapters={"api": {"routes": {"c2": "mute"}}})
    outcome, (notice,) = await gateway.ask("m1", chat="c2")
    assert (outcome, "/retry" in notice) == ("failed", True)
    assert any("not answer initialize" in it.reason for it in await gateway.timeline("m1"))
    assert await gateway.ask("m2") == ("answered", ["re: hello"])


@pytest.mark.parametrize(
    ("approvals", "command", "chosen"),
    [
        ("ask", "/approve", "allow_once"),
        ("ask", "/deny", "reject_once"),
        ("deny", "", "reject_once"),
    ],
)
async def test_a_permission_request_is_decided(embed, fake, replies, approvals, command, chosen):
    async def asks(prompt):
        await prompt.say(await prompt.ask("1", title="bash", raw_input={"command": "git push"}))

    gateway = await embed(agents={"default": {"approvals": approvals}})
    fake.script(asks)
    await gateway.post("m1")
    if command:
        (question,) = await replies.until(replies.notices)
        assert "git push" in question
        await gateway.post("m2", re.search(rf"{command} \w+", question)[0])
    assert await replies.until_answers(1) == [chosen]


async def test_stop_cancels_the_prompt_and_new_lets_the_session_go(embed, fake):
    gateway = await embed()
    fake.script(keeps_then_hangs)
    await gateway.post("m1")
    held = await fake.held()
    await gateway.ask("m2", "/stop")
    await held.cancelled.wait()
    await gateway.ask("m3", "/new")
    assert await gateway.ask("m4", "again") == ("answered", ["re: again"])
    assert fake.prompts[1].id != held.id
    assert not is_alive(held.process.body)
