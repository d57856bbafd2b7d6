"""The official SDK against the fake, so that the fake is more than our own belief."""

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.fakes.openai_server import FakeOpenAI

ASK = {"model": "m", "messages": [{"role": "user", "content": "how are you"}]}


@pytest.fixture
async def server():
    async with FakeOpenAI(api_key="k") as server:
        yield server


@pytest.fixture
async def client(server):
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(
        base_url=server.base_url, api_key="k", max_retries=0, http_client=http
    ) as client:
        yield client


async def test_the_sdk_reads_a_whole_answer(client):
    completion = await client.chat.completions.create(**ASK)
    ChatCompletion.model_validate(completion.to_dict())
    assert completion.choices[0].message.content == "re: how are you"


async def test_the_sdk_assembles_a_streamed_answer(client):
    async with client.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as run:
        chunks = [event.chunk async for event in run if event.type == "chunk"]
        choice = (await run.get_final_completion()).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("re: how are you", "stop")
    assert [ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in chunks][-1].usage


async def test_the_sdk_recognises_refusals(client, server):
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").chat.completions.create(**ASK)
    server.behaviour = lambda call: call.overflow()
    with pytest.raises(openai.BadRequestError) as caught:
        await client.chat.completions.create(**ASK)
    assert caught.value.code == "context_length_exceeded"


async def test_the_sdk_recognises_an_error_mid_stream(client, server):
    async def behaviour(call):
        await call.delta(content="Half")
        await call.error(500, "It broke.", type="server_error")

    server.behaviour = behaviour
    stream = await client.chat.completions.create(**ASK, stream=True)
    assert (await anext(stream)).choices[0].delta.content == "Half"
    with pytest.raises(openai.APIError, match="It broke"):
        await anext(stream)
