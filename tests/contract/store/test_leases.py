import time

import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    commit_for,
    item,
    names,
    now,
    passes,
    start,
    take,
)
from turnkeeper.ports.store import Fenced


async def test_a_lease_tells_the_time_and_counts_peers_that_nobody_has_ended(store):
    before = time.time()
    lease = await store.join("b", 0)
    assert before - 0.001 <= lease.now <= time.time() + 0.001
    assert lease.peers == 1
    assert (await store.join("b", 0)).peers == 1
    assert (await store.renew("a", LONG)).peers == 1
    await store.retire("b", clean=True)
    assert (await store.renew("a", LONG)).peers == 0


async def test_a_lease_that_ran_out_can_be_renewed_and_keeps_its_sessions(store):
    await store.join("b", 0)
    claim = await start(store, replica="b")
    assert (await store.claim("b", ROOM)).owned == 1
    await store.renew("b", LONG)
    assert (await store.claim("a", ROOM)).claims == ()
    assert not (await store.commit(commit_for(claim))).released


async def test_a_claim_ends_leases_that_ran_out_and_fences_their_replicas(store):
    await store.join("b", 0)
    lost = await start(store, replica="b")
    taken = await take(store)
    assert (taken.abandoned, taken.inbox) == (True, lost.inbox)
    assert await store.owned("b") == {}
    with pytest.raises(Fenced):
        await store.commit(commit_for(lost))
    with pytest.raises(Fenced):
        await store.renew("b", LONG)
    with pytest.raises(Fenced):
        await store.claim("b", ROOM)


async def test_each_token_has_a_higher_number(store):
    await store.join("b", LONG)
    claims = [await start(store), await start(store, "m2", "chat/2", "b")]
    await store.retire("a", clean=True)
    claims += [await take(store, "b"), await start(store, "m3", "chat/3", "b")]
    replicas, numbers = zip(*(claim.token.split(":") for claim in claims), strict=True)
    assert replicas == ("a", "b", "b", "b")
    assert [int(n) for n in numbers] == sorted({int(n) for n in numbers})


@pytest.mark.parametrize("clean", [True, False])
async def test_retiring_abandons_sessions_unless_it_is_clean(store, clean):
    await store.join("b", LONG)
    await start(store, replica="b")
    await store.retire("b", clean=clean)
    await store.retire("b", clean=not clean)
    assert (await take(store)).abandoned is not clean


async def test_a_session_stays_abandoned_until_its_record_is_written(store):
    claim = await start(store)
    await store.hand_back(claim.session, claim.token)
    await store.commit(commit_for(await take(store), release=True))
    assert (await take(store)).abandoned
    await store.retire("a", clean=True)
    await store.join("b", LONG)
    claim = await take(store, "b")
    assert claim.abandoned
    await store.commit(commit_for(claim, record=b"x", release=True))
    assert not (await take(store, "b")).abandoned


async def test_retired_sessions_keep_their_place_through_two_takeovers(store):
    sessions = [f"chat/{name}" for name in "zyxw"]
    await store.accept("a", [item(name, name) for name in sessions[:3]], claim=True)
    await store.accept("a", [item("waiting", sessions[3])], claim=False)
    for dead, heir in ["ab", "bc"]:
        await store.retire(dead, clean=False)
        await store.join(heir, LONG)
        assert names((await store.claim(heir, ROOM)).claims) == sessions


async def test_a_claim_takes_the_longest_due_within_each_adapters_room(store):
    sessions = ["chat/z/1", "mail/1", "chat/y", "chatter/1", "chat/x", "mail/0"]
    before = await now(store)
    await store.accept("a", [item(name, name) for name in sessions], claim=False)
    scan = await store.claim("a", {"chat": 2, "mail": 0})
    assert (names(scan.claims), scan.owned) == (["chat/z/1", "chat/y"], 2)
    assert before <= scan.next_due <= await now(store)
    scan = await store.claim("a", {"chat": 5, "mail": 5})
    assert (names(scan.claims), scan.owned) == (["chat/x", "mail/1", "mail/0"], 5)
    assert scan.next_due is None
    assert (await store.claim("a", {})).claims == ()


