"""A failed turn lets go of its files at once: the gateway runs the cycle collector seldom."""

import gc
import sys
from contextlib import suppress

import pytest

from tests.fakes.a2a_server import A2AServer
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.openai_server import FakeOpenAI
from tests.unit.agents.helpers import events_of, turn
from turnkeeper import AgentError, AgentUnavailable, File
from turnkeeper_adapters.agents.a2a import A2AAgent
from turnkeeper_adapters.agents.http import HttpAgent
from turnkeeper_adapters.agents.openai import OpenAIAgent
from turnkeeper_adapters.agents.python import PythonAgent


async def holders_after_failing(agent):
    data = bytes(100)
    before = sys.getrefcount(data)
    gc.disable()
    try:
        with suppress(AgentError, AgentUnavailable):
            await events_of(agent, turn(attachments=(File("a.png", "image/png", data),)))
            pytest.fail("it was answered")
        return sys.getrefcount(data) - before
    finally:
        gc.enable()


@pytest.mark.parametrize("status", [400, 401, 413, 500, 503])
async def test_after_a_status(host, status):
    async def refuse(call):
        await call.status(status)

    async with FakeHttpAgent(refuse) as http, FakeOpenAI(refuse) as openai:
        assert not await holders_after_failing(host.build(HttpAgent, url=http.url))
        agent = host.build(OpenAIAgent, base_url=openai.base_url, model="m")
        assert not await holders_after_failing(agent)


async def test_after_a_failed_task(host):
    async def fails(job):
        await job.begin()
        await job.failed()

    async with A2AServer(fails) as server:
        assert not await holders_after_failing(host.build(A2AAgent, url=server.url))


async def test_after_an_exception(host):
    async def answer(request):
        raise ValueError

    assert not await holders_after_failing(host.build(PythonAgent, target=answer))
