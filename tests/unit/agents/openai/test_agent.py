import asyncio

import pytest

from tests.fakes.openai_server import TOKENS_IN, TOKENS_OUT, FakeOpenAI, reply
from tests.unit.agents.helpers import events_of, failure_of, text_of, turn
from turnkeeper import AgentUnavailable, Alive, CutOff, HistoryEntry, SetupError, Text, Usage
from turnkeeper_adapters.agents.openai import OpenAIAgent

COST = Usage(TOKENS_IN, TOKENS_OUT)
FOUR_TURNS = tuple(HistoryEntry(role, str(n)) for n in range(4) for role in ("user", "assistant"))


@pytest.fixture
async def server():
    async with FakeOpenAI() as server:
        yield server


@pytest.fixture
def agent(host, server):
    return host.build(OpenAIAgent, base_url=server.base_url, model="m", api_key="")


def half_then(ending):
    async def behaviour(call):
        await call.delta(content="Half")
        await ending(call)

    return behaviour


async def test_asks_for_a_stream_with_one_system_message_and_the_untouched_text(host, server):
    server.api_key = "k"
    settings = {"api_key": "k", "system_prompt": "Be brief.", "options": {"temperature": 0.5}}
    agent = host.build(OpenAIAgent, base_url=server.base_url, model="m", **settings)
    request = turn(" hi\n", note="A restart happened.", history=FOUR_TURNS[:2])
    assert await text_of(agent, request) == "re:  hi\n"
    messages = [
        {"role": "system", "content": "Be brief.\n\nA restart happened."},
        {"role": "user", "content": "0"},
        {"role": "assistant", "content": "0"},
        {"role": "user", "content": " hi\n"},
    ]
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    assert server.requests == [{"model": "m", **stream, "temperature": 0.5, "messages": messages}]


async def test_never_reuses_a_connection_that_the_server_may_be_closing(agent, server):
    server.behaviour = lambda call: call.unstreamed("whole")
    await events_of(agent)
    await events_of(agent)
    assert server.calls[0].connection is not server.calls[1].connection


async def test_an_empty_key_sends_no_header(agent, server):
    await events_of(agent)
    assert "Authorization" not in server.calls[0].headers


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "/?api-version=1"])
async def test_takes_the_base_url_as_people_write_it(host, server, ending):
    agent = host.build(OpenAIAgent, base_url=server.base_url + ending, model="m")
    assert await text_of(agent) == "re: hello"


def test_options_cannot_replace_the_messages(host, server):
    with pytest.raises(SetupError, match=r"options\.messages"):
        host.build(OpenAIAgent, base_url=server.base_url, model="m", options={"messages": []})


async def test_takes_plain_json_from_a_server_that_does_not_stream(agent, server):
    server.behaviour = lambda call: call.unstreamed("whole \ud83d")
    assert await events_of(agent) == [Text("whole \ufffd"), COST]


async def test_only_the_first_choices_words_are_text(agent, server):
    async def behaviour(call):
        await call.write(b": waiting\n\n")
        await call.delta(content=None, reasoning_content="hmm")
        await call.stream({"choices": []}, {"choices": [{"index": 1, "delta": {"content": "2nd"}}]})
        await call.delta(content=[{"type": "thinking"}, {"type": "text", "text": "No"}])
        await call.delta(refusal=", sorry")
        await call.done()

    server.behaviour = behaviour
    assert await events_of(agent) == [Alive(), Text("No"), Text(", sorry")]


async def test_pings_are_no_sign_of_life(agent, server):
    async def behaviour(call):
        await call.write(b": PROCESSING\n\n")
        await call.delta(role="assistant", content="", reasoning="", tool_calls=[])
        await call.delta(content=" ")
        await call.delta()
        await call.stream({"type": "ping"}, {"choices": []})
        await call.delta(content="Hi")
        await call.finish()

    server.behaviour = behaviour
    assert await events_of(agent) == [Text(" Hi"), COST]


async def test_reasoning_in_the_content_is_a_sign_of_life_and_no_text(agent, server):
    async def behaviour(call):
        for piece in ("<thi", "nk>a secret</th", "ink>Hello"):
            await call.delta(content=piece)
        await call.finish()

    server.behaviour = behaviour
    assert await events_of(agent) == [Alive(), Alive(), Text("Hello"), COST]
    server.behaviour = lambda call: call.unstreamed("<think>a secret</think>\n\nHello")
    assert await events_of(agent) == [Text("Hello"), COST]


@pytest.mark.parametrize(
    ("text", "finish", "declined"),
    [
        ("", "length", "out_of_tokens"),
        ("<think>on and on", "length", "out_of_tokens"),
        ("", "content_filter", "filtered"),
        ("", "content_filter: PROHIBITED_CONTENT", "filtered"),
    ],
)
async def test_an_empty_answer_with_a_cause_is_asked_for_once(
    agent, server, text, finish, declined
):
    server.behaviour = lambda call: call.answer(text, finish)
    error = await failure_of(agent, turn(history=FOUR_TURNS))
    assert (error.declined, error.retry, len(server.requests)) == (declined, False, 1)


