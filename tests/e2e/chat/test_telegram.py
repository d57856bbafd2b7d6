"""Telegram's own ways of going wrong, through the whole gateway."""

import pytest

from tests.e2e.behaviours import NOTICES
from turnkeeper.core.record.timeline import Happening
from turnkeeper.core.rules import outbox
from turnkeeper.engine import pairing


def telegram_is(status):
    return lambda report: report["adapters"]["telegram"]["status"] == status


async def test_a_revoked_token_is_named_while_the_others_work_and_its_parts_wait(embed, telegram):
    refusals = [telegram.fail("sendMessage", 401, times=None)]
    gateway = await embed()
    question = telegram.user_says(7, "hello")
    await refusals[0].reached()
    refusals.append(telegram.fail("getUpdates", 401, after=True, times=None))
    telegram.user_says(7, "wakes the poll")

    report = await gateway.health(telegram_is("down"))
    assert (report["status"], await gateway.status_of("/health")) == ("degraded", 200)
    assert "token" in report["adapters"]["telegram"]["cause"]
    assert await gateway.ask("m1") == ("answered", ["re: hello"])

    for refusal in refusals:
        refusal.release()
    assert await gateway.outcome(question.id) == "answered"
    await gateway.health(lambda report: report["status"] == "ok")


async def test_a_second_poller_is_named_and_the_backlog_is_kept(embed, telegram):
    conflict = telegram.fail("getUpdates", 409, times=None)
    question = telegram.user_says(7, "hello")
    gateway = await embed()

    assert "409" in (await gateway.health(telegram_is("down")))["causes"][0]
    await conflict.reached(2)
    conflict.release()
    assert await gateway.outcome(question.id) == "answered"


async def test_no_message_is_skipped_when_update_ids_restart_or_the_token_changes(embed, telegram):
    gateway = await embed()
    telegram.user_says(7, "one")
    await telegram.restart_update_ids()
    telegram.user_says(7, "two")
    await telegram.until(lambda: telegram.texts(7) == ["re: one", "re: two"])
    await gateway.idle()

    other = telegram.add_bot()
    gateway.configure(adapters={"telegram": {"token": other.token}})
    await gateway.restart()
    other.user_says(7, "three")
    await telegram.until(lambda: other.texts(7) == ["re: three"])


async def test_an_update_that_cannot_be_parsed_is_recorded_and_blocks_nobody(embed, telegram):
    telegram.push({"message": {"chat": "nonsense"}})
    question = telegram.user_says(7, "hello")
    gateway = await embed()

    assert await gateway.outcome(question.id) == "answered"
    await telegram.until(lambda: not telegram.unconfirmed)
    async with gateway.store() as store:
        assert len(await store.find("chat:", 5)) == 1


async def test_sends_without_a_response_end_in_an_apology(embed, telegram, monkeypatch):
    monkeypatch.setattr(outbox, "UNANSWERED_WAITS", (0.01, 0.01))
    telegram.drop("sendMessage", after=True, times=3)
    gateway = await embed()
    first = telegram.user_says(7, "one")
    assert await gateway.outcome(first.id) == "undeliverable"
    second = telegram.user_says(7, "two")

    assert await gateway.outcome(second.id) == "answered"
    repeat = f"{NOTICES['repeat']}\nre: one"
    assert telegram.texts(7) == ["re: one", repeat, repeat, NOTICES["undeliverable"], "re: two"]


@pytest.mark.slow
async def test_a_429_is_waited_out_as_told_and_earns_no_label(embed, telegram):
    telegram.fail("sendMessage", 429, retry_after=2)
    gateway = await embed()
    question = telegram.user_says(7, "hello")

    await gateway.outcome(question.id)
    times = {entry.event: entry.at for entry in await gateway.timeline(question.id)}
    assert times[Happening.SENT] - times[Happening.SEND_FAILED] >= 2
    assert telegram.texts(7) == ["re: hello"]


@pytest.mark.parametrize("problem", ["gone", "too large"])
async def test_a_file_that_cannot_be_had_is_named_to_user_and_agent(
    embed, agent, telegram, problem
):
    question = telegram.user_says(7, "read this", document=("notes.txt", b"x" * 2000))
    if problem == "gone":
        telegram.delete_file(question)
    gateway = await embed(limits={"attachment": 1000 if problem == "too large" else 9000})

    assert await gateway.outcome(question.id) == "answered"
    [turn] = agent.requests
    assert (turn["text"], turn["attachments"]) == ("read this", [])
    assert "notes.txt" in turn["note"]
    assert "notes.txt" in telegram.texts(7)[0]


async def test_blank_and_overlong_messages_are_refused_with_a_notice_even_in_a_group(
    embed, agent, telegram
):
    gateway = await embed(limits={"text": 100})
    await gateway.outcome(telegram.user_says(-5, f"@{telegram.username} hi").id)
    blank = telegram.user_says(-5, f"@{telegram.username} \u3164\u200b")
    overlong = telegram.user_says(-5, "x" * 101, reply_to=telegram.sent[0])

    assert [await gateway.outcome(each.id) for each in (blank, overlong)] == ["refused"] * 2
    told = [NOTICES["blank"], NOTICES["too_long"].format(limit=100)]
    await telegram.until(lambda: telegram.texts(-5)[1:] == told)
    assert len(agent.requests) == 1


async def test_a_mention_speaks_for_the_rest_of_a_long_paste(embed, agent, telegram):
    head = telegram.user_says(-5, f"@{telegram.username} " + "a" * 4000)
    tail = telegram.user_says(-5, "the end")
    bystander = telegram.user_says(-5, "not for the bot", user=2)
    gateway = await embed()

    outcomes = [await gateway.outcome(each.id) for each in (head, tail, bystander)]
    assert outcomes == ["answered", "answered", "refused"]
    [turn] = agent.requests
    assert turn["text"].endswith("the end")


async def test_a_mention_in_one_caption_speaks_for_its_whole_album(embed, agent, telegram):
    ours = telegram.user_says(-5, photo=b"1", media_group_id="ours")
    telegram.user_says(-5, f"@{telegram.username} look", photo=b"2", media_group_id="ours")
    telegram.user_says(-5, photo=b"3", media_group_id="ours")
    theirs = telegram.user_says(-5, photo=b"4", media_group_id="theirs")
    gateway = await embed()

    assert [await gateway.outcome(each.id) for each in (ours, theirs)] == ["answered", "refused"]
    assert [len(turn["attachments"]) for turn in agent.requests] == [3]


async def test_a_stranger_gets_one_code_and_is_let_in_when_it_is_approved(embed, agent, telegram):
    agent.behaviour = lambda call: call.hang()
    gateway = await embed(adapters={"telegram": {"allow": [], "pairing": True}})
    for text in ("hello?", "anybody?"):
        assert await gateway.outcome(telegram.user_says(7, text).id) == "refused"
    [told] = await telegram.until(lambda: telegram.texts(7))

    async with gateway.store() as store:
        assert await pairing.approve(store, "telegram", told.split()[-1].lower()) == "7"
        question = telegram.user_says(7, "now?")
        await agent.until(lambda: agent.running)
        await pairing.revoke(store, "telegram", "7")
    await gateway.restart()

    assert await gateway.outcome(question.id) == "refused"
    assert ([turn["text"] for turn in agent.requests], telegram.texts(7)) == (["now?"], [told])
