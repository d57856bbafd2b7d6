"""The parts of a long answer are stored once, and not again with each part that is sent."""

from tests.unit.engine.clock import passes
from turnkeeper import TryLater
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

PARTS = [letter * 300 for letter in "abcdefgh"]


def texts(chat):
    return [text.strip() for text in chat.texts]


async def stall_after_two_parts(rig):
    await rig.start()
    message = await rig.say()
    rig.chat.before_send += [None, None, TryLater("slow down", retry_after=4)]
    await rig.agent.call.answers("\n\n".join(PARTS))
    return message


async def test_the_record_holds_one_part_and_the_rest_outlive_a_kill(rig, chat):
    message = await stall_after_two_parts(rig)
    assert [part for part in PARTS if part in str(rig.record())] == [PARTS[2]]

    await rig.crash()
    await passes(5)
    assert (texts(chat), await rig.outcome(message)) == (PARTS, "answered")


async def test_if_the_rest_is_damaged_the_user_is_told(rig, chat):
    message = await stall_after_two_parts(rig)
    rig.sql("DELETE FROM timeline")
    await rig.crash()
    await passes(5)
    assert texts(chat) == [*PARTS[:3], NOTICES["undeliverable"]]
    assert await rig.outcome(message) == "undeliverable"
