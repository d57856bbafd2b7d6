"""A bot that knows nothing of the gateway: a webhook that waits, and an API root."""

import asyncio

import aiohttp
import pytest

from tests.e2e.harness import eventually
from tests.e2e.relay.test_with_serve import steps_of
from tests.e2e.relay.toy import TOKEN, Client
from turnkeeper.bots.protocol import derived_secret


@pytest.fixture
def call(http):
    return Client(http, on_serve=False)


async def test_a_call_belongs_to_the_open_turn_of_its_chat(
    front, agent, call, platform, either_store
):
    async def dies_once(update):
        await call("post", text="Thinking…")
        await call("post", text="Elsewhere", chat="c2")
        if len(agent.calls) == 1:
            return await update.cut()
        await call("edit", id=0, text="Done")
        return await update.status(200)

    agent.behaviour = dies_once
    gateway = await front(agent.url, call)
    await platform.say("m1")
    assert await gateway.outcome("m1") == "answered"
    await call("post", text="Thinking…")

    assert platform.messages == ["Done", "Elsewhere", "Elsewhere", "Thinking…"]
    assert agent.requests == [{"text": "hello"}] * 2
    assert agent.calls[0].headers["X-Toy-Secret"] == derived_secret(TOKEN)


@pytest.mark.parametrize("status", [200, 500])
async def test_a_refused_send_has_the_turn_replayed_at_no_cost(
    front, agent, call, platform, status, monkeypatch
):
    async def works(update):
        try:
            await call("post", text="First")
            await call("post", text="Second")
        except aiohttp.ClientResponseError:
            return await update.status(status)
        return await update.status(200)

    agent.behaviour = works
    monkeypatch.setattr("turnkeeper.core.rules.turns.MAX_AGENT_BACKOFF", 0.01)
    platform.script.extend([None, 429, 502])
    gateway = await front(agent.url, call, recovery={"max_attempts": 1})
    await platform.say("m1")

    assert await gateway.outcome("m1") == "answered"
    assert (platform.messages, platform.notices, len(agent.calls)) == (["First", "Second"], [], 3)


async def test_a_handlers_own_second_try_takes_the_place_of_its_first(front, agent, call, platform):
    async def insists(update):
        with pytest.raises(aiohttp.ClientResponseError):
            await call("post", text="Hello")
        await call("post", text="Hello")
        await update.status(200)

    agent.behaviour = insists
    platform.script.append(429)
    gateway = await front(agent.url, call)
    await platform.say("m1")
    assert (await gateway.outcome("m1"), len(agent.calls)) == ("answered", 1)


@pytest.mark.parametrize(("status", "script"), [(500, []), (200, [400])])
async def test_a_failure_or_a_send_that_was_rejected_earns_a_notice(
    front, agent, call, platform, status, script
):
    async def fails(update):
        await asyncio.gather(*(call("post", text="*") for _ in script), return_exceptions=True)
        await update.status(status)

    agent.behaviour = fails
    platform.script.extend(script)
    gateway = await front(agent.url, call)
    await platform.say("m1")
    assert (await gateway.outcome("m1"), len(agent.calls)) == ("failed", 1)
    assert await platform.until(lambda: platform.notices)


async def test_a_call_in_the_bots_response_is_made(front, agent, platform):
    agent.behaviour = lambda update: update.json({"text": "In the response"})
    gateway = await front(agent.url)
    await platform.say("m1")
    assert (await gateway.outcome("m1"), platform.messages) == ("answered", ["In the response"])


async def test_a_bot_that_answers_before_it_acts_shows_in_health(front, agent, call, platform):
    agent.behaviour = lambda update: update.status(200)
    gateway = await front(agent.url, call)
    statuses = []
    for id in "abc":
        await platform.say(id)
        await gateway.outcome(id)
        for _ in range(2):
            await call("post", text="Late")
        statuses.append((await gateway.health())["status"])
    assert statuses == ["ok", "ok", "degraded"]

    async def in_time(update):
        await call("post", text="In time")
        await update.status(200)

    agent.behaviour = in_time
    for id in "def":
        await platform.say(id)
    await gateway.idle()
    assert (await gateway.health())["status"] == "ok"


@pytest.mark.parametrize("end", ["away", "timed out"])
async def test_a_turn_that_is_not_running_claims_no_call(front, agent, call, platform, end):
    async def has_no_note():
        async with gateway.store() as store:
            return not await store.all_state("open-turns:toy/c1")

    if end == "away":
        agent.behaviour = lambda update: update.status(503, headers={"Retry-After": "60"})
    else:
        agent.behaviour = lambda update: update.hang()
    gateway = await front(agent.url, call, turns={"idle_timeout": 60 if end == "away" else 0.3})
    await platform.say("m1")
    if end == "away":
        await gateway.timeline("m1", lambda entries: "deferred" in [it.event for it in entries])
    else:
        await gateway.notified("m1")
    await eventually(has_no_note)
    await call("post", text="From a job")
    assert not await steps_of(gateway, "m1")


async def test_an_agent_that_takes_a_bots_place_answers_only_who_addressed_it(
    front, agent, platform
):
    agent.behaviour = lambda update: update.status(503)
    gateway = await front(agent.url)
    await platform.say("m1", "small talk", chat="group", in_group=True, addressed=False)
    await platform.say("m2", "button:7", chat="c2", is_press=True, expires_in=600)
    await platform.say("m3", "a question", chat="c3")
    await gateway.stop()
    gateway.configure(agents={"default": {"type": "echo", "url": None}})
    await gateway.start()
    outcomes = [await gateway.outcome(id) for id in ("m1", "m2", "m3")]
    assert outcomes == ["failed", "failed", "answered"]
    await gateway.notified("m2")
    assert sorted(part.route.chat for part in platform.notices) == ["c2", "c3"]


async def test_who_wrote_before_a_bot_took_over_is_told_to_try_again(front, agent, platform):
    agent.behaviour = lambda update: update.status(503)
    gateway = await front(agent.url, agents={"default": {"type": "http"}})
    await platform.say("m1", update=None)
    await gateway.stop()
    gateway.configure(agents={"default": {"type": "bot"}})
    await gateway.start()
    await gateway.notified("m1")
    assert platform.notices[-1].text.endswith("Please try again.")
    assert not platform.notices[-1].buttons