async def test_handing_back_needs_the_token_and_ends_it(store):
    claim = await start(store)
    await store.accept("", [item("m2")], claim=False)
    await store.hand_back("chat/1", "a:999")
    await store.hand_back("chat/unknown", claim.token)
    assert await store.owned("a") == {"chat/1": claim.token}
    await store.hand_back("chat/1", claim.token)
    scan = await store.claim("a", {})
    assert (scan.owned, scan.unread) == (0, ())
    again = await take(store)
    await store.hand_back("chat/1", claim.token)
    assert await store.owned("a") == {"chat/1": again.token}
    with pytest.raises(Fenced):
        await store.commit(commit_for(claim))


async def test_a_lock_has_one_holder_until_that_one_unlocks(store):
    await store.join("b", LONG)
    assert await store.lock("poller", "a")
    assert await store.lock("poller", "a")
    await store.unlock("poller", "b")
    assert not await store.lock("poller", "b")
    assert await store.lock("other", "b")
    await store.unlock("poller", "a")
    assert await store.lock("poller", "b")


async def test_retiring_frees_only_that_replicas_locks(store):
    await store.join("b", LONG)
    await store.join("c", LONG)
    await store.lock("poller", "b")
    await store.lock("other", "c")
    await store.retire("b", clean=True)
    assert not await store.lock("poller", "b")
    assert await store.lock("poller", "a")
    assert not await store.lock("other", "a")


async def test_taking_a_lock_from_a_lease_that_ran_out_ends_that_lease(store):
    await store.join("b", 0)
    assert await store.lock("poller", "b")
    assert await store.lock("poller", "a")
    with pytest.raises(Fenced):
        await store.renew("b", LONG)


async def test_a_retired_session_is_due_from_when_it_was_taken(store):
    await store.join("b", LONG)
    await store.accept("a", [item("m1", "chat/earlier")], claim=False)
    await start(store, "m2", "chat/taken", "b")
    await store.accept("a", [item("m3", "chat/later")], claim=False)
    await store.retire("b", clean=True)
    order = names((await store.claim("a", ROOM)).claims)
    assert order == ["chat/earlier", "chat/taken", "chat/later"]


async def test_a_check_passes_and_leaves_nothing_behind(store):
    await start(store, label="queued")
    await store.check()
    await store.check(thorough=True)
    scan = await store.claim("a", ROOM | {"": 9})
    assert (scan.claims, scan.owned, await store.replicas()) == ((), 1, ["a"])
    assert (await store.renew("a", LONG)).lost_at is None


async def test_only_replicas_with_time_left_on_their_lease_are_listed(store):
    await store.join("lapsed", 0.001)
    await store.join("retired", LONG)
    await store.retire("retired", clean=True)
    await passes(store, 0.001)
    assert await store.replicas() == ["a"]


async def test_looking_around_ends_no_live_peer(new_store, store):
    other = await new_store()
    await other.join("b", LONG)
    for _ in range(3):
        assert not (await store.look_around("a", 0)).ended + (await other.look_around("b", 0)).ended
    assert sorted(await store.replicas()) == ["a", "b"]


async def test_a_session_can_be_taken_again_by_its_owner_under_a_new_token(store):
    lost = await start(store)
    await store.accept("a", [item("m2")], claim=False)
    again = await store.take_again("chat/1", lost.token)
    assert ([each.key for each in again.inbox], again.abandoned) == (["m1", "m2"], False)
    assert await store.owned("a") == {"chat/1": again.token} != {"chat/1": lost.token}
    assert (await store.claim("a", ROOM)).unread == ()
    assert await store.take_again("chat/1", lost.token) is None
    assert await store.take_again("chat/2", "") is None
