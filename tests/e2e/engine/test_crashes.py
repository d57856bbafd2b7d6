"""The real process, real signals, and both stores."""

import asyncio
import base64
import os
import signal

import pytest

from tests.e2e.behaviours import NOTICES, held, held_at_first, python, reply
from turnkeeper.cli.commands.run import raise_open_file_limit
from turnkeeper.core.record.timeline import Happening

pytestmark = pytest.mark.usefixtures("either_store")

# Longer than a test may take, so that passing proves that nobody waited for it.
ENDLESS_LEASE = {"lease": "1h"}


def quickly_on(store):
    """The other store is left to the slow tier."""
    stores = [
        pytest.param(each, marks=() if each == store else pytest.mark.slow)
        for each in ("sqlite", "redis")
    ]
    return pytest.mark.parametrize("either_store", stores, indirect=True)


async def test_a_killed_turn_is_replayed_and_answered_unasked(run, agent, telegram):
    agent.behaviour = held_at_first
    gateway = await run(recovery=ENDLESS_LEASE)
    question = telegram.user_says(7, "  what is a turn?\n")
    await agent.until(lambda: agent.running)

    await gateway.kill_and_restart()

    assert await gateway.outcome(question.id) == "answered"
    first, second = agent.requests
    assert (first["mode"], first["attempt"], first["note"]) == ("new", 1, None)
    assert (second["mode"], second["attempt"]) == ("replay", 2)
    assert (second["turn_id"], second["text"]) == (first["turn_id"], first["text"])
    assert "restart" in second["note"]
    assert telegram.texts(7) == [NOTICES["resumed"], f"re: {first['text']}".strip()]
    [decision] = await gateway.logged("recovered")
    assert (decision["cause"], decision["action"]) == ("crash", "replay")


async def test_an_agent_that_kept_the_prompt_is_told_to_continue(run, agent, replies):
    async def commits(call):
        if call.body["attempt"] > 1:
            return await reply(call)
        tool = {"type": "tool", "id": "t1", "title": "pay the invoice"}
        await call.stream({"type": "committed"}, tool, {"type": "approval", "id": "a", "text": "?"})
        return await call.hang()

    agent.behaviour = commits
    gateway = await run()
    await gateway.post("m1", "settle my bills")
    await replies.until(replies.notices)  # The question shows that what came before is stored.

    await gateway.kill_and_restart()

    assert await gateway.outcome("m1") == "answered"
    resumed = agent.requests[1]
    assert (resumed["mode"], resumed["original_text"]) == ("continue", "settle my bills")
    for said in ("not from the user", "restart", "pay the invoice", "Background work", "finish"):
        assert said in resumed["text"]


@pytest.mark.slow
async def test_a_thousand_killed_turns_all_resume(run, agent, replies):
    raise_open_file_limit()  # The fakes hold a socket for each turn too.
    agent.behaviour = held_at_first
    gateway = await run(recovery={"announce": False})
    for start in range(0, 1000, 100):
        await asyncio.gather(*(gateway.post("m", f"q{n}", n) for n in range(start, start + 100)))
    await agent.until(lambda: len(agent.running) == 1000)

    await gateway.kill_and_restart()

    await gateway.idle()
    answers = {reply["chat"]: reply["text"] for reply in replies.requests}
    assert answers == {str(n): f"re: q{n}" for n in range(1000)}
    assert len(agent.requests) == 2000


async def test_a_stored_answer_is_sent_without_asking_the_agent_again(run, agent, telegram):
    outage = telegram.fail("sendMessage", 429, retry_after=1, times=None)
    gateway = await run()
    question = telegram.user_says(7, "hello")
    await gateway.timeline(question.id, lambda seen: seen[-1].event is Happening.SEND_FAILED)

    await gateway.kill_and_restart()
    outage.release()  # Only now, or a last try of the dead process could still get through.

    assert await gateway.outcome(question.id) == "answered"
    assert [text.splitlines()[-1] for text in telegram.texts(7)] == ["re: hello"]
    assert len(agent.requests) == 1


async def test_a_part_that_may_have_been_shown_is_labelled_and_no_other_is_repeated(
    run, agent, telegram
):
    paragraphs = [letter * 3000 for letter in "abc"]
    agent.behaviour = lambda call: call.answer("\n\n".join(paragraphs))
    second_part = telegram.hold("sendMessage", after=True, skip=1)
    gateway = await run()
    question = telegram.user_says(7, "a long one, please")
    await second_part.reached()

    await gateway.kill_and_restart()

    assert await gateway.outcome(question.id) == "answered"
    a, b, c = paragraphs
    assert telegram.texts(7) == [a, b, f"{NOTICES['repeat']}\n{b}", c]


