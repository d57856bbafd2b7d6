"""What becomes of a message before its platform is acknowledged."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from turnkeeper import File, StoreUnavailable, Unreadable
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


async def test_a_message_is_stored_before_it_is_acknowledged(rig):
    replica = await rig.start()
    release = replica.store.hold("accept")
    accepting = asyncio.create_task(replica.host.accept([rig.message()]))
    await passes(1)
    assert not accepting.done()

    await release()
    assert [receipt.status for receipt in accepting.result()] == ["accepted"]


async def test_a_message_whose_write_was_never_confirmed_runs_once(rig, agent):
    replica, message = await rig.start(), rig.message()
    replica.store.lose_reply("accept")
    with pytest.raises(StoreUnavailable):
        await replica.host.accept([message])
    [again] = await replica.host.accept([message])
    await passes(3)
    assert (again.status, agent.prompts) == ("duplicate", ["hello"])


async def test_each_item_of_a_batch_gets_its_own_receipt(rig, agent, chat):
    host = (await rig.start(adapters={"chat": {"allow": ["ann"]}})).host
    receipts = await host.accept(
        [
            rig.message(user="eve"),
            rig.message(from_bot=True),
            rig.message(in_group=True, addressed=False),
            Unreadable(id="u1", reason="a sticker"),
            rig.message(" "),
            rig.message("hello"),
        ]
    )
    await settle()

    refusals = ["not_allowed", "from_bot", "not_addressed", "unreadable", "blank", None]
    assert [receipt.refusal for receipt in receipts] == refusals
    assert (agent.prompts, chat.texts) == (["hello"], [NOTICES["blank"]])


async def test_a_full_inbox_refuses_visibly_and_can_still_be_stopped(rig, agent, chat):
    host = (await rig.start(turns={"max_queued": 1})).host
    messages = [await rig.say(text) for text in ("running", "waiting", "one too many")]
    assert (await host.offer(rig.message())).status == "busy"
    await rig.say("/stop")

    assert [await rig.outcome(each) for each in messages] == ["stopped", "stopped", "refused"]
    assert chat.texts == [NOTICES["inbox_full"], NOTICES["stopped"]]


async def test_an_offer_that_its_sender_can_fix_leaves_no_trace(rig, agent):
    host = (await rig.start(limits={"attachment": 4, "stored_files": 5})).host
    await rig.say(attachments=(File("a", "x/y", b"1234"),))

    async def offer(*sizes, text="again"):
        files = tuple(File("b", "x/y", bytes(size)) for size in sizes)
        receipt = await host.offer(rig.message(text, id="same", chat="c2", attachments=files))
        return receipt.status, receipt.refusal

    assert await offer(text="") == ("refused", "blank")
    assert await offer(5) == ("refused", "file_too_large")
    assert await offer(2) == ("busy", "no_room_for_files")
    assert await offer(1) == ("accepted", None)


async def test_a_caller_can_wait_for_the_replies(rig, agent):
    host = (await rig.start()).host
    message = await rig.say()
    assert (await host.settled(message, 2)).outcome is None

    waiting = asyncio.create_task(host.settled(message, 60))
    await agent.call.answers("hi")
    settled = waiting.result()
    assert (settled.outcome, [part.text for part in settled.replies]) == ("answered", ["hi"])


async def test_a_stranger_gets_one_pairing_code(rig, agent, chat):
    await rig.start(adapters={"chat": {"allow": [], "pairing": True}})
    await rig.say()
    await rig.say()
    assert (agent.calls, ["turnkeeper pair" in text for text in chat.texts]) == ([], [True])
