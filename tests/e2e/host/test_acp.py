"""An ACP agent behind a host: its conversations, its own turns and its background work."""

import asyncio

import pytest

from tests.fakes.acp_agent import is_alive, reply
from tests.unit.agents.acp.helpers import keeps_then_hangs, until
from turnkeeper.core.rules.recovery import MAX_RESUMES


@pytest.fixture
async def host(hosts, fake):
    return await hosts({"type": "acp", "command": fake.command, "quiet_after": 0.1})


async def starts_work(prompt):
    await prompt.start_tool("w", "nightly build")
    await reply(prompt)


async def has_work(gateway):
    def is_known():
        runners = gateway.gateway._engine.scheduler.runners
        sessions = [each.known.session for each in runners if each.known]
        return [it for it in sessions if it.work and not it.turn and not it.work[0].lost]

    await until(is_known)


async def test_a_turn_that_the_agent_starts_reaches_the_chat_once(
    either_store, host, embed, fake, replies
):
    gateway = await embed()
    await gateway.ask("m1")
    await gateway.idle()
    await gateway.stop()
    await fake.prompts[0].say("While you were away.")
    await gateway.start()
    await replies.until_answers(2)
    if either_store:
        await embed("second")
        await until(lambda: len(host.host._keeper._conversations.watchers) == 2)
    await fake.prompts[0].say("And more.")
    await replies.until_answers(3)
    await gateway.idle()
    assert replies.answers() == ["re: hello", "While you were away.", "And more."]
    assert (len(fake.prompts), len(fake.processes), replies.notices()) == (1, 1, [])
    async with gateway.store() as store:
        assert len(await store.find("chat:c1", 10)) == 3


async def test_background_work_outlives_any_number_of_restarts_in_silence(
    host, embed, fake, replies
):
    fake.script(starts_work)
    gateway = await embed()
    await gateway.ask("m1", "build")
    for _ in range(MAX_RESUMES + 2):
        await gateway.idle()
        await gateway.restart()
        await has_work(gateway)
    assert (len(fake.prompts), len(replies.requests)) == (1, 1)

    await host.stop()
    await host.start()
    await replies.until_answers(2)
    assert "nightly build" in fake.prompts[1].text


async def test_work_is_still_known_after_a_later_turn_was_attached_to(host, embed, fake, replies):
    go_on = asyncio.Event()

    async def later(prompt):
        await go_on.wait()
        await reply(prompt)

    fake.script(starts_work, later)
    gateway = await embed()
    await gateway.ask("m1", "build")
    await gateway.post("m2", "wait")
    await fake.until(lambda: len(fake.prompts) == 2)
    await gateway.restart()
    go_on.set()
    assert await gateway.outcome("m2") == "answered"
    fake.processes[0].body.kill()
    await replies.until_answers(3)
    assert "nightly build" in fake.prompts[2].text


async def test_work_that_dies_with_the_agents_process_is_continued(host, embed, fake, replies):
    fake.script(starts_work)
    gateway = await embed()
    await gateway.ask("m1", "build")
    await gateway.idle()
    fake.processes[0].body.kill()
    await replies.until_answers(2)
    assert "nightly build" in fake.prompts[1].text


async def test_work_that_began_and_died_while_the_gateway_was_away_is_continued(
    host, embed, fake, replies
):
    go_on = asyncio.Event()

    async def later(prompt):
        await go_on.wait()
        await starts_work(prompt)

    gateway = await embed()
    await gateway.ask("m0")
    fake.script(later)
    await gateway.post("m1", "build")
    await fake.until(lambda: len(fake.prompts) == 2)
    await gateway.stop()
    go_on.set()
    [conversation] = host.host._keeper._conversations.values()
    await until(lambda: conversation.job.end)
    fake.processes[0].body.kill()
    await until(lambda: not conversation.hold)
    await gateway.start()
    await replies.until_answers(3)
    assert "nightly build" in fake.prompts[2].text


async def test_new_lets_the_session_go_after_a_restart(host, embed, fake):
    gateway = await embed()
    await gateway.ask("m1")
    await gateway.restart()
    await gateway.ask("m2", "/new")
    await until(lambda: not is_alive(fake.processes[0].body))
    assert await gateway.ask("m3", "again") == ("answered", ["re: again"])
    assert fake.prompts[1].id != fake.prompts[0].id


async def test_a_prompt_that_the_agent_kept_is_continued_by_the_next_host(host, embed, fake):
    fake.script(keeps_then_hangs)
    gateway = await embed()
    await gateway.post("m1", "deploy")
    first = await fake.held()
    await host.stop()
    assert not fake.alive()
    await host.start()
    assert await gateway.outcome("m1") == "answered"
    assert (fake.prompts[1].id, fake.prompts[1].is_continuation) == (first.id, True)
