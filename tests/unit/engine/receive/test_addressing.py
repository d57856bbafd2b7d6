"""Which of a group's messages are for the bot."""

import pytest

from tests.unit.engine.clock import passes


@pytest.mark.parametrize(("follow_threads", "turns"), [(True, 2), (False, 1)])
async def test_a_thread_that_the_bot_answers_in(rig, agent, follow_threads, turns):
    await rig.start(adapters={"chat": {"follow_threads": follow_threads}})
    await rig.say(in_group=True, thread="t1")
    await agent.call.answers()
    await rig.say(in_group=True, thread="t1", addressed=False)
    await rig.say(in_group=True, thread="t2", addressed=False)
    assert len(agent.calls) == turns


async def test_a_mention_in_an_album_speaks_only_for_the_pieces_close_behind(rig, agent):
    await rig.start()
    await rig.say("one", in_group=True, album="a1")
    await rig.say("two", in_group=True, album="a1", addressed=False)
    await passes(4)
    late = await rig.say("three", in_group=True, album="a1", addressed=False)
    assert (agent.prompts, await rig.outcome(late)) == (["ann: one\n\nann: two"], "refused")
