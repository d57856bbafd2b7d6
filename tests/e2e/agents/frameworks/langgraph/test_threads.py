"""The conversation's state: in our store or the graph's own, across turns, failures and retries."""

import asyncio
import json
import operator
import random
import re
from base64 import b64encode
from dataclasses import dataclass
from typing import Annotated, TypedDict

import aiosqlite
import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

from tests.e2e.agents.frameworks.apps.langgraph import chat_model, hand_made, prebuilt
from tests.e2e.agents.frameworks.langgraph.graphs import chain, effect, says
from tests.e2e.agents.frameworks.matrix import answer_of
from tests.e2e.behaviours import NOTICES
from turnkeeper_adapters.agents.frameworks.langgraph.threads import Thread

both_stores = pytest.mark.parametrize("own", [lambda: None, InMemorySaver], ids=["ours", "own"])


@dataclass
class Basket:
    items: int


def extended(state, writes):
    return state + [item for write in writes for item in write]


class Shopping(MessagesState):
    basket: Basket
    trail: Annotated[list, DeltaChannel(extended)]


def noise(size, seed=1):
    return b64encode(random.Random(seed).randbytes(size * 3 // 4)).decode()


@both_stores
async def test_all_of_the_state_lasts(shop, own):
    class Visits(MessagesState):
        visits: Annotated[int, operator.add]

    def add(state: Shopping):
        return {"basket": Basket(state.get("basket", Basket(0)).items + 1), "trail": ["add"]}

    async def tell(state: Shopping):
        await effect("wait")
        return says(f"{state['basket']} {state['trail']}", trail=["tell"])

    def visit(state):
        return says(f"visit {state['visits']}", visits=1)

    graph = chain(add, tell, state=Shopping).add_edge("tell", "inner")
    graph.add_node("inner", chain(visit, state=Visits).compile(checkpointer=True))
    await shop.open(graph.compile(own()))
    await shop.say("one")
    answer = await shop.end_of(await shop.cut_in("wait", "two", times=2))
    assert answer == "Basket(items=2) ['add', 'tell', 'add']\n\nvisit 1"
    await shop.say("/new")
    assert await shop.say("three") == "Basket(items=1) ['add']\n\nvisit 0"


@pytest.mark.slow
async def test_a_graph_may_rewrite_earlier_turns(shop, model):
    def forget(state):
        return {"messages": [RemoveMessage(it.id) for it in state["messages"] if it.text == "pin"]}

    await shop.open(hand_made().add_node(forget, defer=True).add_edge("chat", "forget"))
    for text in ("one", "pin", "three"):
        await shop.say(text)
    assert model.calls[-1].prompts == ["one", "three"]


async def test_messages_need_no_ids(shop):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    def count(state):
        return {"messages": [("ai", str(len(state["messages"])))]}

    await shop.open(chain(count, state=Plain))
    assert [await shop.say("hello") for _ in range(2)] == ["1", "3"]


@both_stores
async def test_a_turn_stores_what_it_adds_and_not_the_conversation(shop, own):
    async def add(state):
        count = len(state["messages"])
        if state["messages"][-1].text == "begin":
            return {"messages": [*(HumanMessage(noise(2000, n)) for n in range(100)), ("ai", "ok")]}
        if count == 103 + 20:
            await effect("wait")
        return says(noise(100, -count))

    def route(state):
        return END if len(state["messages"]) in (102, 130) else "inner"

    graph = StateGraph(MessagesState).add_node("inner", chain(add).compile())
    graph.add_edge(START, "inner").add_conditional_edges("inner", route)
    await shop.open(graph.compile(own()))
    await shop.say("begin")
    shop.model.held_tools = {"wait"}
    second = await shop.post("go on")
    await shop.model.until(lambda: shop.model.acts)
    sizes = [len(body) for body in await shop.steps(second)]
    assert len(sizes) > 100
    assert max(sizes) < 3000


@both_stores
@pytest.mark.slow
async def test_files_go_in_and_only_their_names_are_kept(shop, model, own):
    files = [
        {"name": name, "media_type": kind, "data": b64encode(noise(20_000, name).encode()).decode()}
        for name, kind in [
            ("a.png", "image/png"),
            ("b.pdf", "application/pdf"),
            ("c", "text/plain"),
        ]
    ]
    contents = [files[0]["data"], files[1]["data"], noise(20_000, "c")]
    model.holds = lambda call: call.number == 1
    await shop.open(prebuilt(own()))
    first = await shop.post("Do refund", attachments=files)
    await model.until(lambda: len(model.calls) == 2)
    assert sum(map(len, await shop.steps())) < 15_000
    await shop.deploy()
    assert await shop.end_of(first) == answer_of("refund ok 1")
    assert all(content in json.dumps(model.calls[-1].body) for content in contents)

    await shop.goes_on_with_files(contents)
    assert re.search(r"a\.png.*b\.pdf", model.calls[-1].prompts[0], re.DOTALL)


async def test_the_latest_turns_are_kept_whole(shop, model):
    await shop.open(hand_made(), history=2)
    for text in ("one", "Do refund", "three", "four"):
        await shop.say(text)
    roles = " ".join(message["role"] for message in model.calls[-1].messages)
    assert roles == "user assistant tool assistant user assistant user"


@pytest.mark.slow
async def test_a_conversation_that_outgrows_the_model_loses_its_older_half(shop, model):
    await shop.open(hand_made())
    for text in "abcd":
        await shop.say(text)
    model.behaviour = lambda call: call.overflow() if call.prompts[3:] else call.answer("Fits.")
    assert await shop.say("e") == "Fits."
    assert model.calls[-1].prompts == ["c", "d", "e"]


@pytest.mark.slow
async def test_a_resumed_turn_can_lose_the_older_half_too(shop, model):
    await shop.open(hand_made())
    for text in "abcd":
        await shop.say(text)
    last = await shop.held_at("e", 0)
    model.behaviour = lambda call: call.overflow() if call.prompts[3:] else call.answer("Fits.")
    await shop.deploy()
    assert await shop.end_of(last) == "Fits."


@pytest.mark.slow
async def test_a_state_that_outgrows_its_limit_loses_turns_and_then_says_so(shop):
    class Hoard(MessagesState):
        hoard: Annotated[str, operator.add]

    def keep(state):
        count, text = len(state["messages"]), state["messages"][-1].text
        more = noise(10_000, len(state["hoard"])) if text == "hoard" else ""
        return says(str(count), hoard=more)

    await shop.open(chain(keep, state=Hoard), limits={"step_data": 60_000})
    counts = [int(await shop.say(noise(6000, n))) for n in range(8)]
    assert counts[:3] == [1, 3, 5]
    assert counts[-1] < 15
    while (await shop.say("hoard")).isdigit():
        pass
    assert "limits.step_data" in str(await shop.gateway.timeline(f"m{shop._sent}"))


@pytest.mark.slow
async def test_a_state_that_cannot_be_stored_is_named(shop):
    await shop.open(chain(lambda state: says("ok", basket=object()), state=Shopping))
    assert await shop.say("hello") == NOTICES["failed"]
    assert "LangGraph's serializer cannot store" in str(await shop.gateway.timeline("m1"))


@pytest.mark.parametrize("state", ["not packed", 7, "KLUv/QBYAQAA"])
@pytest.mark.slow
async def test_a_damaged_thread_goes_on_as_plain_words(shop, model, monkeypatch, state):
    await shop.open(hand_made())
    with monkeypatch.context() as patch:
        patch.setattr(Thread, "close", lambda thread: thread._attempt.remember(True, state))
        answer = await shop.say("Do refund")
    for _ in range(2):
        assert await shop.say("Thanks") == "Noted."
    contents = [message["content"] for message in model.calls[-1].messages]
    assert contents == ["Do refund", answer, "Thanks", "Noted.", "Thanks"]


@pytest.mark.slow
async def test_another_frameworks_conversation_is_taken_over(shop, model, pydantic_shop):
    await shop.open(pydantic_shop.agent(), type=pydantic_shop.type)
    answer = await shop.say("Do refund")
    await shop.deploy(hand_made(), type="langgraph")
    assert await shop.say("Thanks") == "Noted."
    assert [it["content"] for it in model.calls[-1].messages] == ["Do refund", answer, "Thanks"]


@pytest.mark.slow
async def test_its_own_async_checkpointer_has_the_thread_under_the_sessions_id(shop, tmp_path):
    graphs = []

    def session(state, runtime):
        return says(runtime.context["session"])

    async with aiosqlite.connect(tmp_path / "threads.db") as connection:

        async def make():
            graphs.append(chain(session).compile(AsyncSqliteSaver(connection)))
            return graphs[0]

        await shop.open(make, context=lambda request: {"session": request.session_id})
        thread = {"configurable": {"thread_id": await shop.say("one")}}
        await graphs[0].aupdate_state(thread, says("From outside."))
        id = await shop.say("two")
        messages = (await graphs[0].aget_state(thread)).values["messages"]
    assert [it.text for it in messages] == ["one", id, "From outside.", "two", id]


@pytest.mark.slow
async def test_a_cut_after_the_write_to_its_own_checkpointer_doubles_nothing(shop, model):
    class Slow(InMemorySaver):
        has_written = asyncio.Event()

        async def aput(self, *arguments):
            await super().aput(*arguments)
            if len(model.calls) == 2 and not self.has_written.is_set():
                self.has_written.set()
                await asyncio.Event().wait()

    await shop.open(hand_made().compile(Slow()))
    await shop.say("one")
    second = await shop.post("two")
    await Slow.has_written.wait()
    await shop.deploy()
    assert await shop.end_of(second) == "Noted."
    await shop.say("three")
    assert [call.prompts for call in model.calls[1:]] == [["one", "two"], ["one", "two", "three"]]


@both_stores
@pytest.mark.parametrize("status", [400, 500], ids=["afresh", "replayed"])
@pytest.mark.slow
async def test_a_retry_keeps_later_turns_and_repeats_no_tool(shop, model, own, status):
    async def fails_at_last(call):
        await (call.error(status, "No.") if call.number else model.follow_plan(call))

    model.behaviour = fails_at_last
    await shop.open(hand_made().compile(own()))
    assert await shop.say("Do refund") == NOTICES["failed"]
    model.behaviour = lambda call: call.answer("Noted.")
    assert await shop.say("Thanks") == "Noted."
    await shop.replies.until(shop.replies.answers)
    model.behaviour = model.follow_plan
    assert "refund ok 1" in await shop.retry()
    assert model.acted == ["refund"]
    await shop.say("Bye")
    endings = [prompt.split()[-1] for prompt in model.calls[-1].prompts]
    assert endings == ["Thanks", "refund", "Bye"]


@pytest.mark.slow
async def test_a_retry_gets_past_the_recursion_limit(shop, model):
    await shop.open(hand_made().compile().with_config(recursion_limit=4))
    assert await shop.say("Do refund, notify, notify") == NOTICES["failed"]
    model.behaviour = lambda call: call.answer(call.prompts[-1])
    assert "refund ok 1" in await shop.retry()


@pytest.mark.slow
async def test_a_stored_response_that_a_later_node_fails_on_is_asked_for_again(shop, model):
    async def ask(state):
        return {"messages": [await chat_model().ainvoke(state["messages"])]}

    async def parse(state):
        await effect("wait")
        return says(f"= {int(state['messages'][-1].text)}")

    await shop.open(chain(ask, parse))
    model.behaviour = lambda call: call.answer("7" if model.acts else "seven")
    assert await shop.end_of(await shop.cut_in("wait", "hello")) == NOTICES["failed"]
    assert await shop.retry() == "7\n\n= 7"
