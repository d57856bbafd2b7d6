"""A store of which only some calls fail, or whose host has had its clock set back."""

import time

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import File, RemoteFile, StoreUnavailable


async def is_acknowledged(rig, chat):
    try:
        await rig.replica.host.accept([rig.message("/help", chat=chat)])
    except StoreUnavailable:
        return False
    return True


@pytest.mark.parametrize(
    ("method", "files"),
    [
        ("history", (File("a", "x/y", b"x"),)),
        ("get_file", (File("a", "x/y", b"x"),)),
        ("put_file", (RemoteFile(name="a", media_type="x/y", ref="r"),)),
        ("commit", ()),
    ],
)
async def test_a_call_that_keeps_failing_stops_acknowledgements_until_it_works(
    rig, agent, method, files
):
    async def fail(*arguments):
        if is_failing:
            raise StoreUnavailable(f"no {method}")
        return await work(*arguments)

    replica = await rig.start()
    work, is_failing = getattr(replica.store, method), True
    setattr(replica.store, method, fail)
    await rig.say(attachments=files)
    await passes(2)
    seen = set()
    for n in range(100):
        health = await replica.gateway.health()
        seen.add((await is_acknowledged(rig, f"c{n}"), health["store"]["cause"]))
        await passes(0.13)
    assert seen == {(False, f"no {method}")}

    is_failing = False
    await passes(2)
    assert (agent.prompts, (await replica.gateway.health())["status"]) == (["hello"], "ok")
    assert await is_acknowledged(rig, "later")


async def test_one_failure_turns_nobody_away(rig):
    replica = await rig.start()
    replica.store.lose_reply("history")
    await rig.say()
    assert await is_acknowledged(rig, "c2")


async def test_a_restart_with_the_clock_an_hour_behind_resumes_at_once(rig, agent, monkeypatch):
    await rig.start()
    await rig.say()
    await rig.replica.kill()
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() - 3600)
    await rig.start()
    await passes(3)
    assert [call.request.attempt for call in agent.calls] == [1, 2]
