"""A session's writes, when the store is away, a reply is lost, or the record is not as expected."""

import json

from tests.unit.engine.clock import passes
from turnkeeper.core.record import codec
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES


def overwrite_record(rig, data):
    rig.sql("UPDATE sessions SET record = ?", data)


async def test_an_answer_waits_out_the_store_and_is_not_computed_again(rig, agent, chat):
    store = (await rig.start()).store
    await rig.say()
    store.is_cut = True
    await agent.call.answers("hi")
    await passes(15)
    assert chat.sends == 0
    assert (await rig.replica.gateway.health())["status"] == "down"

    store.is_cut = False
    await passes(3)
    assert (len(agent.calls), chat.texts) == (1, ["hi"])
    assert (await rig.replica.gateway.health())["status"] == "ok"


async def test_a_commit_whose_reply_is_lost_counts_once(rig, agent, chat):
    store = (await rig.start()).store
    store.lose_reply("commit")
    message = await rig.say()
    store.lose_reply("commit")
    await agent.call.answers("hi")

    assert (len(agent.calls), chat.texts) == (1, ["hi"])
    events = [step.event for step in (await rig.why(message)).timeline]
    assert events == ["received", "dispatched", "completed", "sent", "closed"]


async def test_a_damaged_record_is_set_aside_and_its_sender_told(rig, agent, chat):
    await rig.start()
    running, waiting = await rig.say("one"), await rig.say("two")
    await rig.replica.kill()
    overwrite_record(rig, b"{not a record")

    store = (await rig.start()).store
    await agent.call.answers("hi")
    assert chat.texts == [NOTICES["unreadable"], "hi"]
    assert [await rig.outcome(running), await rig.outcome(waiting)] == ["failed", "answered"]
    assert list((await store.set_aside_records()).values()) == [b"{not a record"]


async def test_a_record_of_a_newer_format_is_left_as_it_is(rig, agent):
    await rig.start()
    message = await rig.say()
    await passes(1)
    await rig.replica.kill()
    newer = rig.record() | {"format": 99, "unheard_of": True}
    overwrite_record(rig, json.dumps(newer).encode())

    await rig.start()
    await rig.say("more")
    await passes(6)
    assert (rig.record(), len(agent.calls), await rig.outcome(message)) == (newer, 1, None)
    assert "left for a newer release" in rig.logged
    assert "a newer release" in (await rig.problems())["stranded messages"]


async def test_what_an_older_release_began_is_stamped_when_this_one_writes_it(
    rig, agent, monkeypatch
):
    await rig.start()
    message = await rig.say()
    await agent.call.emits(KeyError())
    older = rig.record()["format"]

    monkeypatch.setattr(codec, "FORMAT", older + 1)
    await rig.crash()
    await rig.say("/retry")
    assert rig.record()["format"] == older + 1
    assert await rig.outcome(message) is None
