"""What Pydantic AI and the Agents SDK do alike, with the real libraries."""

import asyncio
import json
import re
from base64 import b64encode

import pytest
from pydantic import BaseModel

from tests.e2e.agents.frameworks.apps import act
from tests.e2e.agents.frameworks.matrix import answer_of, approval_codes
from tests.e2e.agents.frameworks.shop import AgentsShop, PydanticShop, look_up, refund
from tests.e2e.behaviours import NOTICES
from turnkeeper import Text, Tool, durable
from turnkeeper_adapters.agents.frameworks.base import FrameworkAgent
from turnkeeper_adapters.agents.prompts import DENIED


class Receipt(BaseModel):
    order: int


@pytest.mark.parametrize("responses", [False, True], ids=["completions", "responses"])
async def test_a_replayed_turn_reads_like_an_uncut_one(shop, model, responses):
    async def receipt(reason: str) -> Receipt:
        await act("receipt")
        return Receipt(order=7)

    await shop.open(shop.agent(receipt, refund, responses=responses))
    uncut = await shop.say("Do receipt+refund", chat="other")
    first = await shop.held_at("Do receipt+refund", 1)
    await shop.deploy()

    assert await shop.end_of(first) == uncut.replace("ok 1", "ok 2")
    assert sorted(model.acted) == ["receipt", "receipt", "refund", "refund"]
    assert model.calls[-1].body == model.calls[-2].body
    assert await shop.say("Thanks") == "Noted."
    assert model.calls[-1].prompts == ["Do receipt+refund", "Thanks"]


async def test_text_and_tools_show_as_they_come(shop, monkeypatch):
    run, seen, is_halfway = FrameworkAgent.run, [], asyncio.Event()

    async def spy(agent, request):
        async for event in run(agent, request):
            if isinstance(event, Text | Tool):
                seen.append(event.text if isinstance(event, Text) else event.status)
                if "Half" in seen[-1]:
                    is_halfway.set()
            yield event

    monkeypatch.setattr(FrameworkAgent, "run", spy)
    options = {"output_type": [str, Receipt]} if isinstance(shop, PydanticShop) else {}
    await shop.open(shop.agent(**options))
    await shop.held_at("Do refund", 1)
    await is_halfway.wait()
    assert seen == ["One moment.", "running", "done", "\n\nHalf a thought"]


async def test_a_denial_reaches_the_model_and_is_not_asked_for_again(shop, model, replies):
    model.holds = lambda call: call.number == 1
    await shop.open()
    first = await shop.post("Do erase")
    [code] = await approval_codes(replies)
    assert re.search('erase {"reason": ?"wording 1"}', replies.notices()[0])
    await shop.post(f"/deny {code}")
    await model.until(lambda: len(model.calls) == 2)
    await shop.deploy()
    assert await shop.end_of(first) == answer_of(DENIED)
    assert (await approval_codes(replies), model.acted) == ([code], [])


async def test_files_go_in_and_only_their_names_are_kept(shop, model):
    files = [
        {"name": name, "media_type": kind, "data": b64encode(data).decode()}
        for name, kind, data in [
            ("a.png", "image/png", b"pixels of a cat"),
            ("b.pdf", "application/pdf", b"pages about a cat"),
            ("c.txt", "text/plain", b"words about a cat"),
        ]
    ]
    contents = [files[0]["data"], files[1]["data"], "words about a cat"]
    model.holds = lambda call: call.number == 1
    await shop.open()
    first = await shop.post("Do refund", attachments=files)
    await model.until(lambda: len(model.calls) == 2)
    steps = b"".join(await shop.steps()).decode()
    assert "refund ok 1" in steps
    assert not any(content in steps for content in contents)
    await shop.deploy()
    await shop.end_of(first)
    assert all(content in json.dumps(model.calls[-1].body) for content in contents)

    await shop.goes_on_with_files(contents)
    assert re.search(r"a\.png.*b\.pdf.*c\.txt", model.calls[-1].prompts[0], re.DOTALL)


