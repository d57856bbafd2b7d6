"""Calls that come twice, late or from a stranger, made on the host's own protocol."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.e2e.host.hosts import TOKEN, python
from tests.unit.agents.acp.helpers import until
from turnkeeper import AgentError, AgentInterrupted, AgentUnavailable, Limits, Prompt, TurnRequest
from turnkeeper.config.hosting import Hosting
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import unreadable_message
from turnkeeper.host import wire
from turnkeeper.host.link import Link


def request(turn="t1", mode="new", session="s1"):
    fields = {"adapter": "api", "chat": "c1", "attempt": 1, "text": Prompt(turn)}
    return TurnRequest(turn_id=turn, session_id=session, mode=mode, **fields)


def run(claim, number, *args):
    cue = unreadable_message("key", Route("api", "c1"))
    return wire.Run(request(*args), claim, number, cue, False, ())


class Scene:
    def __init__(self):
        self.begun, self.ended = [], []

    async def answer(self, request):
        self.begun.append(request.turn_id)
        try:
            yield "so far"
            await asyncio.Event().wait()
        finally:
            self.ended.append(request.turn_id)

    @asynccontextmanager
    async def call(self, frame):
        """Yields once the host has sent something."""
        async with self.link.open() as socket:
            await socket.send(frame)
            await socket.receive()
            yield socket

    async def once(self, frame):
        async with self.call(frame):
            pass


@pytest.fixture
async def scene(hosts, tmp_path):
    scene = Scene()
    scene.host = await hosts(python(scene.answer), limits={"memory": "1MB"})
    async with aiohttp.ClientSession() as http:
        hosting = Hosting(host=scene.host.url, host_token=TOKEN)
        scene.link = Link("default", hosting, http, Limits(), tmp_path)
        yield scene


async def test_a_turn_that_is_posted_twice_starts_once_and_the_newest_call_wins(scene):
    async with scene.call(run(1, 1)) as first, scene.call(run(1, 1)):
        with pytest.raises(AgentUnavailable, match="taken this turn over"):
            await first.receive()
    assert (scene.begun, scene.ended) == (["t1"], [])


@pytest.mark.parametrize("late", [run(1, 1), run(1, 1, "t0"), run(1, 1, "t0", "new", "s0")])
async def test_a_late_caller_does_not_cut_off_the_owner(scene, late):
    async with scene.call(run(2, 2)):
        with pytest.raises(AgentUnavailable, match="taken this conversation over"):
            await scene.once(late)
        assert scene.host.host._keeper.jobs[0].follower
    assert (scene.begun, scene.ended) == (["t1"], [])


@pytest.mark.parametrize(
    ("before", "end"),
    [
        ([], wire.Cancel(request(), 2)),
        ([run(2, 2)], wire.Cancel(request(), 2)),
        ([run(2, 2)], wire.Release(request(), 0)),
        ([run(1, 1), run(2, 1, "t2")], wire.Release(request("t2"), 0)),
    ],
)
async def test_a_late_caller_does_not_restart_a_closed_turn(scene, before, end):
    for frame in (*before, end):
        await scene.once(frame)
    with pytest.raises(AgentUnavailable):
        await scene.once(run(1, 1))
    await until(lambda: scene.ended == scene.begun == [each.request.turn_id for each in before])


async def test_a_store_that_has_lost_the_end_of_a_turn_gets_it_run_again(scene):
    for frame in (run(1, 1), wire.Release(request(), 0), run(2, 2, "t1", "replay")):
        await scene.once(frame)
    assert scene.begun == ["t1", "t1"]


async def test_attaching_to_an_unknown_turn_starts_nothing(scene):
    with pytest.raises(AgentInterrupted):
        await scene.once(run(1, 2, "t1", "attach"))
    assert scene.begun == []


async def test_a_call_that_cannot_be_read_is_told_so(scene):
    async with scene.link.open() as socket:
        await socket.send_encoded(b'{"type": "Run"}')
        with pytest.raises(AgentError, match="cannot read"):
            await socket.receive()


@pytest.mark.parametrize("token", [None, "wrong"])
async def test_the_token_is_needed_on_loopback(scene, token):
    headers = {wire.VERSION_HEADER: wire.VERSION, wire.AGENT_HEADER: "default"}
    assert (await scene.host.request("GET", wire.PATH, token, headers=headers)).status == 401
    assert await scene.host.status_of("/livez") == 200
