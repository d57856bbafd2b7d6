import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    commit_for,
    item,
    mail,
    now,
    passes,
    start,
    take,
)
from turnkeeper.ports.store import Committed, Fenced, Update

NOTE = (Update(key="m1", entries=(b"note",)),)


async def test_the_next_claim_has_what_was_committed(store):
    claim = await start(store)
    await store.accept("a", [item("m2"), item("m3")], claim=True)
    first = commit_for(claim, seen=3, record=b"one", held=("m1", "m3"), consumed=("m3", "m1", "x"))
    assert await store.commit(first) == Committed(released=False)
    await store.commit(commit_for(claim, 1, seen=3, held=("ignored",)))
    await store.retire("a", clean=True)
    await store.join("b", LONG)
    again = await take(store, "b")
    assert (again.revision, again.record, again.held) == (2, b"one", ("m1", "m3"))
    assert (again.inbox, again.seen) == ((mail(2, "m2"),), 3)


async def test_an_empty_record_is_a_record(store):
    claim = await start(store)
    await store.commit(commit_for(claim, record=b"one", held=("m1",)))
    await store.commit(commit_for(claim, 1, record=b"", release=True))
    again = await take(store)
    assert (again.record, again.held) == (b"", ())


@pytest.mark.parametrize("wrong", [{"token": "a:999"}, {"token": ""}, {"revision": 1}])
async def test_a_wrong_token_or_revision_writes_nothing(store, wrong):
    claim = await start(store)
    with pytest.raises(Fenced):
        await store.commit(
            commit_for(claim, record=b"x", consumed=("m1",), updates=NOTE, history=(b"h",), **wrong)
        )
    await store.hand_back(claim.session, claim.token)
    again = await take(store)
    assert (again.revision, again.record, again.inbox) == (0, None, claim.inbox)
    assert (await store.message("m1")).entries == (b"received",)
    assert not await store.history("chat/1", 10)


async def test_a_commit_to_an_unknown_session_is_fenced(store, new_store):
    elsewhere = await new_store("elsewhere")
    with pytest.raises(Fenced):
        await elsewhere.commit(commit_for(await start(store)))


async def test_a_release_ends_the_token(store):
    claim = await start(store)
    assert (await store.commit(commit_for(claim, consumed=("m1",), release=True))).released
    scan = await store.claim("a", ROOM)
    assert (scan.claims, scan.owned, scan.next_due) == ((), 0, None)
    with pytest.raises(Fenced):
        await store.commit(commit_for(claim, 1))
    assert (await start(store, "m2")).inbox == (mail(2, "m2"),)


@pytest.mark.parametrize("due_at", [None, 1.0])
async def test_a_session_is_never_released_past_unseen_mail(store, due_at):
    claim = await start(store)
    await store.accept("", [item("m2"), item("m3")], claim=False)
    result = await store.commit(commit_for(claim, consumed=("m1",), release=True, due_at=due_at))
    assert result == Committed(released=False, mail=(mail(2, "m2"), mail(3, "m3")))
    assert await store.owned("a") == {"chat/1": claim.token}
    assert (await store.claim("a", ROOM)).next_due is None


async def test_a_session_released_with_seen_mail_is_due_at_once(store):
    claim = await start(store)
    assert (await store.commit(commit_for(claim, release=True))).released
    assert (await take(store)).inbox == claim.inbox


async def test_a_session_released_until_later_waits_even_with_seen_mail(store):
    due_at = await now(store) + LONG
    await store.commit(commit_for(await start(store), release=True, due_at=due_at))
    scan = await store.claim("a", ROOM)
    assert scan.claims == ()
    assert scan.next_due == pytest.approx(due_at, abs=1e-5)


async def test_a_session_is_claimed_once_its_time_has_come(store):
    claim = await start(store)
    due_at = await now(store) + 0.03
    await store.commit(commit_for(claim, consumed=("m1",), release=True, due_at=due_at))
    await passes(store, 0.03)
    assert (await take(store)).seen == 1


async def test_a_repeat_writes_nothing_and_returns_the_mail(store):
    commit = commit_for(await start(store), updates=NOTE, history=(b"h",))
    await store.commit(commit)
    await store.accept("", [item("m2")], claim=False)
    assert await store.commit(commit) == Committed(released=False, mail=(mail(2, "m2"),))
    assert (await store.message("m1")).entries == (b"received", b"note")
    assert await store.history("chat/1", 10) == [b"h"]
    assert (await store.claim("a", ROOM)).unread == ()


async def test_a_repeated_release_says_so_whoever_owns_the_session_now(store):
    commit = commit_for(await start(store), consumed=("m1",), release=True)
    await store.commit(commit)
    assert await store.commit(commit) == Committed(released=True)
    await store.join("b", LONG)
    theirs = await start(store, "m2", replica="b")
    assert await store.commit(commit) == Committed(released=True)
    assert await store.owned("b") == {"chat/1": theirs.token}
    await store.commit(commit_for(theirs))
    with pytest.raises(Fenced):
        await store.commit(commit)


async def test_a_repeat_of_a_release_that_mail_prevented_does_not_release(store):
    commit = commit_for(await start(store), release=True)
    await store.accept("", [item("m2")], claim=False)
    for _ in range(2):
        assert await store.commit(commit) == Committed(released=False, mail=(mail(2, "m2"),))


async def test_a_repeat_is_fenced_once_the_token_has_gone(store):
    commit = commit_for(await start(store))
    await store.commit(commit)
    await store.retire("a", clean=True)
    with pytest.raises(Fenced):
        await store.commit(commit)


async def test_only_the_latest_commit_can_be_repeated(store):
    claim = await start(store)
    await store.commit(commit_for(claim))
    await store.commit(commit_for(claim, 1))
    with pytest.raises(Fenced):
        await store.commit(commit_for(claim))


async def test_the_previous_owners_revision_is_no_repeat_for_the_new_owner(store):
    await store.commit(commit_for(await start(store), release=True))
    with pytest.raises(Fenced):
        await store.commit(commit_for(await take(store), -1))


async def test_history_keeps_the_latest_entries_and_is_cleared_before_appending(new_store):
    store = await new_store(history_entries=3)
    claim = await start(store)
    await store.commit(commit_for(claim, history=(b"1", b"2")))
    await store.commit(commit_for(claim, 1, history=(b"3", b"4")))
    assert await store.history("chat/1", 10) == [b"2", b"3", b"4"]
    assert await store.history("chat/1", 2) == [b"3", b"4"]
    assert await store.history("chat/1", 0) == []
    await store.commit(commit_for(claim, 2, clear_history=True, history=(b"5",)))
    assert await store.history("chat/1", 10) == [b"5"]
    await store.commit(commit_for(claim, 3, clear_history=True))
    assert await store.history("chat/1", 10) == []


async def test_a_store_can_keep_no_history(new_store):
    store = await new_store(history_entries=0)
    await store.commit(commit_for(await start(store), history=(b"1",)))
    assert await store.history("chat/1", 10) == []


async def test_a_record_that_is_set_aside_outlives_its_session(new_store):
    store = await new_store(retention=0.02)
    claim = await start(store)
    await store.commit(commit_for(claim, record=b"\xffbroken", set_aside=True))
    replace = commit_for(claim, 1, record=b"new", set_aside=True, consumed=("m1",), release=True)
    await store.commit(replace)
    await passes(store, 0.02)
    await store.claim("a", ROOM)
    assert not await store.knows("chat/1")
    assert await store.set_aside_records() == {"chat/1@1": b"\xffbroken"}