async def test_the_latest_turns_are_kept_whole_and_new_forgets_them(shop, model):
    await shop.open(history=2)
    for text in ("one", "Do refund", "three", "four"):
        await shop.say(text)
    roles = [message["role"] for message in model.calls[-1].messages]
    assert roles == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
        "user",
    ]
    await shop.say("/new")
    await shop.say("five")
    assert model.calls[-1].prompts == ["five"]


@pytest.mark.slow
async def test_another_framework_takes_over_the_conversation(shop, pydantic_shop, agents_shop):
    other = agents_shop if shop is pydantic_shop else pydantic_shop
    await shop.open()
    answer = await shop.say("Do refund")
    await shop.deploy(other.agent(), type=other.type)
    assert await shop.say("Thanks") == "Noted."
    contents = [message["content"] for message in shop.model.calls[-1].messages]
    assert contents == ["Be brief.", "Do refund", answer, "Thanks"]


@pytest.mark.slow
async def test_a_conversation_that_outgrows_the_model_loses_its_older_half(shop, model):
    await shop.open()
    for text in "abcd":
        await shop.say(text)

    async def small(call):
        await (call.overflow() if len(call.prompts) > 3 else call.answer("Fits."))

    model.behaviour = small
    assert await shop.say("e") == "Fits."
    assert model.calls[-1].prompts == ["c", "d", "e"]


@pytest.mark.slow
async def test_an_outage_after_a_tool_is_waited_out(shop, model):
    refusals = [503, 429]

    async def flaky(call):
        if call.number == 1 and refusals:
            await call.error(refusals.pop(), "Try later.")
        else:
            await model.follow_plan(call)

    model.behaviour = flaky
    await shop.open()
    assert await shop.say("Do refund") == answer_of("refund ok 1")
    events = [entry.event for entry in await shop.gateway.timeline("m1")]
    assert (events.count("deferred"), events.count("agent_error")) == (2, 0)


@pytest.mark.slow
async def test_health_says_when_the_model_is_out_of_reach(shop, model):
    await shop.open()
    await model.stop()
    first = await shop.post("hello")
    await shop.gateway.health(lambda report: "no connection to the model" in str(report))
    await model.start()
    assert await shop.end_of(first) == "Noted."


@pytest.mark.slow
async def test_a_stream_that_breaks_leaves_nothing_in_the_answer(shop, model):
    async def breaks_once(call):
        model.behaviour = model.follow_plan
        await call.begin("Half a thought")
        await call.cut()

    model.behaviour = breaks_once
    await shop.open()
    assert await shop.say("hello") == "Noted."


@pytest.mark.slow
async def test_a_bad_key_is_named(shop, model):
    model.behaviour = lambda call: call.error(401, "Incorrect API key.", "invalid_api_key")
    await shop.open()
    assert await shop.say("hello") == NOTICES["failed"]
    assert "check its API key" in str(await shop.gateway.timeline("m1"))


async def test_a_retry_after_too_many_calls_starts_afresh_and_repeats_no_tool(shop, model):
    await shop.open(max_model_calls=2, repeat_tools=["look_up"])
    assert await shop.say("Do refund, look_up, look_up") == NOTICES["failed"]

    async def forgetful(call):
        if call.number == 0:
            await call.call_tools([model.worded("refund")])
        else:
            await call.answer(call.results[0])

    model.behaviour = forgetful
    assert re.search("not run.*wording 1.*refund ok 1", await shop.retry(), re.DOTALL)
    assert re.search("refund ok 1.*look_up ok 1", model.calls[-1].prompts[-1], re.DOTALL)
    assert model.acted == ["refund", "look_up"]


@pytest.mark.slow
async def test_a_retry_asks_about_no_tool_that_had_finished(shop, model, replies):
    async def fails_at_last(call):
        await (call.error(400, "No.") if call.number else model.follow_plan(call))

    model.behaviour = fails_at_last
    await shop.open()
    first = await shop.post("Do erase")
    [code] = await approval_codes(replies)
    await shop.post(f"/approve {code}")
    assert await shop.end_of(first) == NOTICES["failed"]
    model.behaviour = model.follow_plan
    assert "erase ok 1" in await shop.retry()
    assert (await approval_codes(replies), model.acted) == ([code], ["erase"])


