"""A host's clock that is set back. SQLite and fakeredis both read this process's."""

import time

import pytest

from tests.contract.store.support import LONG, ROOM, item, names, now, passes, start, take

HOUR = 3600


@pytest.fixture(params=["sqlite", "fakeredis"])
def backend(request):
    return request.getfixturevalue(f"{request.param}_backend")


@pytest.fixture
def set_clock(monkeypatch):
    true_time = time.time
    return lambda off: monkeypatch.setattr(time, "time", lambda: true_time() + off)


async def test_a_dead_replicas_session_is_due_at_once_after_a_restart(new_store, set_clock):
    await start(await new_store())
    set_clock(-HOUR)
    store = await new_store()
    await passes(store, 0.1)
    await store.retire("a", clean=False)
    await store.join("b", LONG)
    assert (await take(store, "b")).abandoned


async def test_time_goes_on_from_where_it_was_and_follows_the_host_again(store, set_clock):
    before = await now(store)
    set_clock(-HOUR)
    assert before <= await now(store) < before + 60
    await store.join("dead", 0.01)
    await start(store, replica="dead")
    await passes(store, 0.01)
    assert names((await store.claim("a", ROOM)).claims) == ["chat/1"]

    set_clock(HOUR)
    assert await now(store) == pytest.approx(time.time(), abs=60)


async def test_what_was_stored_while_no_replica_ran_is_due_too(new_store, set_clock):
    store = await new_store()
    set_clock(HOUR)
    await store.accept("", [item("m1")], claim=False)
    set_clock(0)
    store = await new_store()
    await passes(store, 0.1)
    assert (await take(store)).seen == 1
