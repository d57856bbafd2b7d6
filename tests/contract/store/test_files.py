import pytest

from tests.contract.store.support import LONG, closing, item, now, passes, update
from turnkeeper.ports.store import Update
from turnkeeper.store import limits

BRIEF = 0.02
BUDGET = 10


@pytest.fixture
async def store(new_store):
    return await new_store(file_budget=BUDGET)


async def attach(store, key, size):
    assert await store.put_file(key, "d", b"x" * size)
    await store.accept("a", [item(key)], claim=False)


async def having_files(store, *owners):
    return [owner for owner in owners if await store.get_file(owner, "d") is not None]


async def test_files_are_kept_by_owner_and_digest(store):
    assert await store.put_file("m1", "d", b"\x00\xff")
    assert await store.put_file("m1", "empty", b"")
    assert await store.get_file("m1", "d") == b"\x00\xff"
    assert await store.get_file("m1", "empty") == b""
    assert await store.get_file("m1", "other") is None
    assert await store.get_file("m2", "d") is None


async def test_a_repeated_put_spends_the_budget_once(store):
    for _ in range(2):
        assert await store.put_file("m1", "d", b"x" * 6)
    assert await store.put_file("m1", "e", b"x" * 4)
    assert not await store.put_file("m2", "d", b"x")


async def test_files_of_open_and_awaited_messages_are_never_dropped_for_room(store):
    await attach(store, "open", 5)
    await store.put_file("awaited", "d", b"x" * 5)
    assert not await store.put_file("new", "d", b"x")
    assert await having_files(store, "open", "awaited", "new") == ["open", "awaited"]


async def test_room_is_made_from_the_closed_files_that_expire_first(store):
    for key in "abc":
        await attach(store, key, 3)
    keep = {"a": 3 * LONG, "b": LONG, "c": 2 * LONG}
    await update(store, *(closing(key, keep_files=seconds) for key, seconds in keep.items()))
    assert await store.put_file("new", "d", b"x" * 5)
    assert await having_files(store, *"abc") == ["a"]
    assert await store.put_file("new", "e", b"x" * 2)
    assert await having_files(store, *"abc") == ["a"]


async def test_nothing_is_dropped_for_a_file_that_would_not_fit_anyway(store):
    await attach(store, "open", 5)
    await attach(store, "closed", 5)
    await update(store, closing("closed", keep_files=LONG))
    assert not await store.put_file("new", "d", b"x" * 6)
    assert not await store.put_file("closed", "e", b"x")
    assert await having_files(store, "closed") == ["closed"]


async def test_files_of_a_closed_message_stay_as_long_as_was_asked(store):
    for key in ("none", "brief", "long"):
        await attach(store, key, 3)
    await update(
        store, closing("none"), closing("brief", keep_files=BRIEF), closing("long", keep_files=LONG)
    )
    assert await having_files(store, "none") == []
    await passes(store, BRIEF)
    await update(store, Update(key="brief", relabel=True))
    assert await having_files(store, "brief", "long") == ["long"]
    await store.claim("a", {})
    assert await store.put_file("new", "d", b"x" * 7)
    assert await having_files(store, "long") == ["long"]


async def test_files_do_not_outlive_their_record(new_store):
    store = await new_store(retention=BRIEF)
    await attach(store, "m1", 1)
    await update(store, closing("m1", keep_files=LONG))
    await passes(store, BRIEF)
    assert await having_files(store, "m1") == []


async def test_reopening_a_message_protects_its_files_again(store):
    await attach(store, "m1", 10)
    await update(store, closing("m1", keep_files=LONG))
    await update(store, Update(key="m1", relabel=True))
    assert not await store.put_file("new", "d", b"x")


async def test_a_file_put_after_its_message_follows_that_message(store):
    await store.accept("a", [item("open"), item("closed")], claim=False)
    await update(store, closing("closed", keep_files=LONG))
    await store.put_file("open", "d", b"x" * 5)
    await store.put_file("closed", "d", b"x" * 5)
    assert await store.put_file("new", "d", b"x" * 5)
    assert await having_files(store, "open", "closed") == ["open"]
    await update(store, closing("open"))
    assert await having_files(store, "open") == []


async def test_files_of_a_message_that_is_only_recorded_give_way(store):
    await store.put_file("m1", "d", b"x" * 10)
    await store.accept("a", [item("m1", None)], claim=False)
    assert await having_files(store, "m1") == ["m1"]
    assert await store.put_file("new", "d", b"x")


async def test_files_whose_message_never_comes_are_dropped(new_store, monkeypatch):
    monkeypatch.setattr(limits, "UNRECORDED_FILES", BRIEF)
    store = await new_store(file_budget=10)
    await store.put_file("never", "d", b"x" * 5)
    await store.put_file("late", "d", b"x" * 5)
    await passes(store, BRIEF)
    await store.accept("a", [item("late")], claim=False)
    assert await having_files(store, "never", "late") == []
    assert await store.put_file("new", "d", b"x" * 10)


async def test_files_whose_message_comes_in_time_stay(new_store, monkeypatch):
    wait = 0.1
    while True:  # On a slow machine the files may expire before their messages come.
        monkeypatch.setattr(limits, "UNRECORDED_FILES", wait)
        store, owners = await new_store(), [f"accepted {wait}", f"created {wait}"]
        began = await now(store)
        await attach(store, owners[0], 1)
        await store.put_file(owners[1], "d", b"x")
        await update(store, Update(key=owners[1], body=b""))
        if await now(store) < began + wait:
            break
        wait *= 2
    await passes(store, wait)
    await store.claim("a", {})
    assert await having_files(store, *owners) == owners


async def test_released_files_give_way_at_once_but_serve_a_delivery_that_comes_first(store):
    for owner in ("turned away", "raced"):
        assert await store.put_file(owner, "d", b"x" * 3)
    await attach(store, "open", 3)
    assert not await store.put_file("next", "d", b"x" * 4)

    await store.release_files(["turned away", "raced", "open", "unknown"])
    await store.accept("a", [item("raced")], claim=False)
    assert await store.put_file("next", "d", b"x" * 4)
    assert not await store.put_file("more", "d", b"x")
    assert await having_files(store, "turned away", "raced", "open") == ["raced", "open"]


async def test_a_released_file_that_is_put_again_holds_its_room(store):
    await store.put_file("m1", "d", b"x" * BUDGET)
    await store.release_files(["m1"])
    await store.put_file("m1", "d", b"x" * BUDGET)
    assert not await store.put_file("m2", "d", b"x")