async def test_structured_output_is_json_and_a_retry_gets_past_a_malformed_one(shop, model):
    def giving(output):
        async def behaviour(call):
            if isinstance(shop, PydanticShop):
                await call.call_tools([(model.worded("")[0], "final_result", output)])
            else:
                await call.answer(output)

        return behaviour

    await shop.open(shop.agent(output_type=Receipt))
    model.behaviour = giving('{"order": "soon"}')
    assert await shop.say("hello") == NOTICES["failed"]
    model.behaviour = giving('{"order":7}')
    assert json.loads(await shop.retry()) == {"order": 7}
    assert json.loads(await shop.say("again")) == {"order": 7}


async def test_a_deploy_may_remove_a_tool_that_the_turn_has_used(shop, model):
    await shop.open()
    first = await shop.held_at("Do refund", 1)
    model.behaviour = lambda call: call.answer(json.dumps(call.messages))
    await shop.deploy(shop.agent(look_up))
    assert "refund ok 1" in await shop.end_of(first)
    assert model.acted == ["refund"]


@pytest.mark.slow
@pytest.mark.parametrize("is_own", [False, True], ids=["request", "own"])
async def test_a_durable_tool_gets_its_context_and_is_one_step_in_every_attempt(shop, is_own):
    if isinstance(shop, AgentsShop):
        from agents import RunContextWrapper as Context
    else:
        from pydantic_ai import RunContext as Context

    @durable(once=True)
    async def charge(ctx, reason: str) -> str:
        given = ctx.context if isinstance(shop, AgentsShop) else ctx.deps
        return await act("charge", user=given["name"] if is_own else given.user)

    async def pay(ctx: Context[object], reason: str) -> str:
        return f"{await charge(ctx, reason)}, {await act('wait')}"

    shop.model.held_tools = {"wait"}
    context = (lambda request: {"name": request.user, "try": request.attempt}) if is_own else None
    await shop.open(shop.agent(pay), repeat_tools=["pay"], context=context)
    first = await shop.post("Do pay")
    await shop.model.until(lambda: "wait" in shop.model.acted)
    await shop.deploy()
    assert await shop.end_of(first) == answer_of("charge ok 1, wait ok 2")
    assert shop.model.acts[0][1]["user"] == "u1"


@pytest.mark.slow
async def test_a_tool_may_itself_be_durable(shop):
    if isinstance(shop, AgentsShop):
        from agents import RunContextWrapper as Context
    else:
        from pydantic_ai import RunContext as Context

    @durable
    async def pay(ctx: Context[object], reason: str) -> str:
        return await act("pay")

    await shop.open(shop.agent(pay))
    assert await shop.say("Do pay, pay") == answer_of("pay ok 1", "pay ok 2")
    assert len({facts["key"] for _, facts in shop.model.acts}) == 2


@pytest.mark.slow
async def test_stop_ends_the_tool_that_is_running(shop, model):
    began, ended = asyncio.Event(), asyncio.Event()

    async def linger(reason: str) -> str:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    await shop.open(shop.agent(linger, refund))
    await shop.post("Do linger, refund")
    await began.wait()
    await shop.say("/stop")
    await ended.wait()
    assert await shop.say("Thanks") == "Noted."
    assert (len(model.calls), model.acted) == (2, [])


@pytest.mark.slow
async def test_a_file_that_the_model_refuses_is_left_out(shop, model):
    async def blind(call):
        if "image_url" in str(call.body):
            await call.error(400, "Image input is not supported.")
        else:
            await call.answer(call.prompts[-1])

    model.behaviour = blind
    await shop.open()
    picture = {"name": "a.png", "media_type": "image/png", "data": "AAAA"}
    assert "a.png (image/png). Its content cannot" in await shop.say("See", attachments=[picture])


@pytest.mark.slow
async def test_a_tool_that_exits_costs_only_its_turn(shop):
    async def leave(reason: str) -> str:
        raise SystemExit(1)

    await shop.open(shop.agent(leave))
    assert await shop.say("Do leave") == NOTICES["failed"]
    assert await shop.say("hello") == "Noted."
