"""Quoted material and buttons, with the real frameworks, which keep their own conversation."""

import json
from base64 import b64encode

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.e2e.agents.ag_ui.conftest import served
from tests.e2e.agents.frameworks.apps.langgraph import prebuilt
from tests.e2e.agents.frameworks.langgraph.graphs import chain
from tests.e2e.agents.frameworks.shop import PydanticShop
from tests.fakes.slack.driver import SocketModeDriver
from turnkeeper.testing.stage import sees

pytestmark = pytest.mark.slow

IN_PROCESS = ("pydantic-ai", "openai-agents", "langgraph")
SERVED = ("ag-ui/pydantic-ai", "ag-ui/langgraph")


def picture(name):
    return {"name": name, "media_type": "image/png", "data": b64encode(name.encode() * 9).decode()}


def times_sent(model, *texts):
    body = json.dumps(model.calls[-1].body)
    return [body.count(text) for text in texts]


@pytest.fixture(scope="module")
def servers():
    with served("tests.e2e.agents.ag_ui.servers:app") as url:
        yield url


@pytest.fixture
def agents(request, kind, model, pydantic_shop, agents_shop):
    if kind in SERVED:
        url = f"{request.getfixturevalue('servers')}/{model.port}/{kind.partition('/')[2]}"
        return {"default": {"type": "ag-ui", "url": url}}
    makers = {"pydantic-ai": pydantic_shop.agent, "openai-agents": agents_shop.agent}
    return {"default": {"type": kind, "url": None, "target": makers.get(kind, prebuilt)()}}


@pytest.fixture
async def slack():
    async with SocketModeDriver() as driver:
        yield driver


@pytest.fixture
async def on_slack(embed, agents, slack):
    table = {"allow": ["*"], "stream": False, **slack.settings("")}
    return await embed(agents=agents, adapters={"slack": table})


@pytest.mark.parametrize("kind", IN_PROCESS + SERVED)
async def test_the_next_turn_has_a_quote_and_each_picture_once(embed, agents, model):
    gateway, own, quoted = await embed(agents=agents), picture("own.png"), picture("quoted.png")
    reply = {"kind": "reply", "author": "Bo", "text": "Look here", "attachments": [quoted]}
    await gateway.ask("m1", "Compare", attachments=[own], context=[reply])
    assert times_sent(model, "> Look here", own["data"], quoted["data"]) == [1, 1, 1]
    await gateway.ask("m2", "And the total?")
    assert times_sent(model, "> Look here", own["data"], "Compare") == [1, 1, 1]


@pytest.mark.parametrize("kind", IN_PROCESS + SERVED)
async def test_each_turn_in_a_thread_has_that_thread_once(on_slack, slack, model):
    chat = await slack.group(thread=True)
    await slack.say(chat, "Who has the keys?")
    for number, text in enumerate(("Well?", "Sure?", "Really?"), 1):
        await slack.say(chat, text, mention=True)
        await model.until(lambda number=number: len(model.finished) == number)
        await on_slack.idle()
        assert times_sent(model, "> Who has the keys?", "Well?") == [1, 1]


@pytest.mark.parametrize("kind", IN_PROCESS)
async def test_a_thread_that_changes_across_a_cut_repeats_no_work(on_slack, slack, model):
    chat = await slack.group(thread=True)
    talk = await slack.say(chat, "Who has the keys?")
    model.holds = lambda call: call.number == 1
    await slack.say(chat, "Please\nDo refund", mention=True)
    await model.until(lambda: len(model.calls) == 2)
    await on_slack.stop()
    await slack.edit(chat, talk, "Who has the map?")
    model.holds = lambda call: False
    await on_slack.start()
    await sees(slack, chat, "refund ok 1")
    assert (model.acted, len(model.calls)) == (["refund"], 3)

    await slack.say(chat, "Thanks", mention=True)
    await sees(slack, chat, "Noted.")
    assert times_sent(model, "the keys?", "> Who has the map?") == [0, 1]


class Reply(BaseModel):
    text: str
    buttons: list[str]


async def test_structured_output_may_be_a_text_with_buttons(shop, model):
    output = '{"text": "Which size?", "buttons": ["Small", "Large"]}'
    if isinstance(shop, PydanticShop):
        model.behaviour = lambda it: it.call_tools([(model.worded("")[0], "final_result", output)])
    else:
        model.behaviour = lambda it: it.answer(output)
    await shop.open(shop.agent(output_type=Reply))
    assert (await shop.say("a shirt")).startswith("Which size?\n\n1. Small\n2. Large")
    await shop.say("2")
    assert model.calls[-1].prompts[-1].endswith('with the value "Large".]\n\nLarge')


async def test_the_last_message_of_a_graph_may_have_buttons(graph_shop):
    def ask(state):
        buttons = [{"label": "Small", "value": "s"}]
        return {"messages": [AIMessage("Which size?", additional_kwargs={"buttons": buttons})]}

    await graph_shop.open(chain(ask))
    assert (await graph_shop.say("a shirt")).startswith("Which size?\n\n1. Small")
