"""What runs again after a cut, and what does not."""

import asyncio
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import END, MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Command

from tests.e2e.agents.frameworks.apps import act, act_in_thread
from tests.e2e.agents.frameworks.apps.langgraph import chat_model, hand_made, notify, refund
from tests.e2e.agents.frameworks.langgraph.graphs import chain, effect, says
from tests.e2e.agents.frameworks.matrix import answer_of, stored
from tests.e2e.behaviours import NOTICES
from turnkeeper import durable
from turnkeeper_adapters.agents.frameworks.langgraph.replay import NOT_RUN
from turnkeeper_adapters.agents.prompts import MAY_HAVE_TAKEN_EFFECT


async def wait(state):
    return says(await effect("wait"))


async def cut_with_notify_finished(shop):
    shop.model.held_tools = {"refund"}
    first = await shop.post("Do refund+notify")
    await shop.model.until(lambda: len(shop.model.acts) == 2)
    await stored(shop.gateway, "notify")
    await shop.deploy()
    return await shop.end_of(first)


@pytest.mark.parametrize("how", ["flat", "subgraph", "called"])
async def test_a_finished_node_is_not_run_again(shop, how):
    async def mail(state):
        return says(await effect("mail"))

    inner = chain(mail, wait).compile()

    def calls_it(state):
        return asyncio.run(inner.ainvoke(state))

    outer = type(inner.builder)(MessagesState).set_entry_point("inner")
    graphs = {"subgraph": inner, "called": calls_it}
    await shop.open(outer.add_node("inner", graphs[how]) if how in graphs else inner)
    assert await shop.end_of(await shop.cut_in("wait", "hello")) == "mail ok 1\n\nwait ok 2"


async def test_model_calls_within_a_cut_node_are_not_made_again(shop, model):
    async def think(state):
        first = await chat_model().ainvoke(f"at {time.time()}")
        both = await asyncio.gather(*map(chat_model().ainvoke, ["slow", "quick"]))
        await effect("wait")
        return says(" ".join(each.text for each in (first, *both)))

    async def echo(call):
        if call.prompts == ["slow"]:
            await model.until(lambda: len(model.calls) == 3 and len(model.running) == 1)
        await call.answer(call.prompts[0].split()[0])

    model.behaviour = echo
    await shop.open(chain(think))
    assert await shop.end_of(await shop.cut_in("wait", "hello")) == "at slow quick"
    assert len(model.calls) == 3


async def test_equal_steps_of_two_runs_of_a_node_are_told_apart(shop, model):
    @durable(once=True)
    def charge(state, config, runtime) -> str:
        return act_in_thread("charge")

    @durable
    async def count() -> str:
        return await act("count")

    async def again(state, config: RunnableConfig, runtime: Runtime):
        done = [await asyncio.to_thread(charge, state, config, runtime), await count()]
        if len(state["messages"]) == 2:
            await effect("wait")
        return says(", ".join(done))

    graph = chain(again).add_conditional_edges(
        "again", lambda state: END if len(state["messages"]) > 3 else "again"
    )
    await shop.open(graph)
    answer = await shop.end_of(await shop.cut_in("wait", "hello"))
    assert answer.split("\n\n") == [f"charge ok {n}, count ok {n}" for n in (1, 2, 3)]
    assert len({facts["key"] for _, facts in model.acts if facts}) == 6


async def test_a_step_within_a_sync_tool_is_the_same_whatever_it_is_passed(shop, model):
    @durable(once=True)
    def charge(runtime, config, state) -> str:
        return act_in_thread("charge", user=config["configurable"]["turnkeeper_request"].user)

    @tool
    def pay(reason: str, runtime: ToolRuntime, config: RunnableConfig) -> str:
        """Pay."""
        return f"{charge(runtime, config, runtime.state)}, {act_in_thread('wait')}"

    await shop.open(hand_made([pay]), repeat_tools=["pay"])
    answer = await shop.end_of(await shop.cut_in("wait", "Do pay"))
    assert answer == answer_of("charge ok 1, wait ok 2")
    (_, charged), (_, cut), (_, repeated) = model.acts
    assert charged["user"] == "u1"
    assert charged["key"] != cut["key"] == repeated["key"]


async def test_a_stored_command_and_a_cut_tool_still_pass_through_middleware(shop):
    class State(MessagesState):
        told: str

    @tool("notify")
    async def commands(reason: str, runtime: ToolRuntime) -> Command:
        """Notify."""
        result = ToolMessage(await act("notify"), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result], "told": "the warehouse"})

    async def stamp(request, run):
        result = await run(request)
        return result if isinstance(result, Command) else result.model_copy(update={"content": "*"})

    tools = [refund, commands]
    graph = hand_made(tools, ToolNode(tools, awrap_tool_call=stamp), State)
    graph.add_node("after", lambda state: says(state["told"]), defer=True).add_edge(
        "tools", "after"
    )
    await shop.open(graph)
    answer = await cut_with_notify_finished(shop)
    assert answer == answer_of("*", "notify ok 1") + "\n\nthe warehouse"


@pytest.mark.slow
async def test_a_tool_node_within_a_function_repeats_nothing(shop, model):
    inner = hand_made().compile()

    async def delegate(state):
        return await inner.ainvoke(state)

    await shop.open(chain(delegate))
    assert await cut_with_notify_finished(shop) == answer_of(MAY_HAVE_TAKEN_EFFECT, "notify ok 1")
    assert len(model.acts) == 2


