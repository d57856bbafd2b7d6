"""Activity outside a prompt, open work, and letting a conversation go."""

import asyncio

import pytest
from acp import RequestError

from tests.unit.agents.acp.helpers import Chat, until
from turnkeeper import AgentInterrupted, Ask, Limits, Silent, Tool, Work

QUIET = 0.05


@pytest.fixture
async def chat(build):
    return Chat(await build(quiet_after=QUIET))


@pytest.fixture
async def session(chat, fake):
    """The agent's side of a conversation between turns."""
    await chat.say()
    return fake.prompts[0]


async def starts_work(prompt):
    prompt.keep()
    await prompt.start_tool("w", "make")
    await prompt.say("Started.")


async def test_words_outside_a_prompt_stir_a_turn(chat, session, host):
    await session.say("The build ")
    await session.say("is done.")
    await session.heard()
    assert host.holds["s1"].stirred.is_set()
    assert await chat.attach() == "The build is done."


async def test_metadata_and_unknown_things_stir_nothing(session, host):
    await session.update("session_info_update", title="A title")
    await session.update("user_message_chunk", content={"type": "text", "text": "echo"})
    await session.end_tool("never started")
    session.id = "a subagent"
    await session.say("psst")
    assert await session.ask("1") == "cancelled"
    assert not host.holds["s1"].stirred.is_set()


async def test_words_just_after_the_end_of_a_prompt_get_their_own_turn(chat, fake, host):
    fake.script(starts_work)
    events = chat.agent.run(chat.turn())
    while not isinstance(await anext(events), Work):
        pass
    await fake.prompts[0].say("More.")
    await fake.prompts[0].heard()
    assert not any(hasattr(event, "text") for event in [event async for event in events])
    assert host.holds["s1"].stirred.is_set()
    assert await chat.attach() == "More."


async def test_a_users_turn_that_comes_first_loses_nothing(chat, session):
    await session.say("The build is done.")
    await session.heard()
    assert await chat.say("hi") == "The build is done.\n\nre: hi"
    assert await chat.attach() == ""
    assert chat.events == [Silent()]


async def test_a_users_turn_that_comes_first_and_fails_loses_nothing(chat, session, fake):
    async def fails(prompt):
        raise RequestError.internal_error()

    await session.say("The build is done.")
    await session.heard()
    fake.script(fails)
    await chat.failure()
    assert await chat.attach() == "The build is done."


async def test_quiet_does_not_end_a_turn_with_an_open_tool_or_question(chat, session):
    await session.start_tool("1", "deploy")
    await session.heard()
    turn = asyncio.create_task(chat.attach())
    await chat.first(Tool)
    assert not (await asyncio.wait([turn], timeout=4 * QUIET))[0]
    asking = asyncio.create_task(session.ask("2", title="push"))
    ask = await chat.first(Ask)
    await session.end_tool("1")
    assert not (await asyncio.wait([turn], timeout=4 * QUIET))[0]
    await chat.agent.decide(chat.request, ask.id, approved=True)
    assert (await asking, await turn, chat.events[-1]) == ("allow_once", "", Silent())


async def test_a_tool_that_outlasts_its_turn_is_work_until_it_ends(chat, fake, host):
    fake.script(starts_work)
    await chat.say()
    assert chat.of(Work) == [Work("w", "make")]
    await fake.prompts[0].end_tool("w", "in_progress")
    await chat.say()
    assert not chat.of(Work)
    assert not host.holds["s1"].stirred.is_set()
    await fake.prompts[0].end_tool("w")
    await host.holds["s1"].stirred.wait()
    await chat.attach()
    assert chat.events == [Work("w", "make", "done"), Silent()]


async def test_a_death_is_reported_after_the_work_that_it_ended(chat, fake, host):
    fake.script(starts_work)
    events = chat.agent.run(chat.turn())
    while not isinstance(await anext(events), Work):
        pass
    fake.processes[0].body.kill()
    await until(lambda: host.warnings)
    assert not host.holds["s1"].released.is_set()  # The work has yet to be stored.
    async for _ in events:
        pass
    assert host.holds["s1"].died


async def test_a_denied_tool_is_not_taken_for_work(chat, fake):
    async def is_denied(prompt):
        await prompt.start_tool("1", "rm")
        await prompt.ask("1")

    fake.script(is_denied)
    turn = chat.begin()
    await chat.agent.decide(chat.request, (await chat.first(Ask)).id, approved=False)
    await turn
    assert not chat.of(Work)


async def test_there_is_nothing_to_attach_to_after_a_restart(chat, session, build):
    await chat.restart(build)
    await chat.failure(kind=AgentInterrupted, mode="attach")


async def test_the_buffer_has_a_limit(build, fake, host):
    host.limits = Limits(body=10_000)
    chat = Chat(await build())
    await chat.say()
    for _ in range(20):
        await fake.prompts[0].say("x" * 1000)
    await fake.prompts[0].heard()
    assert "limits.body" in (await chat.failure(mode="attach")).reason
    assert await chat.say("next") == "re: next"


async def test_an_idle_process_is_reaped_and_comes_back_with_its_memory(build, fake, host):
    chat = Chat(await build(reap_after=0.05))
    await chat.say()
    await host.holds["s1"].released.wait()
    assert host.holds["s1"].died is False
    await until(lambda: not fake.alive())
    assert await chat.say("again") == "re: again"
    assert len(fake.sessions()) == 1


async def test_open_work_keeps_a_process_up_to_the_work_timeout(build, fake, host):
    agent = await build(reap_after=0.05)
    fake.script(starts_work)
    await Chat(agent, "working").say()
    await Chat(agent, "idle").say()
    await fake.until(lambda: "close" in fake.calls)
    assert fake.processes[0].loaded == {fake.prompts[0].id}
    assert not host.holds["working"].released.is_set()
    host.work_timeout = 0
    await until(lambda: not fake.alive())
    assert host.holds["working"].died is False


async def test_a_revoked_conversation_is_cancelled_and_heard_no_more(chat, fake, host):
    fake.script(starts_work)
    await chat.say()
    await Chat(chat.agent, "s2").say()
    host.holds["s1"].revoke()
    await fake.prompts[0].say("Anyone?")
    await fake.prompts[0].heard()
    await fake.until(lambda: "close" in fake.calls)
    assert fake.calls[-2:] == ["cancel", "close"]
    assert not host.holds["s1"].stirred.is_set()
