"""A bot whose adapters change, by a reload or a restart."""

from tests.e2e.reloading.helpers import reload_embedded


async def test_a_bot_is_probed_with_the_token_of_the_adapter_that_it_has_now(bot, front, platform):
    gateway = await front(bot.url)
    toy = {"type": platform.adapter(), "token": "another-token-for-tests", "allow": ["*"]}
    await reload_embedded(gateway, adapters={"toy": None, "renamed": toy})
    await bot.start(toy["token"])

    assert "takes the secret" in await gateway.gateway._engine.agents["default"].agent.check()


async def test_an_open_turn_keeps_its_bot_when_the_adapter_is_given_another(bot, front, platform):
    async def handler(text):
        await bot.call("post", text=f"Got {text}")

    gateway, bot.handler = await front(bot.url, bot.call), handler
    await platform.say("m1")
    await gateway.timeline("m1", lambda entries: any(it.event == "deferred" for it in entries))
    gateway.configure(
        agents={"next": {"type": "bot", "url": f"{bot.url}/next"}},
        adapters={"toy": {"agent": "next"}},
    )
    await gateway.stop()
    await bot.start()
    await gateway.start()

    assert await gateway.outcome("m1") == "answered"
    assert platform.messages == ["Got hello"]
