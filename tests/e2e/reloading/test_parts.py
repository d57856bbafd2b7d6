"""Routes, bots, hosts, ACP processes and transcription, across `Gateway.reload`."""

import asyncio

import pytest

from tests.e2e.behaviours import held
from tests.e2e.harness import WEBHOOK, eventually
from tests.e2e.host.conftest import fake
from tests.e2e.host.hosts import TOKEN as HOST_TOKEN
from tests.e2e.host.hosts import EmbeddedHost
from tests.e2e.relay.conftest import bot, front, http, platform
from tests.e2e.relay.toy import TOKEN
from tests.e2e.reloading.helpers import reload_embedded as reload
from tests.e2e.voice.conftest import marked, note, server
from turnkeeper import ConfigError

__all__ = ["bot", "fake", "front", "http", "platform", "server"]


async def has_left(gateway, section, name):
    await gateway.health(lambda report: name not in report[section])


async def test_an_adapter_comes_with_its_route_and_metrics_and_answers_its_callers_as_it_goes(
    embed, agent
):
    gateway, agent.behaviour = await embed(), held
    assert (await gateway.post("m1", adapter="new")).status == 404
    await reload(gateway, adapters={"new": WEBHOOK}, agents={"echo": {}})
    metrics = (await gateway.request("GET", "/metrics")).data
    assert 'outcomes_total{adapter="new",outcome="answered"} 0' in metrics
    assert 'agent_latency_seconds_count{agent="echo"} 0' in metrics

    waiting = asyncio.create_task(gateway.ask("m2", adapter="new"))
    await agent.until(lambda: agent.running)
    await reload(gateway, adapters={"new": None})
    assert (await gateway.post("m3", adapter="new")).status == 404
    agent.release()
    assert await waiting == ("answered", ["re: hello"])
    await has_left(gateway, "adapters", "new")


async def test_transcription_comes_and_goes(embed, server):
    gateway = await embed()
    await reload(gateway, transcription=server.settings)
    assert (await gateway.ask("m1", "", attachments=[note("hi")]))[1] == [f"re: {marked('hi')}"]
    await reload(gateway, transcription=None)
    await gateway.ask("m2", "", attachments=[note("again")])
    assert len(server.calls) == 1


async def test_a_bot_is_added_changed_and_removed_without_losing_a_call(embed, bot, platform):
    began, may_end = asyncio.Event(), asyncio.Event()

    async def handler(text):
        await bot.call("post", text=f"before {text}")
        began.set()
        await may_end.wait()
        await bot.call("post", text=f"after {text}")

    gateway, bot.handler = await embed(), handler
    bot.call.root = f"{gateway.url}/bots/toy"
    await bot.start()
    toy = {"type": platform.adapter(), "token": TOKEN, "allow": ["*"], "agent": "bot"}
    await reload(gateway, agents={"bot": {"type": "bot", "url": bot.url}}, adapters={"toy": toy})
    await platform.say("m1", "one")
    await began.wait()

    await reload(gateway, agents={"bot": {"url": f"{bot.url}/"}}, adapters={"toy": {"proxy": ""}})
    await platform.say("m2", "two")
    with pytest.raises(ConfigError, match=r"adapters\.toy\.agent: .* restart"):
        await reload(gateway, adapters={"toy": {"agent": "default"}})
    await reload(gateway, agents={"bot": None}, adapters={"toy": None})
    may_end.set()
    await has_left(gateway, "agents", "bot")

    assert platform.messages == ["before one", "after one", "before two", "after two"]
    assert (bot.runs, platform.notices) == (["one", "two"], [])
    assert await gateway.status_of("/bots/toy/post") == 404


async def test_a_hosted_agent_is_added_and_watched_until_it_is_removed(
    embed, tmp_path, settings, caplog
):
    table = {"type": "echo", "host_token": HOST_TOKEN}
    async with EmbeddedHost(tmp_path / "host", settings | {"agents": {"default": table}}) as host:
        gateway, watchers = await embed(), host.host._keeper._conversations.watchers

        async def is_watched(count):
            return len(watchers) == count

        await reload(
            gateway, agents={"default": {**host.settings["agents"]["default"], "url": None}}
        )
        await eventually(lambda: is_watched(1))
        assert (await gateway.ask("m1"))[0] == "answered"
        await reload(gateway, agents={"default": {"delay": 1}})
        assert "restart its host" in caplog.text

        await reload(gateway, agents={"default": {"host": None, "host_token": None}})
        await eventually(lambda: is_watched(0))


async def test_an_acp_process_outlives_a_change_of_access(embed, fake):
    gateway = await embed(agents={"default": {"type": "acp", "url": None, "command": fake.command}})
    await gateway.ask("m1")
    await reload(
        gateway,
        limits={"text": 1000},
        agents={"default": {"max_concurrent": 3}},
        adapters={"api": {"allow": ["u1"]}},
    )
    assert await gateway.ask("m2") == ("answered", ["re: hello"])
    assert (len(fake.processes), "load" in fake.calls) == (1, False)
