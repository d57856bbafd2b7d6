import pytest

from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.openai_server import FakeAzure, FakeOpenAI
from tests.unit.agents.helpers import failure_of, text_of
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


async def test_http_takes_a_404_for_a_wrong_url_once_a_turn_has_met_it(host):
    async with FakeHttpAgent() as server:
        agent = host.build(HttpAgent, url=f"{server.origin}/wrong")
        assert "HTTP 404 to OPTIONS" in await agent.check()  # As some answer for any route.
        await failure_of(agent)
        with pytest.raises(AgentError, match="404"):
            await agent.check()


async def test_openai_wants_the_very_name_once_a_turn_has_met_404(host, server):
    server.behaviour = lambda call: call.error(404, "The model `llama` does not exist.")
    agent = host.build(OpenAIAgent, base_url=server.base_url, model="llama", api_key="k")
    await failure_of(agent)
    with pytest.raises(AgentError, match="one like 'test-model'"):
        await agent.check()
    server.models.append("llama")
    assert "lists the model" in await agent.check()
    assert sum("messages" in body for body in server.requests) == 1


async def test_openai_is_not_fooled_by_a_list_that_needs_no_key(host):
    class PublicList(FakeOpenAI):
        def _refuses(self, headers):
            return "Content-Length" in headers and super()._refuses(headers)

    async with PublicList(api_key="k") as server:
        agent = host.build(OpenAIAgent, base_url=server.base_url, model="test-model", api_key="old")
        await failure_of(agent)
        with pytest.raises(AgentError, match="401"):
            await agent.check()
        server.api_key = "old"
        assert await agent.check()


@pytest.mark.parametrize("root", ["/openai/v1", "/openai/deployments/prod"])
async def test_azure_is_checked_without_its_list_or_a_completion(host, root):
    def build(key="k", path=root):
        url = f"{azure.origin}{path}?api-version=1"
        return host.build(OpenAIAgent, base_url=url, model="prod", headers={"api-key": key})

    async with FakeAzure(root, "k") as azure:
        assert "Azure takes the credentials" in await build().check()
        with pytest.raises(AgentError, match=r"401.*check `api_key` and `headers`"):
            await build(key="wrong").check()
        with pytest.raises(AgentError, match="check `base_url` and `model`"):
            await build(path="/openai/deployments/other").check()
        assert not any("messages" in body for body in azure.requests)
        assert await text_of(build()) == "re: hello"
