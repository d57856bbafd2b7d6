import warnings
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from pydantic import BaseModel

from tests.e2e.agents.frameworks.apps.langgraph import chat_model, hand_made, prebuilt, refund
from tests.e2e.agents.frameworks.langgraph.graphs import chain, says
from tests.e2e.agents.frameworks.matrix import answer_of
from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import eventually
from turnkeeper import ConfigError, Text, Tool
from turnkeeper_adapters.agents.frameworks.base import FrameworkAgent


@pytest.fixture
def shown(monkeypatch):
    run, seen = FrameworkAgent.run, []

    async def spy(agent, request):
        async for event in run(agent, request):
            if isinstance(event, Text | Tool):
                seen.append(event.text if isinstance(event, Text) else event.status)
            yield event

    monkeypatch.setattr(FrameworkAgent, "run", spy)
    return seen


async def until_half_a_thought(shown):
    async def probe():
        return "Half a thought" in "".join(shown)

    await eventually(probe, "text to stream")


def react():
    with warnings.catch_warnings(action="ignore"):  # It is deprecated, and still much used.
        return create_react_agent(chat_model(), [refund])


@pytest.mark.parametrize("make", [prebuilt, react])
async def test_text_and_tools_show_as_they_come(shop, shown, make):
    await shop.open(make)
    first = await shop.held_at("Do refund", 1)
    await until_half_a_thought(shown)
    assert shown == ["One moment.", "running", "done", "\n\nHalf a thought"]
    await shop.deploy()
    assert await shop.end_of(first) == answer_of("refund ok 1")


async def test_only_the_call_that_answers_streams(shop, model, shown):
    async def route(state):
        await chat_model().ainvoke("route")
        return says("Hello.")

    async def reply(state):
        await chat_model().ainvoke("plan")
        return {"messages": [await chat_model().ainvoke(state["messages"])]}

    await shop.open(chain(route, reply))
    assert await shop.say("hello") == "Hello.\n\nNoted."
    assert shown == ["Hello.\n\nNoted."]
    shown.clear()
    model.holds = lambda call: "again" in call.prompts
    await shop.post("again")
    await until_half_a_thought(shown)
    assert "".join(shown) == "Hello.\n\nHalf a thought"


@pytest.mark.slow
async def test_a_tools_own_model_call_is_not_shown(shop, shown):
    @tool
    async def consult(reason: str) -> str:
        """Consult."""
        return (await chat_model().ainvoke("hello")).text.upper()

    await shop.open(create_agent(chat_model(), [consult]))
    for _ in range(2):
        assert await shop.say("Do consult") == answer_of("NOTED.")
    assert "Noted" not in "".join(shown)


@pytest.mark.slow
async def test_text_that_the_graph_replaces_is_not_in_the_answer(shop, model, shown):
    @after_agent
    def guard(state, runtime):
        if state["messages"][-2].text == "secret":
            return {"messages": [AIMessage("No comment.", id=state["messages"][-1].id)]}
        return None

    await shop.open(create_agent(chat_model(), middleware=[guard]))
    assert await shop.say("hello") == "Noted."
    assert await shop.say("secret") == "No comment."
    assert len(model.calls) == 2
    shown.clear()
    assert await shop.say("secret") == "No comment."
    assert shown == ["No comment."]


async def test_a_tool_that_returns_directly_gives_the_answer(shop):
    direct = refund.model_copy(update={"return_direct": True})
    await shop.open(create_agent(chat_model(), [direct]))
    assert await shop.say("Do refund") == "One moment.\n\nrefund ok 1"


class Verdict(BaseModel):
    reason: str


async def test_a_structured_response_is_its_json(shop):
    await shop.open(create_agent(chat_model(), response_format=ToolStrategy(Verdict)))
    assert await shop.say("Do Verdict") == 'One moment.\n\n{\n  "reason": "wording 1"\n}'


async def test_a_graph_that_says_nothing_fails(shop):
    await shop.open(chain(lambda state: {}))
    assert await shop.say("hello") == NOTICES["failed"]
    assert "answer was empty" in str(await shop.gateway.timeline("m1"))


class Question(TypedDict):
    question: str


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: chain(lambda state: {}, state=Question), "input has no `messages` key"),
        (lambda: StateGraph(MessagesState), "does not compile"),
        (lambda: hand_made().compile(interrupt_before=["tools"]), r"call interrupt\(\)"),
        (chat_model, "name a LangGraph StateGraph"),
    ],
)
async def test_a_target_that_will_not_do_is_refused_at_the_start(shop, make, words):
    with pytest.raises(ConfigError, match=words):
        await shop.open(make())
