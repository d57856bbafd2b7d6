"""`limits.memory`, for the files of turns, downloads and sends."""

import asyncio

import pytest

from tests.unit.engine.clock import passes, settle
from tests.unit.engine.scripted import HANG
from turnkeeper import AgentError, AgentUnavailable, File, Rejected, RemoteFile, TryLater

# Each half has room for two files of `LARGE` bytes at once, and not for three.
LIMITS = {"memory": 64_000, "attachment": 10_000}
LARGE = 3000


def file(size=LARGE):
    return File("a.bin", "application/octet-stream", bytes(size))


def used(rig):
    memory = rig.replica.gateway._engine.capacity.memory
    return memory.turns.used + memory.transfers.used


async def test_a_turn_waits_for_room_with_neither_its_bytes_nor_a_slot(rig, agent):
    store = (await rig.start(limits=LIMITS, turns={"max_concurrent": 3})).store
    for name in "abcd":
        await rig.say(name, chat=name, attachments=(file(),))
    await rig.say("words", chat="e")
    assert (agent.running, store.calls["get_file"]) == (["a", "b", "words"], 2)

    await agent.calls[0].answers()
    assert agent.running == ["b", "words", "c"]


async def test_a_turn_larger_than_the_budget_runs_alone(rig, agent):
    await rig.start(limits=LIMITS)
    await rig.say("before", chat="a", attachments=(file(),))
    await rig.say("huge", chat="b", attachments=(file(10_000),) * 7)
    await rig.say("after", chat="c", attachments=(file(),))

    for expected in ("before", "huge", "after"):
        assert agent.running == [expected]
        await agent.call.answers()
    assert used(rig) == 0


async def test_long_turns_with_files_lock_out_nothing_small_and_no_send(rig, agent, chat):
    await rig.start(limits=LIMITS)
    await rig.say("huge", chat="a", attachments=(file(10_000),))
    await rig.say("waiting", chat="b", attachments=(file(),))
    await rig.say("photo", chat="c", attachments=(RemoteFile("p", "image/png", "p1", size=11),))
    status = await rig.say("/status", chat="b")
    assert (agent.running, await rig.outcome(status)) == (["huge", "photo"], "handled")

    await agent.call.emits(file(10_000), None)
    assert [part.files for part in chat.messages.values() if part.files] == [(file(10_000),)]


async def test_turns_that_wait_for_a_busy_agent_hold_no_room(rig):
    await rig.start(limits=LIMITS, agents={"default": {"max_concurrent": 1}})
    await rig.say(chat="a")
    await rig.say(chat="b", attachments=(file(),))
    assert used(rig) == 0


async def test_downloads_wait_for_room_and_one_of_unknown_size_counts_as_the_largest(rig, chat):
    await rig.start(limits=LIMITS)
    chat.before_download.append(slow := asyncio.Event())
    for name in "ab":
        await rig.say(chat=name, attachments=(RemoteFile("a.bin", "x/y", ref=name),))
    assert chat.downloads == 1

    slow.set()
    await settle()
    assert chat.downloads == 2


@pytest.mark.parametrize("failure", [TryLater("not now"), Rejected("gone"), KeyError(), HANG])
async def test_a_download_that_fails_frees_its_room(rig, chat, failure):
    await rig.start(limits=LIMITS)
    chat.before_download.extend([failure] * 9)
    await rig.say(attachments=(RemoteFile("a.bin", "x/y", ref="a"),))
    if failure is HANG:
        assert used(rig)
        await rig.say("/stop")
    assert (chat.downloads, used(rig)) == (1, 0)


@pytest.mark.parametrize("end", [AgentError("no"), AgentUnavailable("down"), "/stop", "silence"])
async def test_a_turn_frees_its_room_however_it_ends(rig, agent, end):
    await rig.start(limits=LIMITS, turns={"idle_timeout": 4})
    await rig.say(attachments=(file(),))
    assert used(rig)

    if end == "/stop":
        await rig.say(end)
    elif end == "silence":
        await passes(5)
    else:
        await agent.call.emits(end)
    assert used(rig) == 0


async def test_a_download_waits_while_the_store_is_full_of_turns_that_wait(rig, agent):
    await rig.start(limits={**LIMITS, "stored_files": 3 * LARGE})
    for name in "abc":
        await rig.say(name, chat=name, attachments=(file(),))
    await rig.say("d", chat="d", attachments=(RemoteFile("p", "image/png", "p1", size=11),))
    await agent.calls[0].answers()
    await passes(1)

    assert [len(call.request.attachments) for call in agent.calls] == [1] * 4


async def test_a_send_waits_for_room_and_frees_it_when_it_fails(rig, agent, chat):
    store = (await rig.start(limits=LIMITS)).store
    chat.before_send += [slow := asyncio.Event(), TryLater("not now", retry_after=60)]
    for name in "ab":
        await rig.say(chat=name)
        await agent.call.emits(file(10_000), None)
    assert (chat.sends, store.calls["get_file"]) == (1, 1)

    slow.set()
    await settle()
    assert (chat.sends, used(rig)) == (2, 0)
