"""Reloads that cannot be applied, or that come at a bad time."""

import asyncio
import threading

import pytest

from tests.unit.engine.clock import passes, settle
from turnkeeper import ConfigError, Gateway
from turnkeeper.reloading import reloader


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        ("unbuildable", "adapters.new.mark: choose another"),
        ("crashing", "building adapters.new raised KeyError at "),
        ("unopenable", "opening adapters.new failed: its port is taken"),
        ("slow", "opening adapters.new took longer than 5 s"),
    ],
)
async def test_a_part_that_fails_changes_nothing_and_is_shown_until_a_good_reload(
    fleet, rig, monkeypatch, mark, words
):
    monkeypatch.setattr(reloader, "_DEADLINE", 5)
    await fleet.start()
    before = fleet.gateway.config
    with pytest.raises(ConfigError, match=words):
        await fleet.reload(
            agents={"default": {"mark": "a2"}},
            adapters={"chat": {"allow": ["nobody"]}, "new": fleet.chat(mark)},
        )
    await passes(5)
    await fleet.say()

    assert (fleet.gateway.config, fleet.noted("run")) == (before, ["a1"])
    assert set(fleet.noted("open")) <= set(fleet.noted("close")) <= {"a2", mark}
    assert list(problems := await rig.problems()) == ["config"]
    assert words in problems["config"]
    assert "a secret" not in f"{problems}{rig.log.entries}"

    await fleet.reload()
    assert await rig.problems() == {}


async def test_an_adapter_cannot_become_another_platform(fleet):
    await fleet.start()
    with pytest.raises(ConfigError, match=r"adapters\.chat\.type: to change it, restart"):
        await fleet.reload(adapters={"chat": {"type": "web", "mark": None}})


async def test_a_key_that_needs_a_restart_is_named_and_kept_and_the_rest_applies(fleet, rig):
    await fleet.start()
    behind = await fleet.reload(namespace="other", limits={"memory": "1MB", "text": 9})

    config = fleet.gateway.config
    assert behind == ("namespace", "limits.memory")
    assert (config.namespace, config.limits.memory) == ("turnkeeper", 640 * 1024**2)
    assert config.limits.text == 9
    assert await fleet.reload() == behind
    assert await rig.problems() == {
        "config": "only a restart applies the change to namespace, limits.memory"
    }
    assert await fleet.reload(namespace=None, limits={"memory": None}) == ()
    assert await rig.problems() == {}


async def test_reading_and_building_leave_the_loop_alone_unless_they_need_it(fleet):
    threads = []

    class Noting(fleet.agent("")["type"]):
        def __init__(self, *args):
            super().__init__(*args)
            threads.append(threading.current_thread())

    def read():
        threads.append(threading.current_thread())
        return fleet.config(
            agents={name: {"type": Noting, "mark": name.replace("-", " ")} for name in names}
        )

    names = ("default", "on-the-loop")
    await fleet.start()
    await fleet.gateway.reload(read)
    assert [each is threading.main_thread() for each in threads] == [False, False, True]


async def test_reloads_that_overlap_are_applied_in_their_order(fleet):
    await fleet.start()
    configs = [fleet.config(agents={"default": {"mark": mark}}) for mark in ("slow", "last")]
    both = asyncio.gather(*map(fleet.gateway.reload, configs))
    await passes(5)
    fleet.may_open.set()
    await both
    await passes(2)
    await fleet.say()
    assert fleet.events == ["open slow", "open last", "close a1", "close slow", "run last"]


async def test_a_reload_waits_for_the_start(fleet, rig):
    with pytest.raises(RuntimeError, match="not been started"):
        await Gateway(fleet.config()).reload(fleet.config())
    starting = asyncio.create_task(fleet.start(agents={"default": {"mark": "slow"}}))
    await passes(1)
    reloading = asyncio.create_task(fleet.reload(agents={"default": {"mark": "a2"}}))
    await passes(1)
    assert not reloading.done()
    fleet.may_open.set()
    await asyncio.gather(starting, reloading)
    await fleet.say()
    assert fleet.noted("run") == ["a2"]


async def test_a_stop_gives_up_a_reload_and_closes_everything_once(fleet, rig, agent):
    await fleet.start(recovery={"drain": 0})
    await fleet.say()
    await fleet.reload(agents={"default": {"mark": "a2"}}, adapters={"chat": {"mark": "c2"}})
    reloading = asyncio.create_task(fleet.reload(agents={"default": {"mark": "slow"}}))
    await passes(1)
    await fleet.gateway.stop()

    await passes(1)
    assert reloading.result() == ()
    assert sorted(fleet.noted("close")) == ["a1", "a2", "c1", "c2", "slow"]
    assert "reload failed" not in rig.logged


async def test_a_drain_takes_no_reload_and_lasts_as_long_as_the_latest_said(fleet, rig, agent):
    await fleet.start(recovery={"drain": 0})
    await fleet.reload(recovery={"drain": 60})
    await fleet.say()
    stopping = asyncio.create_task(fleet.gateway.stop())
    await passes(30)
    await fleet.reload(agents={"default": {"mark": "a2"}})
    await agent.call.answers()
    await stopping
    await settle()

    assert (fleet.noted("open"), fleet.noted("sent by")) == ([], ["c1"])
    assert "not reloaded, since the gateway is stopping" in rig.logged
