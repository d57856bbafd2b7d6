"""Refusals in the words of the servers that make them, through each agent that speaks HTTP."""

import json

import pytest

from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.openai_server import FakeOpenAI
from tests.unit.agents.helpers import events_of, failure_of, text_of, turn
from turnkeeper import AgentUnavailable, File, HistoryEntry
from turnkeeper_adapters.agents.http import HttpAgent
from turnkeeper_adapters.agents.openai import OpenAIAgent

HISTORY = tuple(HistoryEntry(role, f"turn {n}") for n in range(4) for role in ("user", "assistant"))
PDF = File("a.pdf", "application/pdf", b"the PDF")
PNG = File("b.png", "image/png", b"the PNG")
NOTES = File("c.txt", "text/plain", b"notes")
IN_BASE64 = {PDF: "dGhlIFBERg==", PNG: "dGhlIFBORw=="}
only_openai = pytest.mark.parametrize("server", [FakeOpenAI], indirect=True)
only_http = pytest.mark.parametrize("server", [FakeHttpAgent], indirect=True)


def error(message, code=None, **fields):
    return {"error": {"message": message, "code": code, **fields}}


def cases(**named):
    return pytest.mark.parametrize(("status", "body"), named.values(), ids=named)


@pytest.fixture(params=[FakeOpenAI, FakeHttpAgent])
async def server(request):
    async with request.param() as server:
        yield server


@pytest.fixture
def agent(host, server):
    if isinstance(server, FakeOpenAI):
        return host.build(OpenAIAgent, base_url=server.base_url, model="m")
    return host.build(HttpAgent, url=server.url)


def refuse(server, status, body, holding="", headers=None):
    """Refuse each request that holds this text, and answer any other."""
    answer = server.behaviour

    async def behaviour(call):
        if holding not in json.dumps(call.body):
            await answer(call)
        elif isinstance(body, bytes):
            await call.status(status, body, headers)
        else:
            await call.json(body, status, headers)

    server.behaviour = behaviour


@cases(
    nginx=(413, b"<html><h1>413 Request Entity Too Large</h1></html>"),
    groq=(413, error("Request too large for model `llama`. See billing", "rate_limit_exceeded")),
    openai=(429, error("Request too large for gpt-4o on tokens per min", "rate_limit_exceeded")),
    gemini=(400, [error("The input token count (9) exceeds the maximum number of tokens", 400)]),
    xai=(400, {"error": "This model's maximum prompt length is 8 but the request contains 9"}),
    bedrock=(400, {"message": "Input is too long for requested model."}),
    openrouter=(400, error("Provider returned error", 400, metadata={"raw": "prompt is too long"})),
)
async def test_too_large_trims_the_history_and_then_declines(agent, server, status, body):
    refuse(server, status, body, holding="turn 2")
    assert await text_of(agent, turn(history=HISTORY)) == "re: hello"
    assert [json.dumps(sent).count("turn ") for sent in server.requests] == [8, 4, 2]
    failure = await failure_of(agent, turn("turn 2", history=HISTORY))
    assert (failure.declined, failure.retry) == ("too_large", False)


@only_openai
async def test_words_that_nobody_knows_are_tried_lighter_and_never_blamed_on_the_user(
    agent, server
):
    refuse(server, 400, error("Range of input length should be [1, 32768]"), holding="turn 2")
    assert await text_of(agent, turn(history=HISTORY)) == "re: hello"
    failure = await failure_of(agent, turn("turn 2", history=HISTORY))
    assert (failure.declined, failure.retry) == (None, False)


@only_http
async def test_an_agent_that_may_have_begun_is_not_sent_the_turn_again_unawares(agent, server):
    refuse(server, 500, b"prompt is too long")
    failure = await failure_of(agent, turn(history=HISTORY))
    assert (failure.declined, len(server.requests)) == ("too_large", 1)


