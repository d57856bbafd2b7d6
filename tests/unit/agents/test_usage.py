"""Tokens, as the agents that are called over HTTP, and Python functions, report them."""

from contextlib import suppress

import pytest
from ag_ui.core import RunErrorEvent, RunFinishedEvent, TokenUsage

from tests.fakes.openai_server import TOKENS_IN, TOKENS_OUT, FakeOpenAI, reply
from tests.unit.agents.ag_ui.helpers import Server, says
from tests.unit.agents.helpers import events_of, failure_of, text_of, turn
from turnkeeper import AgentError, AgentUnavailable, HistoryEntry, Usage
from turnkeeper_adapters.agents.ag_ui import AgUiAgent
from turnkeeper_adapters.agents.openai import OpenAIAgent
from turnkeeper_adapters.agents.python import PythonAgent

ONE_CALL = [Usage(TOKENS_IN, TOKENS_OUT)]
COUNTS = {"input_tokens": 12, "output_tokens": 3}
TEXT, DONE = {"type": "text", "text": "so"}, {"type": "done"}


async def usage_of(agent):
    """Whether or not the attempt then fails."""
    found = []
    with suppress(AgentError):
        async for event in agent.run(turn()):
            found += [event] if isinstance(event, Usage) else []
    return found


@pytest.fixture
async def model():
    async with FakeOpenAI() as server:
        yield server


@pytest.fixture
def openai(host, model):
    return host.build(OpenAIAgent, base_url=model.base_url, model="m")


@pytest.mark.parametrize("stream", [True, False])
async def test_a_completion_is_counted_streamed_or_not(host, model, stream):
    agent = host.build(OpenAIAgent, base_url=model.base_url, model="m", options={"stream": stream})
    assert await usage_of(agent) == ONE_CALL
    assert ("stream_options" in model.requests[0]) == stream


async def test_stream_options_of_the_operators_stand(host, model):
    options = {"stream_options": {"include_usage": False}}
    agent = host.build(OpenAIAgent, base_url=model.base_url, model="m", options=options)
    assert await usage_of(agent) == []


async def test_an_empty_answer_has_its_cost_too(openai, model):
    model.behaviour = lambda call: call.finish("length")
    assert await usage_of(openai) == ONE_CALL


async def test_a_running_total_counts_once_also_if_the_stream_breaks(openai, model):
    chunks = [
        {
            "choices": [{"delta": {"content": "a"}}],
            "usage": {"prompt_tokens": 9, "completion_tokens": n},
        }
        for n in (1, 2)
    ]
    model.behaviour = lambda call: call.stream(*chunks)
    assert await usage_of(openai) == [Usage(9, 2)]


@pytest.mark.parametrize(
    "ending", [lambda call: call.write(b"data: {\n\n"), lambda call: call.hang()]
)
async def test_a_whole_answer_stands_when_no_count_follows(openai, model, ending):
    async def behaviour(call):
        await call.stream({"choices": [{"delta": {"content": "so"}, "finish_reason": "stop"}]})
        await ending(call)

    model.behaviour = behaviour
    assert await text_of(openai) == "so"


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Unrecognized request argument supplied: stream_options"),
        (500, "unexpected keyword argument 'stream_options'"),
        (422, "Extra inputs are not permitted"),
    ],
)
async def test_a_server_that_refuses_the_option_is_not_asked_again(openai, model, status, words):
    model.behaviour = lambda call: (
        call.error(status, words) if "stream_options" in call.body else reply(call)
    )
    history = (HistoryEntry("user", "a"), HistoryEntry("assistant", "b"))
    assert await text_of(openai, turn(history=history)) == "re: hello"
    assert len(model.requests[-1]["messages"]) == 3
    before = len(model.requests)
    await events_of(openai)
    assert len(model.requests) == before + 1


async def test_another_refusal_does_not_end_the_counting(openai, model):
    model.behaviour = lambda call: call.error(400, "no")
    await failure_of(openai)
    model.behaviour = reply
    assert await usage_of(openai) == ONE_CALL


@pytest.mark.parametrize(
    "answer",
    [
        lambda call: call.json({"text": "so", "usage": COUNTS}),
        lambda call: call.json({"text": "so", "usage": {"prompt_tokens": 12, "output_tokens": 3}}),
        lambda call: call.stream({"type": "usage", **COUNTS}, TEXT, DONE),
        lambda call: call.stream(TEXT, DONE | {"usage": COUNTS}),
        lambda call: call.stream({"type": "usage", **COUNTS}, {"type": "error"}),
    ],
)
async def test_a_service_reports_with_its_answer_or_in_its_stream(agent, server, answer):
    server.behaviour = answer
    assert await usage_of(agent) == [Usage(12, 3)]


@pytest.mark.parametrize("bad", ["many", [1], None, {"input_tokens": {"a": 1}}])
async def test_bad_counts_fail_no_turn(agent, server, bad):
    server.behaviour = lambda call: call.stream(
        {"type": "usage", "usage": bad}, TEXT, DONE | {"usage": bad}
    )
    assert await text_of(agent) == "so"


async def test_a_count_is_no_output_so_an_overload_after_it_is_waited_for(agent, server):
    events = {"type": "usage", **COUNTS}, {"type": "error", "code": 503}
    server.behaviour = lambda call: call.stream(*events)
    with pytest.raises(AgentUnavailable):
        await events_of(agent)


async def returns(request):
    return {"text": "so", "usage": COUNTS}


async def yields(request):
    yield Usage(12, 3)
    yield "so"


@pytest.mark.parametrize("function", [returns, yields])
async def test_a_function_reports_in_the_same_ways(host, function):
    assert await usage_of(host.build(PythonAgent, target=function)) == [Usage(12, 3)]


@pytest.mark.parametrize(
    "end", [RunFinishedEvent(thread_id="t", run_id="r"), RunErrorEvent(message="broke")]
)
async def test_an_ag_ui_run_reports_each_of_its_models_however_it_ends(host, end):
    end = end.model_copy(update={"usage": [TokenUsage(**COUNTS), TokenUsage(output_tokens=4)]})
    async with Server() as server:
        server.runs = [[says("so"), end.model_dump(mode="json", by_alias=True, exclude_none=True)]]
        agent = host.build(AgUiAgent, url=server.origin)
        assert await usage_of(agent) == [Usage(12, 3), Usage(0, 4)]
