"""Getting a stored answer into the chat."""

import pytest

from tests.unit.engine.clock import passes
from tests.unit.engine.scripted import HANG, Searching, Typing
from turnkeeper import ChatClosed, File, Rejected, Traits, TryLater, Unconfirmed
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

REPEAT = f"{NOTICES['repeat']}\nhi"


async def test_a_rate_limit_is_sat_out_and_shows_in_health(rig, agent, chat):
    gateway = (await rig.start()).gateway
    await rig.say()
    chat.before_send.append(TryLater("slow down", retry_after=7))
    await agent.call.answers("hi")
    await passes(6)
    assert (chat.sends, (await gateway.health())["status"]) == (1, "degraded")

    await passes(2)
    assert (chat.texts, (await gateway.health())["status"]) == (["hi"], "ok")


@pytest.mark.parametrize("fault", [Unconfirmed("it hung up"), HANG, KeyError()])
async def test_a_send_with_no_answer_is_repeated_with_a_label(rig, agent, chat, fault):
    chat.traits = Traits(max_text=400, send_deadline=2)
    await rig.start()
    await rig.say()
    chat.after_send.append(fault)
    await agent.call.answers("hi")
    await passes(3)
    assert chat.texts == ["hi", REPEAT]


async def test_a_rate_limit_after_an_unknown_send_does_not_lose_the_label(rig, agent, chat):
    await rig.start()
    await rig.say()
    chat.after_send.append(Unconfirmed("it hung up"))
    await agent.call.answers("hi")
    chat.before_send.append(TryLater("slow down"))
    await passes(3)
    assert (chat.sends, chat.texts) == (3, ["hi", REPEAT])


@pytest.mark.parametrize(
    ("abilities", "was_shown", "shown"),
    [
        ([], True, ["hi", REPEAT]),
        ([], False, [REPEAT]),
        ([Searching], True, ["hi"]),
        ([Searching], False, ["hi"]),
    ],
)
async def test_a_kill_during_a_send(rig, agent, chat, abilities, was_shown, shown):
    chat.abilities = abilities
    await rig.start()
    message = await rig.say()
    (chat.after_send if was_shown else chat.before_send).append(HANG)
    await agent.call.answers("hi")
    await rig.crash()

    assert (chat.texts, len(agent.calls), await rig.outcome(message)) == (shown, 1, "answered")


async def test_a_part_that_was_confirmed_is_never_sent_again(rig, agent, chat):
    await rig.start()
    await rig.say()
    chat.before_send += [None, TryLater("slow down", retry_after=4)]
    await agent.call.answers("a" * 300 + " " + "b" * 300)
    await rig.crash()
    await passes(5)
    assert [text.strip() for text in chat.texts] == ["a" * 300, "b" * 300]


async def test_a_file_that_is_refused_is_named(rig, agent, chat):
    await rig.start()
    await rig.say()
    chat.before_send += [Rejected("no files")] * 2
    await agent.call.emits(File("a.bin", "x/y", b"1"), None)
    assert chat.texts == [NOTICES["file_unsent"].format(name='"a.bin"')]


async def test_a_closed_chat_is_not_the_platforms_trouble(rig, agent, chat):
    gateway = (await rig.start()).gateway
    message = await rig.say()
    chat.before_send.append(ChatClosed("blocked"))
    await agent.call.answers()
    assert await rig.outcome(message) == "undeliverable"
    assert (await gateway.health())["status"] == "ok"


async def test_typing_shows_for_as_long_as_the_call_runs(rig, agent, chat):
    chat.abilities = [Typing]
    await rig.start()
    await rig.say()
    await passes(9)
    await agent.call.answers()
    await passes(9)
    assert chat.typing == 3


async def test_a_platform_that_hangs_up_for_a_while_gets_the_answer(rig, agent, chat):
    await rig.start()
    message = await rig.say()
    chat.before_send += [Unconfirmed("it hung up")] * 50
    await agent.call.answers("hi")
    await passes(3)
    chat.before_send.clear()
    await passes(4)
    assert (chat.texts, await rig.outcome(message)) == ([REPEAT], "answered")


async def test_an_answer_that_cannot_be_rendered_is_sent_as_plain_text(rig, agent, chat):
    def broken(runs):
        raise OSError(24, "Too many open files")

    chat.traits = Traits(max_text=400, dialect=broken)
    await rig.start()
    message = await rig.say()
    await agent.call.answers("**hi** " * 80)
    assert " ".join(chat.texts).split() == ["**hi**"] * 80
    assert await rig.outcome(message) == "answered"


async def test_what_only_the_operator_can_cure_shows_though_other_sends_succeed(rig, agent, chat):
    await rig.start()
    await rig.say()
    chat.before_send += [Rejected("no scope for files", fix="Add files:write.")] * 2
    await agent.call.emits(File("a.bin", "x/y", b"1"), None)
    assert (len(chat.texts), await rig.problems()) == (1, {"adapter chat": "no scope for files"})
