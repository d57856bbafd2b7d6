"""An answer that is shown as it is written."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from tests.unit.engine.scripted import HANG, Editing
from turnkeeper import AgentError, Text, Tool, TryLater
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


@pytest.fixture(autouse=True)
async def streaming(rig, agent, chat):
    chat.abilities = [Editing]
    await rig.start()
    await rig.say()
    await agent.call.emits(Text("Once"))


async def test_a_quick_answer_is_sent_once_and_whole(agent, chat):
    await agent.call.answers(" more")
    assert (chat.sends, chat.texts) == (1, ["Once more"])


async def test_a_slow_answer_grows_in_one_message(agent, chat):
    await passes(2)
    assert chat.texts == ["Once …"]

    await agent.call.emits(Text(" upon"), Tool("t", "search"))
    await passes(2)
    assert chat.texts == ["Once upon …\n\nWorking: search"]

    await agent.call.answers(" a time")
    assert (chat.sends, chat.texts) == (1, ["Once upon a time"])


async def test_a_late_edit_does_not_overwrite_the_answer(agent, chat):
    chat.before_edit.append(slow := asyncio.Event())
    await passes(2)
    await agent.call.answers(" more")
    slow.set()
    await settle()
    assert chat.texts == ["Once more"]


async def test_half_an_answer_is_taken_back_when_the_turn_fails(agent, chat):
    await passes(2)
    await agent.call.emits(AgentError("broke"))
    assert chat.texts == [NOTICES["failed"]]


async def test_after_a_kill_the_answer_is_a_new_message_and_the_last(rig, agent, chat):
    await passes(2)
    await rig.crash()
    await agent.call.answers("whole")
    assert chat.texts == [NOTICES["resumed"], "whole"]


@pytest.mark.parametrize("edits_before", [0, 1], ids=["a preview's edit", "the last edit"])
async def test_edits_that_are_held_back_do_not_delay_the_answer(agent, chat, edits_before):
    chat.before_edit += [None] * edits_before + [TryLater("slow down", retry_after=35)] * 9
    await passes(2)
    await agent.call.answers(" more")
    assert chat.texts == ["Once more"]


async def test_an_edit_that_hangs_does_not_hold_up_the_answer(agent, chat):
    chat.before_edit.append(HANG)
    await passes(2)
    await agent.call.answers(" more")
    await passes(1)
    assert chat.texts == ["Once more"]