@cases(
    proxy=(502, b"<html>Bad Gateway</html>"),
    anthropic=(529, error("Overloaded", type="overloaded_error")),
    in_words=(500, error("The model is overloaded. Please try again later.")),
    gemini=(429, [error("You exceeded your current quota, please check your plan and billing")]),
    bedrock=(429, {"message": "Too many tokens, please wait before trying again."}),
)
async def test_overload_is_waited_for(agent, server, status, body):
    refuse(server, status, body, headers={"Retry-After": "7"})
    with pytest.raises(AgentUnavailable) as caught:
        await events_of(agent, turn(history=HISTORY))
    assert (caught.value.retry_after, len(server.requests)) == (7, 1)
    assert caught.value.taken == (status in (500, 502))


@only_openai
@pytest.mark.parametrize(
    "chunk",
    [
        error("Overloaded", type="overloaded_error"),
        error("Slow down", 429),
        error("Upstream", metadata={"error_type": "provider_overloaded"}),
        {"choices": [{"finish_reason": "error", **error("Provider disconnected", 502)}]},
        {"choices": [{"finish_reason": "insufficient_system_resource"}]},
    ],
)
async def test_overload_within_a_completion_is_waited_for(agent, server, chunk):
    server.behaviour = lambda call: call.stream({"choices": [{"delta": {"role": "a"}}]}, chunk)
    with pytest.raises(AgentUnavailable):
        await events_of(agent)


@only_http
async def test_an_error_event_waits_only_by_its_code_and_before_any_output(agent, server):
    overloaded = {"type": "error", "code": "overloaded"}
    server.behaviour = lambda call: call.stream({"type": "ping"}, overloaded)
    with pytest.raises(AgentUnavailable) as caught:
        await events_of(agent)
    assert caught.value.taken
    server.behaviour = lambda call: call.stream({"type": "committed"}, overloaded)
    assert (await failure_of(agent)).retry
    server.behaviour = lambda call: call.stream({"type": "error", "message": "Bank overloaded"})
    assert not (await failure_of(agent)).retry
    server.behaviour = lambda call: call.stream({"type": "error", "code": "content_filter"})
    assert (await failure_of(agent)).declined == "filtered"


@cases(
    azure=(400, error("The response was filtered due to the prompt", "content_filter")),
    openrouter=(403, error('m requires moderation. Your input was flagged for "violence"', 403)),
)
async def test_a_filtered_prompt_is_declined_at_once(agent, server, status, body):
    refuse(server, status, body)
    failure = await failure_of(agent, turn(history=HISTORY, attachments=(PNG,)))
    assert (failure.declined, failure.retry, len(server.requests)) == ("filtered", False, 1)


@cases(
    quota=(429, error("You exceeded your current quota", "insufficient_quota")),
    credit=(402, error("This request requires more credits, or fewer max_tokens", 402)),
    anthropic=(400, error("Your credit balance is too low to access the API")),
    key=(401, error("prompt is too long")),
    gemini_key=(400, [error("API key not valid. Please pass a valid API key.", 400)]),
    model=(404, error("The model does not exist", "model_not_found")),
    quoting_the_user=(403, error("Not allowed: 'I am overloaded'")),
)
async def test_what_only_the_operator_can_fix_fails_and_is_not_declined(
    agent, server, status, body
):
    refuse(server, status, body)
    failure = await failure_of(agent, turn(history=HISTORY, attachments=(PNG,)))
    assert (failure.declined, failure.retry, len(server.requests)) == (None, False, 1)


@pytest.mark.parametrize(
    ("server", "file", "status", "body"),
    [
        (FakeOpenAI, PDF, 400, error("invalid message format")),
        (FakeOpenAI, PNG, 400, error("this model does not support image input")),
        (FakeOpenAI, PNG, 500, error("image input is not supported - hint: the mmproj", 500)),
        (FakeOpenAI, PDF, 422, {"detail": "Input should be 'text'"}),
        (FakeHttpAgent, PDF, 415, b""),
    ],
    indirect=["server"],
)
async def test_a_file_that_cannot_be_read_is_named_and_the_rest_goes(
    agent, server, file, status, body
):
    refuse(server, status, body, holding=IN_BASE64[file])
    answer = await text_of(agent, turn(history=HISTORY, attachments=(PDF, PNG, NOTES)))
    assert f"[Attached file: {file.name} ({file.media_type}). Its content cannot be" in answer
    _, second = map(json.dumps, server.requests)
    assert all(
        kept in second for kept in (IN_BASE64[PNG if file is PDF else PDF], "c.txt", "turn 0")
    )
