"""A poller or a socket is kept alive, on one replica at a time."""

import pytest

from tests.unit.engine.clock import passes
from tests.unit.engine.scripted import HANG, Listening
from turnkeeper import PlatformError, TryLater


@pytest.fixture(autouse=True)
def listening(chat):
    chat.abilities = [Listening]


@pytest.mark.parametrize(
    ("fault", "wait"),
    [(PlatformError("refused"), 0.5), (TryLater("later", retry_after=4), 4), (KeyError(), 0.5)],
)
async def test_a_connection_that_fails_is_made_again(rig, chat, fault, wait):
    chat.before_listen.append(fault)
    gateway = (await rig.start()).gateway
    await passes(wait / 2)
    assert (await gateway.health())["adapters"]["chat"]["status"] == "down"

    await passes(wait / 2)
    assert (chat.connections, (await gateway.health())["status"]) == (2, "ok")


async def test_a_connection_that_falls_silent_is_made_again(rig, chat):
    chat.before_listen.append(HANG)
    await rig.start()
    await passes(Listening.beat_within + 1)
    assert (chat.connections, len(chat.listeners)) == (2, 1)


async def test_only_the_listener_moves_the_cursor(rig):
    first, second = await rig.start("a"), await rig.start("b")
    await first.host.accept([], cursor={"after": "1"})
    await second.host.accept([], cursor={"after": "2"})
    assert await second.host.recall("after") == "1"


async def test_a_replica_that_is_cut_off_stops_listening_before_another_begins(rig, chat):
    first, second = await rig.start("a", recovery={"lease": 2}), await rig.start("b")
    await passes(1)
    assert chat.listeners == [first.host]

    first.store.is_cut = True
    for _ in range(30):
        await passes(0.1)
        assert len(chat.listeners) <= 1
    assert chat.listeners == [second.host]
