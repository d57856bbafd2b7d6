"""What a turn cost: each token is stored once, under the attempt that spent it."""

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import (
    AgentError,
    AgentUnavailable,
    Attachable,
    Evidence,
    Say,
    Step,
    Text,
    Tool,
    Usage,
)
from turnkeeper.core.record.codec import decode_timeline


async def stored(rig, message):
    [record] = await rig.replica.store.find(f"id:{message.id}", 1)
    return [(it.attempt, *it.tokens) for it in decode_timeline(record.entries) if it.tokens]


def counted(rig, attempt):
    registry = rig.replica.gateway._engine.context.metrics.registry
    return tuple(
        registry.get_sample_value(
            "turnkeeper_tokens_total", {"agent": "default", "direction": way, "attempt": attempt}
        )
        for way in ("input", "output")
    )


@pytest.fixture
async def message(rig):
    await rig.start()
    return await rig.say()


async def test_reports_add_up_and_cost_no_write(rig, agent, message):
    async def writes_for(*reports):
        await passes(1)
        before = rig.replica.store.calls["commit"]
        for report in reports:
            await agent.call.emits(report)
            await passes(2)
        await agent.call.answers()
        return rig.replica.store.calls["commit"] - before

    with_reports = await writes_for(Usage(10, 1), Usage(20, 2))
    await rig.say()
    assert with_reports == await writes_for()
    assert await stored(rig, message) == [(1, 30, 3)]
    assert (counted(rig, "first"), counted(rig, "repeat")) == ((30, 3), (0, 0))


async def test_a_failed_attempt_and_its_repeat_are_kept_apart(rig, agent, message):
    await agent.call.emits(Usage(10, 1), AgentError("broke", retry=True))
    await passes(2)
    await agent.call.emits(Usage(20, 2), Text("so"), None)
    assert await stored(rig, message) == [(1, 10, 1), (2, 20, 2)]
    assert (counted(rig, "first"), counted(rig, "repeat")) == ((10, 1), (20, 2))


async def test_all_of_a_retry_is_a_repeat(rig, agent, message):
    await agent.call.emits(Usage(10, 1), AgentError("broke"))
    await rig.say("/retry")
    await agent.call.emits(Usage(20, 2), Text("so"), None)
    assert (counted(rig, "first"), counted(rig, "repeat")) == ((10, 1), (20, 2))


async def test_a_wait_for_the_model_is_no_repeat(rig, agent, message):
    await agent.call.emits(Usage(10, 1), AgentUnavailable("busy"))
    await passes(2)
    await agent.call.emits(Usage(20, 2), Text("so"), None)
    assert await stored(rig, message) == [(1, 10, 1), (1, 20, 2)]


async def test_a_stopped_turn_keeps_its_tokens(rig, agent, message):
    await agent.call.emits(Usage(10, 1))
    await rig.say("/stop")
    assert (await rig.outcome(message), await stored(rig, message)) == ("stopped", [(1, 10, 1)])


async def test_a_shutdown_keeps_them_too(rig, agent, message):
    await agent.call.emits(Usage(10, 1))
    await rig.replica.stop(hurry=True)
    await rig.start()
    assert await stored(rig, message) == [(1, 10, 1)]


@pytest.mark.parametrize("write", [Step("a", 1), Tool("t", "a build"), Say("Soon")])
async def test_a_killed_attempt_keeps_what_came_before_its_last_write(rig, agent, message, write):
    await agent.call.emits(Usage(10, 1), write, Usage(5, 5))
    await rig.crash()
    await agent.call.emits(Usage(10, 1), Text("so"), None)
    assert await stored(rig, message) == [(1, 10, 1), (2, 10, 1)]


async def test_attaching_counts_nothing_twice_and_is_no_repeat(rig, agent, message):
    agent.evidence = Evidence.RUNNING
    events = [Attachable(), Usage(10, 1), Step("a", 1), Usage(20, 2), Step("b", 1), Usage(40, 4)]
    for told in (4, 5):
        await agent.call.emits(*events[:told])
        await rig.crash()
    await agent.call.emits(*events, Text("so"), None)
    assert await stored(rig, message) == [(1, 10, 1), (1, 20, 2), (1, 40, 4)]
    assert (counted(rig, "first"), counted(rig, "repeat")) == ((40, 4), (0, 0))


async def test_a_merged_turn_is_counted_with_its_last_message(rig, agent):
    await rig.start()
    first, last = await rig.say("one", album="a"), await rig.say("two", album="a")
    await passes(5)
    await agent.call.emits(Usage(10, 1), Text("so"), None)
    assert (await stored(rig, first), await stored(rig, last)) == ([], [(1, 10, 1)])


@pytest.mark.parametrize("bad", [-1, None, "9", True, float("nan"), float("inf"), 10**30, [1]])
async def test_what_is_no_count_is_left_out(rig, agent, message, bad):
    await agent.call.emits(Usage(bad, 3.0), Text("so"), None)
    assert (await rig.outcome(message), await stored(rig, message)) == ("answered", [(1, 0, 3)])
