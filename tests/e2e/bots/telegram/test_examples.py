"""Telegram cannot tell whether an example stands behind the gateway."""

import pytest

from tests.e2e.bots.telegram.conftest import chat, in_front_of, quick_for, says
from tests.fakes.telegram import FakeTelegram

RECEIVING = {"getMe", "getUpdates", "deleteWebhook"}


async def converse(telegram):
    await says(telegram, "/start")
    await says(telegram, "why?")
    await telegram.until(lambda: "You said: why?" in chat(telegram))
    await says(telegram, "/size")
    telegram.user_presses(7, telegram.sent[-1].id, "Large")
    await telegram.until(lambda: "Large it is." in chat(telegram))
    await says(telegram, "", document=("quiet.txt", b"psst " * 300_000))
    for text in ("/intro", "Ann", "Oslo"):
        await says(telegram, text)
    return [
        (it.method, by_content(it.params)) for it in telegram.calls if it.method not in RECEIVING
    ]


def by_content(params):
    """aiogram gives an upload a random name."""
    if str(params.get("document")).startswith("attach://"):
        params["document"] = params.pop(params["document"].removeprefix("attach://"))
    return params


async def converse_through_a_gateway(bot, embed, telegram):
    gateway = await embed(**in_front_of(bot.url, telegram))
    await bot.start(GATEWAY=f"{gateway.url}/bots/telegram")
    calls = await converse(telegram)
    assert chat(telegram)[-1] == "Hello, Ann of Oslo!"
    assert telegram.sent[3].document == ("loud.txt", b"PSST " * 300_000)
    await gateway.idle()
    assert (await gateway.health())["status"] == "ok"
    return calls


@quick_for("ptb")
async def test_the_platform_gets_the_same_calls_both_ways(bot, embed, telegram):
    async with FakeTelegram() as direct:
        nowhere = bot.env["TELEGRAM_API"]
        await bot.spawn(TELEGRAM_API=direct.url)
        expected = await converse(direct)
        await bot.kill()
    bot.env["TELEGRAM_API"] = nowhere
    assert await converse_through_a_gateway(bot, embed, telegram) == expected


@pytest.mark.parametrize("library", ["aiogram"])
async def test_the_aiogram_example_works_behind_the_gateway(bot, embed, telegram):
    """The comparison starts aiogram twice, which takes too long for `make test`."""
    await converse_through_a_gateway(bot, embed, telegram)