@quickly_on("sqlite")
async def test_follow_ups_and_what_came_while_down_run_once_and_in_order(run, agent, telegram):
    agent.behaviour = held
    gateway = await run(recovery={"announce": False})
    for text in ("one", "two", "three"):
        telegram.user_says(7, text)
    await gateway.health(lambda report: report["turns"]["queued"] == 2 and agent.running)

    await gateway.kill()
    last = telegram.user_says(7, "four")
    agent.behaviour = reply
    await gateway.start()

    await gateway.outcome(last.id)
    assert telegram.texts(7) == ["re: one", "re: two", "re: three", "re: four"]
    assert [turn["text"] for turn in agent.requests] == ["one", "one", "two", "three", "four"]


@quickly_on("redis")
async def test_a_message_that_the_platform_delivers_again_after_a_kill_is_one_turn(
    run, agent, telegram
):
    confirmation = telegram.hold("getUpdates", when=lambda params: "offset" in params)
    gateway = await run()
    question = telegram.user_says(7, "hello")
    await confirmation.reached()
    await gateway.outcome(question.id)
    assert (await gateway.post("m1")).status == 202
    await gateway.outcome("m1")

    await gateway.kill()
    assert telegram.unconfirmed
    await gateway.start()

    await telegram.until(lambda: not telegram.unconfirmed)
    assert (await gateway.post("m1")).data == {"status": "duplicate"}
    await gateway.idle()
    assert len(agent.requests) == 2
    assert telegram.texts(7) == ["re: hello"]


@quickly_on("sqlite")
async def test_a_message_that_kills_every_boot_is_parked_and_its_neighbours_are_answered(
    run, agent, replies
):
    async def lethal(call):
        if call.body["text"] == "poison":
            await posted.wait()
            # The first two deaths each take one of the neighbour's attempts with them.
            await agent.until(lambda: len(agent.running) == 2 or call.body["attempt"] == 3)
            gateway.send_signal(signal.SIGKILL)
        elif call.body["text"] == "neighbour" and call.body["attempt"] < 3:
            await call.hang()
        else:
            await reply(call)

    agent.behaviour, posted = lethal, asyncio.Event()
    gateway = await run(recovery={"announce": False})
    await gateway.post("p1", "poison", "victim")
    await gateway.post("p2", "successor", "victim")
    await gateway.post("n1", "neighbour", "other")
    posted.set()
    for _ in range(2):
        await gateway.exited()
        await agent.until(lambda: not agent.running)
        await gateway.spawn()
    await gateway.exited()
    await gateway.start()

    assert await gateway.outcome("p1") == "parked"
    assert await gateway.outcome("p2") == "answered"
    assert await gateway.outcome("n1") == "answered"
    assert replies.notices("victim") == [NOTICES["parked_attempts"]]
    assert [turn["text"] for turn in agent.requests].count("poison") == 3
    [successor] = [turn for turn in agent.requests if turn["text"] == "successor"]
    assert "previous turn was cut" in successor["note"]


@quickly_on("redis")
async def test_a_clean_restart_spends_no_attempt_and_the_agent_hears_of_it(run, agent, replies):
    async def restarts_its_gateway(call):
        if call.body["note"]:
            return await reply(call)
        gateway.send_signal(signal.SIGTERM)
        return await call.hang()

    agent.behaviour = restarts_its_gateway
    gateway = await run(recovery={"drain": 0, "max_attempts": 1})
    await gateway.post("m1", "restart yourself")
    assert await gateway.exited() == 0
    await gateway.start()

    assert await gateway.outcome("m1") == "answered"
    assert "A restart has already happened" in agent.requests[1]["note"]


@quickly_on("sqlite")
async def test_a_drain_finishes_turns_and_stores_what_comes_meanwhile(run, agent, replies):
    agent.behaviour = held
    gateway = await run(recovery={"drain": "1h"})
    await gateway.post("m1", "one")
    await agent.until(lambda: agent.running)

    gateway.send_signal(signal.SIGTERM)
    await gateway.until_status("/readyz", 503)
    assert await gateway.status_of("/livez") == 200
    assert (await gateway.post("m2", "two")).status == 202
    assert (await gateway.post("m3", "three", "another chat")).status == 202
    agent.behaviour = reply
    agent.release()
    assert await gateway.exited() == 0
    assert replies.answers() == ["re: one"]

    await gateway.start()
    await gateway.idle()
    assert replies.answers("c1") == ["re: one", "re: two"]
    assert replies.answers("another chat") == ["re: three"]
    assert [turn["mode"] for turn in agent.requests] == ["new"] * 3


@quickly_on("redis")
async def test_a_second_signal_skips_the_drain(run, agent):
    agent.behaviour = held_at_first
    gateway = await run(recovery={"drain": "1h", **ENDLESS_LEASE})
    await gateway.post("m1")
    await agent.until(lambda: agent.running)

    gateway.send_signal(signal.SIGINT)
    await gateway.until_status("/readyz", 503)
    assert await gateway.terminate() == 0
    await gateway.start()

    assert await gateway.outcome("m1") == "answered"
    assert (await gateway.logged("recovered"))[0]["cause"] == "handover"


