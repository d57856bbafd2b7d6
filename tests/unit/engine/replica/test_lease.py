"""Who may run a session, when a replica dies or loses its store."""

from tests.unit.engine.clock import passes


async def test_a_dead_replicas_turn_moves_when_its_lease_ends(rig, agent):
    first = await rig.start("a", recovery={"lease": 8})
    await rig.say()
    await rig.start("b")
    first.store.is_cut = True
    await passes(6.5)
    assert len(agent.calls) == 1

    await passes(3)
    assert [call.request.attempt for call in agent.calls] == [1, 2]


async def test_a_replica_that_was_cut_off_drops_its_call_and_joins_again(rig, agent, chat):
    first = await rig.start("a", recovery={"lease": 2, "announce": False})
    await rig.say()
    await rig.start("b")
    await passes(1)
    first.store.is_cut = True
    await passes(4)
    assert [call.is_running for call in agent.calls] == [False, True]

    first.store.is_cut = False
    await passes(2)
    await agent.call.answers("hi")
    await rig.say("again", to=first)
    assert (chat.texts, agent.prompts) == (["hi"], ["hello", "hello", "again"])


async def test_a_lone_replica_keeps_its_call_through_an_outage(rig, agent, chat):
    store = (await rig.start(recovery={"lease": 2})).store
    await rig.say()
    store.is_cut = True
    await passes(6)
    store.is_cut = False
    await passes(1)

    await agent.call.answers("hi")
    assert (len(agent.calls), chat.texts) == (1, ["hi"])


async def test_no_call_or_send_starts_without_the_lease(rig, agent, chat):
    store = (await rig.start(recovery={"lease": 2})).store
    await rig.say("one")
    release = store.hold("renew")
    await passes(3)
    await agent.call.answers("hi")
    await rig.say("two")
    assert (agent.prompts, chat.texts) == (["one"], [])

    await release()
    await passes(1)
    assert (agent.prompts, chat.texts) == (["one", "two"], ["hi"])