async def test_an_overflow_after_text_repeats_nothing(agent, server):
    server.behaviour = half_then(lambda call: call.overflow())
    error = await failure_of(agent, turn(history=FOUR_TURNS))
    assert (error.declined, len(server.requests)) == ("too_large", 1)


@pytest.mark.parametrize("ending", [lambda call: call.done(), lambda call: call.finish(done=False)])
async def test_either_end_marker_makes_an_answer_whole(agent, server, ending):
    server.behaviour = half_then(ending)
    assert await text_of(agent) == "Half"


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        (lambda call: call.delta(content="Half"), "ended before"),
        (half_then(lambda call: call.cut()), "connection"),
        (half_then(lambda call: call.error(500, "private", type="server_error")), "server_error"),
        (half_then(lambda call: call.error(529, "private", "overloaded_error")), "overloaded"),
        (half_then(lambda call: call.finish("abort")), "gave up"),
        (lambda call: call.answer(" \n"), "no text"),
        (lambda call: call.unstreamed(None), "no text"),
        (lambda call: call.status(500, b"<html>private"), "HTTP 500"),
    ],
)
async def test_less_than_a_whole_answer_fails_and_may_be_retried(agent, server, behaviour, cause):
    server.behaviour = behaviour
    error = await failure_of(agent, turn(history=FOUR_TURNS))
    assert cause in error.reason
    assert "private" not in error.reason
    assert error.retry
    assert len(server.requests) == 1


@pytest.mark.parametrize(("reason", "by"), [("length", "length"), ("content_filter", "filter")])
async def test_an_answer_that_the_server_cut_off_says_so(agent, server, reason, by):
    server.behaviour = lambda call: call.answer("One two", reason)
    assert await text_of(agent) == "One two"
    assert (await events_of(agent))[-1] == CutOff(by)


@pytest.mark.parametrize(
    "chunk",
    [[], {"choices": "x"}, {"choices": [{"delta": "x"}]}, {"choices": [{"delta": {"content": 5}}]}],
)
async def test_a_malformed_chunk_is_final(agent, server, chunk):
    server.behaviour = lambda call: call.stream(chunk)
    error = await failure_of(agent)
    assert "cannot be used" in error.reason
    assert not error.retry


@pytest.mark.parametrize(
    "overflow",
    [
        lambda call: call.overflow(),
        lambda call: call.error(400, "too big", 400, type="exceed_context_size_error"),
        lambda call: call.json({"message": "The maximum context length is 8"}, 400),
        lambda call: call.stream({"error": {"code": "context_length_exceeded"}}),
    ],
)
async def test_an_overflow_drops_the_oldest_turns_until_the_rest_fit(agent, server, overflow):
    server.behaviour = lambda call: (overflow if len(call.body["messages"]) > 3 else reply)(call)
    assert await text_of(agent, turn(history=FOUR_TURNS)) == "re: hello"
    sent = ["".join(it["content"] for it in body["messages"]) for body in server.requests]
    assert sent == ["00112233hello", "2233hello", "33hello"]


async def test_an_overflow_with_no_history_left_is_final(agent, server):
    server.behaviour = lambda call: call.overflow()
    error = await failure_of(agent, turn(history=FOUR_TURNS))
    assert "does not fit" in error.reason
    assert not error.retry
    assert [len(body["messages"]) for body in server.requests] == [9, 5, 3, 1]


async def test_a_rate_limit_is_waited_for_but_an_empty_quota_is_final(agent, server):
    server.behaviour = lambda call: call.error(429, "Slow down", headers={"Retry-After": "3"})
    with pytest.raises(AgentUnavailable) as caught:
        await events_of(agent)
    assert caught.value.retry_after == 3
    server.behaviour = lambda call: call.error(429, "Pay up", type="insufficient_quota")
    error = await failure_of(agent)
    assert (error.reason, error.retry) == (
        "the agent answered HTTP 429 (insufficient_quota): the account needs more credit or quota",
        False,
    )


@pytest.mark.parametrize(
    ("code", "shown"), [("invalid_api_key", "invalid_api_key"), ("sk-123", "auth"), (401, "auth")]
)
async def test_a_reason_holds_a_plain_code_and_never_the_message(agent, server, code, shown):
    server.behaviour = lambda call: call.error(401, "Bad key sk-123", code, type="auth")
    error = await failure_of(agent)
    assert error.reason == f"the agent answered HTTP 401 ({shown}): check `api_key` and `headers`"
    assert (error.retry, error.detail) == (False, "Bad key sk-123")


async def test_cancelling_or_closing_a_run_hangs_up_and_asks_no_more(agent, server):
    server.behaviour = half_then(lambda call: call.hang())
    closed = agent.run(turn(history=FOUR_TURNS))
    assert await anext(closed) == Text("Half")
    cancelled = asyncio.create_task(events_of(agent, turn(history=FOUR_TURNS)))
    await server.until(lambda: len(server.running) == 2)
    await closed.aclose()
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    await server.until(lambda: not server.running)
    assert [call.disconnected for call in server.calls] == [True, True]
