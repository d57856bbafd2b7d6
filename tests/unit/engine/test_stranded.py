"""Open messages of an adapter that no running replica has."""

from tests.unit.engine.clock import passes, settle

WEBHOOK_ALONE = {"chat": None, "api": {"type": "webhook", "secret": "a-secret-for-this-test"}}


async def causes(replica):
    return (await replica.gateway.health())["causes"]


async def test_a_renamed_adapter_is_named_from_the_start_until_its_messages_are_gone(rig):
    await rig.start()
    for text in ("running", "waiting"):
        await rig.say(text)
    replica = await rig.crash(adapters=WEBHOOK_ALONE)
    [cause] = await causes(replica)
    assert cause.startswith("stranded messages: 2 open for the adapter chat,")
    await passes(60)
    assert rig.logged.count("stranded messages") == 1

    await rig.operator.forget("chat", "c1")
    await passes(20)
    assert await causes(replica) == []


async def test_a_peers_adapter_is_stranded_only_once_that_peer_stays_away(rig):
    peer = await rig.start("a")
    await rig.say()
    other = await rig.start("b", adapters=WEBHOOK_ALONE)
    await passes(44)
    await peer.stop(hurry=True)
    await passes(8)
    assert (await causes(other), "stranded messages" in rig.logged) == ([], False)

    await passes(30)
    assert len(await causes(other)) == 1


async def test_a_peer_that_does_not_name_its_adapters_may_have_any(rig):
    first = await rig.start()
    await rig.say()
    await first.store.join("released", 600)
    replica = await rig.crash(adapters=WEBHOOK_ALONE)
    await settle()
    assert await causes(replica) == []
