import pytest

from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.openai_server import FakeOpenAI
from turnkeeper import AgentError, AgentUnavailable
from turnkeeper_adapters.agents.http import HttpAgent
from turnkeeper_adapters.agents.openai import OpenAIAgent


@pytest.fixture
async def server():
    async with FakeOpenAI(api_key="k") as server:
        yield server


def check(host, server, api_key="k"):
    return host.build(OpenAIAgent, base_url=server.base_url, model="llama", api_key=api_key).check()


@pytest.mark.parametrize(
    ("models", "finding"),
    [
        (["other", "llama"], "lists the model 'llama'"),
        (["other", "llama:latest"], "lists the model 'llama'"),
        (["a.gguf"], "only 'a.gguf', not 'llama'"),
    ],
)
async def test_openai_says_whether_the_model_is_listed(host, server, models, finding):
    server.models = models
    assert finding in await check(host, server)
    assert server.requests == []


@pytest.mark.parametrize(
    ("models", "api_key", "fix"),
    [
        (["qwen", "llama3"], "k", "set `model` to one like 'llama3', 'qwen'"),
        ([], "k", "load 'llama'"),
        (None, "k", "check `base_url`"),
        (["llama"], "wrong", "check `api_key`"),
    ],
)
async def test_openai_names_the_key_to_fix(host, server, models, api_key, fix):
    server.models = models
    with pytest.raises(AgentError, match=fix):
        await check(host, server, api_key)


async def test_http_connects_without_starting_a_turn(host):
    async with FakeHttpAgent() as server:
        agent = host.build(HttpAgent, url=server.url)
        assert "connected" in await agent.check()
        assert server.requests == []
        await server.stop()
        with pytest.raises(AgentUnavailable, match="no connection"):
            await host.build(HttpAgent, url=server.url).check()
