"""Checks, quotas, large requests, and what tells that messages are stranded."""

import random

from tests.contract.store.support import LONG, ROOM, item, keys, passes, start


async def test_a_check_passes_and_leaves_nothing_behind(store):
    await start(store, label="queued")
    await store.check()
    await store.check(thorough=True)
    scan = await store.claim("a", ROOM | {"": 9})
    assert (scan.claims, scan.owned, await store.replicas()) == ((), 1, ["a"])
    assert (await store.renew("a", LONG)).lost_at is None


async def test_a_quota_keeps_the_latest_and_the_narrower_one_goes_first(store):
    def refusal(key, user):
        return item(key, None, tags=(user, "all"), quotas=((user, 2), ("all", 4)))

    await store.accept("a", [item("other", None), refusal("ann", "ann")], claim=False)
    await store.accept("a", [refusal(f"eve{n}", "eve") for n in range(9)], claim=False)
    assert keys(await store.find("all", 99)) == ["eve8", "eve7", "ann"]

    await store.accept("a", [refusal(user, user) for user in "xy"], claim=False)
    assert keys(await store.find("all", 99)) == ["y", "x", "eve8", "eve7"]
    assert (await store.message("ann"), (await store.message("other")).key) == (None, "other")


async def test_the_keys_of_a_label_come_oldest_first(store):
    await store.accept("a", [item(key, label="queued") for key in "cab"], claim=False)
    assert await store.keys("queued", 2) == ["c", "a"]
    assert await store.keys("queued", 0) == await store.keys("other", 9) == []


async def test_only_replicas_with_time_left_on_their_lease_are_listed(store):
    await store.join("lapsed", 0.001)
    await store.join("retired", LONG)
    await store.retire("retired", clean=True)
    await passes(store, 0.001)
    assert await store.replicas() == ["a"]


async def test_a_file_and_a_body_that_take_several_requests_come_back_whole(store):
    data = random.Random(0).randbytes(2_000_000)
    assert await store.put_file("m1", "d", data)
    await start(store, body=data)
    assert await store.get_file("m1", "d") == (await store.message("m1")).body == data
