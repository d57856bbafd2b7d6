"""Which replica runs which session."""

from tests.unit.engine.clock import passes


async def test_mail_that_reaches_another_replica_joins_the_owners_queue(rig, agent):
    first = await rig.start("a")
    await rig.say("one")
    await rig.say("two", to=await rig.start("b"))
    await passes(2)
    assert agent.prompts == ["one"]

    await agent.call.answers()
    assert agent.prompts == ["one", "two"]
    assert first.store.calls["history"] == 1  # The first turn's came with its accept.


async def test_a_stop_that_reaches_another_replica_stops_the_turn(rig, agent):
    await rig.start("a")
    message = await rig.say()
    await rig.say("/stop", to=await rig.start("b"))
    await passes(1.5)
    assert (agent.running, await rig.outcome(message)) == ([], "stopped")


async def test_a_replica_with_no_free_slot_passes_a_message_on(rig, agent):
    first = await rig.start("a", turns={"max_concurrent": 1})
    await rig.start("b")
    await passes(1)
    for name in ("one", "two"):
        await rig.say(name, chat=name, to=first)
    await passes(1.5)
    assert agent.running == ["one", "two"]


async def test_a_session_whose_claim_was_never_heard_of_is_picked_up(rig, agent):
    await rig.start("a")
    await rig.say()
    await rig.start("b")
    await rig.replicas[0].stop(hurry=True)
    rig.replica.store.lose_reply("claim")
    await passes(4)

    assert agent.running == ["hello"]
    assert "picking up an orphaned session" in rig.logged
