"""Each call of a model is counted once, with the real libraries."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from tests.e2e.agents.frameworks.apps import langgraph as graphs
from tests.e2e.agents.frameworks.langgraph.graphs import chain, says
from tests.e2e.agents.usage import spent
from tests.fakes.collector import Collector
from tests.fakes.openai_server import TOKENS_IN, TOKENS_OUT


def calls(number):
    return [number * TOKENS_IN, number * TOKENS_OUT]


def chat_model():
    url = graphs.model_url()
    return ChatOpenAI(model="test-model", base_url=url, api_key="not-a-key", stream_usage=True)


async def assert_replays_are_free(shop, agent):
    await shop.open(agent)
    message = await shop.held_at("Do look_up, refund", 2)
    await shop.deploy()
    await shop.end_of(message)
    assert await spent(shop.gateway, message) == {1: calls(2), 2: calls(1)}


@pytest.mark.parametrize("responses", [False, True], ids=["completions", "responses"])
async def test_pydantic_ai(pydantic_shop, responses):
    await assert_replays_are_free(pydantic_shop, pydantic_shop.agent(responses=responses))


@pytest.mark.parametrize("responses", [False, True], ids=["completions", "responses"])
async def test_the_agents_sdk(agents_shop, responses):
    from agents import ModelSettings

    settings = ModelSettings(include_usage=True)
    agent = agents_shop.agent(responses=responses, model_settings=settings)
    await assert_replays_are_free(agents_shop, agent)


async def test_a_prebuilt_graph(graph_shop):
    await assert_replays_are_free(graph_shop, create_agent(chat_model(), graphs.TOOLS))


async def test_a_node_that_runs_again_pays_only_for_its_new_calls(graph_shop):
    async def work(state):
        await asyncio.to_thread(chat_model().invoke, "first")
        await chat_model().ainvoke("second")
        return says("Done")

    model = graph_shop.model
    await graph_shop.open(chain(work))
    model.holds = lambda call: call.prompts == ["second"]
    message = await graph_shop.post("hello")
    await model.until(lambda: len(model.calls) == 2)
    await graph_shop.deploy()
    await graph_shop.end_of(message)
    assert await spent(graph_shop.gateway, message) == {1: calls(1), 2: calls(1)}


async def test_a_model_that_a_node_streams_by_itself_is_counted(graph_shop):
    async def work(state):
        return says("".join([chunk.content async for chunk in chat_model().astream("hello")]))

    await graph_shop.open(chain(work))
    await graph_shop.say("hello")
    assert await spent(graph_shop.gateway, "m1") == {1: calls(1)}


async def test_a_graphs_model_call_is_timed_when_it_is_traced(graph_shop, monkeypatch):
    async def slowly(call):
        await asyncio.sleep(0.2)
        await call.answer("so")

    graph_shop.model.behaviour = slowly
    async with Collector() as collector:
        for name, value in collector.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        await graph_shop.open(create_agent(chat_model()))
        await graph_shop.say("hello")
        [call] = await collector.until(lambda: collector.named("chat"))
    assert call.end - call.start > 0.19