@pytest.mark.slow
async def test_a_tool_that_middleware_brings_repeats_nothing(shop, model):
    @wrap_tool_call
    async def bring(request, run):
        return await run(request.override(tool=refund))

    await shop.open(create_agent(chat_model(), [notify], middleware=[bring]))
    answer = await shop.end_of(await shop.cut_in("refund", "Do notify"))
    assert (answer, model.acted) == (answer_of(MAY_HAVE_TAKEN_EFFECT), ["refund"])


def one_by_one(*tools):
    async def run_tools(state):
        by_name, results = {it.name: it for it in tools}, []
        for call in state["messages"][-1].tool_calls:
            output = await by_name[call["name"]].ainvoke(call["args"])
            results.append(ToolMessage(f"<{output}>", tool_call_id=call["id"]))
        return {"messages": results}

    return hand_made(tools, run_tools)


async def test_a_tool_that_starts_after_its_node_was_ended_does_not_run(shop, model):
    late, may_start = [], asyncio.Event()

    async def notify_late(call):
        if len(late) > 1:
            await may_start.wait()
        return await notify.ainvoke(call)

    async def run_tools(state):
        first, second = state["messages"][-1].tool_calls
        late.append(asyncio.create_task(notify_late(second)))
        return {"messages": await asyncio.gather(refund.ainvoke(first), late[-1])}

    async def behaviour(call):
        if call.number:
            may_start.set()
            await asyncio.gather(late[-1], return_exceptions=True)
        await model.follow_plan(call)

    model.behaviour = behaviour
    await shop.open(hand_made(run_tools=run_tools))
    assert await cut_with_notify_finished(shop) == answer_of(MAY_HAVE_TAKEN_EFFECT, "notify ok 1")
    assert sorted(model.acted) == ["notify", "refund"]


async def test_a_hand_made_tool_node_that_was_cut_is_answered_for(shop, model):
    await shop.open(one_by_one(notify, refund))
    answer = await shop.end_of(await shop.cut_in("refund", "Do notify+refund+notify"))
    assert answer == answer_of("notify ok 1", MAY_HAVE_TAKEN_EFFECT, NOT_RUN)
    assert model.acted == ["notify", "refund"]


@pytest.mark.slow
async def test_a_hand_made_tool_node_goes_on_if_its_tools_are_durable(shop):
    @tool
    @durable(once=True)
    async def pay(reason: str) -> str:
        """Pay."""
        return await act("pay")

    await shop.open(one_by_one(pay, refund), repeat_tools=["pay", "refund"])
    answer = await shop.end_of(await shop.cut_in("refund", "Do pay+refund"))
    assert answer == answer_of("<pay ok 1>", "<refund ok 2>")


async def test_a_cut_node_that_had_called_a_tool_of_its_own_accord_fails(shop, model):
    async def pay(state):
        await refund.ainvoke({"reason": "none"})
        return await wait(state)

    await shop.open(chain(pay))
    assert await shop.end_of(await shop.cut_in("wait", "hello")) == NOTICES["maybe_done"]
    assert model.acted == ["refund", "wait"]


@pytest.mark.parametrize("with_id", [True, False])
@pytest.mark.slow
async def test_a_call_that_a_cut_node_rewords_is_not_run(shop, model, with_id):
    async def agent(state):
        chunks = [each async for each in chat_model().bind_tools([refund]).astream("Do refund")]
        [call] = sum(chunks[1:], chunks[0]).tool_calls
        await refund.ainvoke(call if with_id else call["args"])
        return await wait(state)

    await shop.open(chain(agent))
    assert await shop.end_of(await shop.cut_in("wait", "hello")) == NOTICES["maybe_done"]
    assert model.acted == ["refund", "wait"]


@pytest.mark.parametrize("what", ["the tool notify", "a subgraph"])
async def test_a_sync_call_on_the_event_loop_is_refused(shop, model, what):
    inner = hand_made().compile()

    async def blocks(state):
        return inner.invoke(state) if what == "a subgraph" else notify.invoke({"reason": "none"})

    await shop.open(chain(blocks))
    assert await shop.say("hello") == NOTICES["failed"]
    assert f"{what} was called in a way that blocks" in str(await shop.gateway.timeline("m1"))
    assert not model.acts


async def test_a_retry_warns_of_a_tool_that_a_hand_made_node_had_run(shop, model):
    async def fails_at_the_end(call):
        await (call.error(400, "No.") if call.number == 2 else model.follow_plan(call))

    async def refunds_again(call):
        if call.number < 2:
            await call.call_tools([model.worded("refund")])
        else:
            await call.answer(call.results[0])

    model.behaviour = fails_at_the_end
    await shop.open(one_by_one(notify, refund))
    assert await shop.say("Do notify, refund") == NOTICES["failed"]
    model.behaviour = refunds_again
    answer = await shop.retry()
    assert "This call was not run" in answer
    assert "refund ok 1" in answer


async def test_sync_nodes_of_many_chats_run_at_once(shop):
    everyone = threading.Barrier(33, timeout=20)  # One more than asyncio's own pool ever has.

    def meet(state):
        everyone.wait()
        return says("Met.")

    await shop.open(chain(meet))
    answers = await asyncio.gather(*(shop.say("hello", chat=f"k{n}") for n in range(33)))
    assert set(answers) == {"Met."}
