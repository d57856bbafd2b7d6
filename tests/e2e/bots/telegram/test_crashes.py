"""The examples behind `turnkeeper run`, with real signals."""

import asyncio
import signal

import pytest

from tests.e2e.bots.telegram.conftest import NOTICES, chat, in_front_of, quick_for, says

ANSWER = "You said: wait"


@pytest.fixture
async def gateway(run, bot, telegram):
    gateway = await run(**in_front_of(bot.url, telegram))
    await bot.start(GATEWAY=f"{gateway.url}/bots/telegram")
    return gateway


@pytest.fixture
async def question(gateway, bot, telegram):
    """Its handler has sent "Thinking…", and waits for `go`."""
    message = telegram.user_says(7, "wait")
    await bot.printed("thinking about wait")
    return message


def told(telegram, number=7):
    """Without the notice that a start of over half a minute earns, as on a busy machine."""
    return [text for text in chat(telegram, number) if text != NOTICES["agent_unavailable"]]


def go(bot):
    (bot.folder / "go").touch()


async def is_deferred(gateway, message):
    await gateway.timeline(message.id, lambda entries: entries[-1].event == "deferred")


@quick_for("ptb")
async def test_the_bot_is_killed_before_its_edit(gateway, bot, telegram, question):
    await bot.kill()
    go(bot)
    await bot.start()
    assert (await gateway.outcome(question.id), told(telegram)) == ("answered", [ANSWER])
    assert bot.output.count("thinking about") == 2


@quick_for("ptb")
async def test_the_gateway_is_killed_and_the_handler_runs_once(gateway, bot, telegram, question):
    await gateway.kill()
    go(bot)
    await bot.printed("A call waits for Turnkeeper")
    await gateway.start()
    assert (await gateway.outcome(question.id), told(telegram)) == ("answered", [ANSWER])
    assert bot.output.count("thinking about") == 1


@quick_for()
async def test_both_are_killed(gateway, bot, telegram, question):
    await asyncio.gather(gateway.kill(), bot.kill())
    go(bot)
    await bot.spawn()
    await gateway.start()
    assert (await gateway.outcome(question.id), told(telegram)) == ("answered", [ANSWER])


@quick_for()
async def test_the_bot_is_down_for_a_while(gateway, bot, telegram):
    await bot.kill()
    messages = [telegram.user_says(7, text) for text in ("one", "two")]
    await telegram.until(lambda: chat(telegram) == [NOTICES["agent_unavailable"]], 120)
    await bot.start()
    assert [await gateway.outcome(it.id) for it in messages] == ["answered"] * 2
    assert chat(telegram)[1:] == ["You said: one", "You said: two"]


@quick_for()
async def test_the_bot_is_deployed(gateway, bot, telegram, question):
    bot.send_signal(signal.SIGTERM)
    await is_deferred(gateway, meanwhile := telegram.user_says(8, "meanwhile"))
    go(bot)
    assert (await bot.exited(), told(telegram)) == (0, [ANSWER])
    await bot.start()
    assert [await gateway.outcome(it.id) for it in (question, meanwhile)] == ["answered"] * 2
    assert (chat(telegram, 8)[-1], bot.output.count("about wait")) == ("You said: meanwhile", 1)


@quick_for()
async def test_the_platform_answers_502_for_40_seconds(gateway, bot, telegram, question):
    outage = [
        telegram.answer(method, b"<html>Bad Gateway</html>", 502, times=None)
        for method in ("sendMessage", "editMessageText", "getUpdates")
    ]
    go(bot)
    meanwhile = telegram.user_says(8, "meanwhile")
    await asyncio.sleep(40)
    for fault in outage:
        fault.release()
    assert [await gateway.outcome(it.id) for it in (question, meanwhile)] == ["answered"] * 2
    assert (chat(telegram), chat(telegram, 8)) == ([ANSWER], ["You said: meanwhile"])
    assert (bot.output.count("thinking about"), outage[1].hits > 5) == (2, True)


@pytest.fixture
async def at_the_last_step(gateway, telegram):
    for text in ("/intro", "Ann"):
        await gateway.outcome((await says(telegram, text)).id)


@quick_for()
@pytest.mark.usefixtures("at_the_last_step")
async def test_a_kill_in_a_dialogues_last_step(gateway, bot, telegram):
    refusal = telegram.fail("sendMessage", 502, times=None)
    last = telegram.user_says(7, "Oslo")
    await refusal.reached()
    await bot.kill()
    refusal.release()
    await bot.start()
    assert await gateway.outcome(last.id) == "answered"
    assert told(telegram)[2:] == ["Hello, Ann of Oslo!"]


@quick_for()
@pytest.mark.usefixtures("at_the_last_step")
async def test_an_outage_in_a_dialogues_last_step(gateway, telegram):
    telegram.fail("sendMessage", 502, times=5)
    assert await gateway.outcome(telegram.user_says(7, "Oslo").id) == "answered"
    assert told(telegram)[2:] == ["Hello, Ann of Oslo!"]


@quick_for()
async def test_a_handler_raises(gateway, bot, telegram):
    failed, next_one = (telegram.user_says(7, text) for text in ("raise", "next"))
    assert [await gateway.outcome(it.id) for it in (failed, next_one)] == ["failed", "answered"]
    await gateway.notified(failed.id)
    assert sorted(told(telegram)) == [NOTICES["failed"], "Thinking…", "You said: next"]
    assert ("KeyError" in bot.output, telegram.token in gateway.output) == (True, False)


@quick_for()
async def test_a_handler_kills_its_process_every_time(gateway, bot, telegram):
    supervisor = asyncio.create_task(bot.supervise())
    try:
        fatal, after = (telegram.user_says(7, text) for text in ("die", "after"))
        await bot.printed("thinking about die")
        other = telegram.user_says(8, "other")
        # One wait for each start: on a busy machine, three of aiogram's outlast a single wait.
        for words, count in (("about die", 2), ("about die", 3), ("about after", 1)):
            await bot.printed(words, count)
        outcomes = [await gateway.outcome(it.id) for it in (other, fatal, after)]
        await gateway.notified(fatal.id)
    finally:
        supervisor.cancel()
    assert outcomes == ["answered", "parked", "answered"]
    assert bot.output.count("thinking about die") == 3
    assert {NOTICES["parked_attempts"], "You said: after"} <= {*chat(telegram)}
    assert (chat(telegram).count("Thinking…"), "You said: other" in chat(telegram, 8)) == (1, True)