CLEANS_UP = """
import asyncio

async def answer(request):
    if request.attempt > 1:
        return "whole"
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        if request.text == "swallow":
            return "half"
        if request.text == "raise":
            raise RuntimeError("clean-up failed")
        while True:
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                pass
"""


@quickly_on("sqlite")
async def test_a_turn_that_shutdown_cancels_stays_in_flight_whatever_its_clean_up_does(
    run, replies, tmp_path
):
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway/bot.py").write_text(CLEANS_UP)
    gateway = await run(agents=python("bot:answer"), recovery={"drain": 0})
    for manner in ("swallow", "raise", "ignore"):
        await gateway.post(manner, manner, manner)
    await gateway.health(lambda report: report["turns"]["in_flight"] == 3)

    assert await gateway.terminate() == 0
    await gateway.start()

    await gateway.idle()
    assert replies.answers() == ["whole"] * 3


@quickly_on("redis")
async def test_stopped_work_stays_stopped_and_finished_chats_hear_nothing(run, agent, replies):
    gateway = await run()
    await gateway.ask("done", chat="finished")
    agent.behaviour = held
    for chat in ("/stop", "/new"):
        await gateway.post(f"work{chat}", chat=chat)
        await gateway.post(f"queued{chat}", chat=chat)
        await agent.until(lambda: agent.running)
        await gateway.post(f"command{chat}", chat, chat)
        await gateway.notified(f"command{chat}")
        await agent.until(lambda: not agent.running)
    await gateway.idle()
    heard, asked = len(replies.requests), len(agent.requests)

    agent.behaviour = reply
    await gateway.kill_and_restart()

    for chat in ("/stop", "/new"):
        assert await gateway.outcome(f"work{chat}") == "stopped"
        assert await gateway.outcome(f"queued{chat}") == "stopped"
        assert await gateway.ask("next", "again", chat) == ("answered", ["re: again"])
    await gateway.idle()
    assert (len(replies.requests), len(agent.requests)) == (heard + 2, asked + 2)


@quickly_on("sqlite")
async def test_a_replay_has_the_same_bytes_and_the_same_route(run, agent, telegram, replies):
    agent.behaviour = held_at_first
    photo, upload = os.urandom(200_000), base64.b64encode(os.urandom(3_000_000)).decode()
    gateway = await run(recovery={"announce": False})
    question = telegram.user_says(-100, f"@{telegram.username}", thread=9, photo=photo)
    file = {"name": "a.bin", "media_type": "application/octet-stream", "data": upload}
    await gateway.post("m1", "", thread="t", attachments=[file])
    await agent.until(lambda: len(agent.running) == 2)

    await gateway.kill()
    telegram.delete_file(question)
    await gateway.start()

    await gateway.idle()
    replayed = {turn["adapter"]: turn for turn in agent.requests if turn["mode"] == "replay"}
    assert base64.b64decode(replayed["telegram"]["attachments"][0]["data"]) == photo
    assert replayed["api"]["attachments"] == [file]
    assert replayed["api"]["text"] == '[Attached: "a.bin"]'
    assert [(sent.chat, sent.thread, sent.reply_to) for sent in telegram.sent] == [
        (-100, 9, question.id)
    ]
    assert [(sent["thread"], sent["reply_to"]) for sent in replies.requests] == [("t", "m1")]


@quickly_on("redis")
async def test_a_sender_who_lost_access_is_refused_at_recovery(run, agent, replies):
    agent.behaviour = held
    gateway = await run()
    await gateway.post("running")
    await gateway.post("waiting")
    await agent.until(lambda: agent.running)

    gateway.configure(adapters={"api": {"allow": ["somebody else"]}})
    await gateway.kill_and_restart()

    assert await gateway.outcome("running") == "refused"
    assert await gateway.outcome("waiting") == "refused"
    assert (len(agent.requests), replies.requests) == (1, [])


@quickly_on("sqlite")
async def test_resumed_turns_wait_for_an_agent_that_comes_up_later(run, agent, replies):
    agent.behaviour = held_at_first
    gateway = await run(recovery={"announce": False})
    await gateway.post("m1")
    await agent.until(lambda: agent.running)

    await gateway.kill()
    await agent.stop()
    await gateway.start()
    await replies.until(replies.notices)
    assert (await gateway.health())["agents"]["default"]["status"] == "down"
    await agent.start()

    assert await gateway.outcome("m1") == "answered"
    assert replies.notices() == [NOTICES["agent_unavailable"]]
    assert [(turn["attempt"], turn["mode"]) for turn in agent.requests] == [
        (1, "new"),
        (2, "replay"),
    ]
