import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    closing,
    commit_for,
    item,
    keys,
    mail,
    now,
    passes,
    start,
    update,
)
from turnkeeper.ports.store import Acceptance, Tally, Update

BRIEF = 0.02


@pytest.fixture
async def brief(new_store):
    """On the same data as `store`, but what it closes expires almost at once."""
    return await new_store(retention=BRIEF)


@pytest.fixture(params=["unswept", "swept"])
def expire(request, store):
    async def wait():
        await passes(store, BRIEF)
        if request.param == "swept":
            await store.claim("a", {})

    return wait


async def test_a_closed_message_vanishes_from_every_read_and_an_open_one_stays(brief, expire):
    marks = {"tags": ("t",), "label": "parked"}
    await brief.accept("a", [item("closed", **marks), item("only", None, **marks)], claim=False)
    between = await now(brief)
    await brief.accept("a", [item("open", **marks), item("open too", **marks)], claim=False)
    await update(brief, closing("closed", label="parked"))
    await expire()
    assert await brief.message("closed") is None
    assert await brief.message("only") is None
    assert keys(await brief.find("t", 10)) == ["open too", "open"]
    assert keys(await brief.labelled("parked", 1, offset=1)) == ["open too"]
    tally = (await brief.tally(["parked"]))["parked"]
    assert tally.count == 2
    assert tally.oldest >= between


async def test_an_expired_key_starts_afresh(brief, expire):
    await brief.accept("a", [item("m1", None, tags=("old",), label="old")] * 2, claim=False)
    await expire()
    accepted = await brief.accept("a", [item("m1", entry=b"again")], claim=False)
    assert accepted.results == (Acceptance.STORED,)
    await expire()
    found = await brief.message("m1")
    assert (found.entries, found.duplicates, found.label) == ((b"again",), 0, None)
    assert not await brief.find("old", 10)
    assert await brief.tally(["old"]) == {"old": Tally(0, None)}


async def test_an_update_cannot_revive_an_expired_record_but_can_replace_it(brief, expire):
    await brief.accept("a", [item("m1", None), item("m2", None)], claim=False)
    await expire()
    await update(brief, Update(key="m1", relabel=True), Update(key="m2", body=b"new"))
    assert await brief.message("m1") is None
    found = await brief.message("m2")
    assert (found.body, found.entries) == (b"new", ())


async def test_a_reopened_message_no_longer_expires(brief, expire):
    await brief.accept("a", [item("m1")], claim=False)
    await update(brief, closing("m1", label="x"), Update(key="m1", relabel=True, label="x"))
    await expire()
    assert keys(await brief.labelled("x", 10)) == ["m1"]
    assert (await brief.tally(["x"]))["x"].count == 1


async def test_an_idle_session_expires_with_its_history(brief, expire):
    claim = await start(brief)
    last = commit_for(claim, record=b"r", consumed=("m1",), history=(b"h",), release=True)
    await brief.commit(last)
    await expire()
    assert not await brief.knows("chat/1")
    assert await brief.history("chat/1", 10) == []
    fresh = await start(brief, "m2")
    assert (fresh.record, fresh.revision, fresh.inbox) == (None, 0, (mail(1, "m2"),))
    assert await brief.history("chat/1", 10) == []


async def test_sessions_that_are_owned_or_due_never_expire(brief, expire):
    await start(brief, "m1", "chat/owned")
    await brief.commit(commit_for(await start(brief, "m2", "chat/mail"), release=True))
    later = await start(brief, "m3", "chat/later")
    due_at = await now(brief) + LONG
    await brief.commit(commit_for(later, consumed=("m3",), release=True, due_at=due_at))
    await expire()
    assert all([await brief.knows(f"chat/{name}") for name in ("owned", "mail", "later")])


@pytest.mark.parametrize("claim", [True, False])
async def test_mail_stops_an_idle_session_from_expiring(new_store, claim):
    retention = 0.05
    while True:  # On a slow machine the session may expire before its mail comes.
        store, name = await new_store(retention=retention), f"chat/{retention}"
        first = await start(store, name, name)
        began = await now(store)
        await store.commit(commit_for(first, consumed=(name,), history=(b"h",), release=True))
        await store.accept("a", [item(f"{name} again", name)], claim=claim)
        if await now(store) < began + retention - 0.002:
            break
        retention *= 2
    await passes(store, retention)
    await store.claim("a", {})
    assert await store.knows(name)
    assert await store.history(name, 10) == [b"h"]


async def test_nothing_expires_within_the_retention(store):
    claim = await start(store)
    await store.commit(commit_for(claim, consumed=("m1",), updates=(closing("m1"),), release=True))
    await store.claim("a", ROOM)
    assert await store.knows("chat/1")
    assert await store.message("m1") is not None


async def test_state_lasts_for_its_latest_ttl(store, expire):
    await store.put_state("s", "brief", "1", ttl=BRIEF)
    await store.put_state("s", "kept", "1", ttl=BRIEF)
    await store.put_state("s", "kept", "2")
    await expire()
    assert await store.get_state("s", "brief") is None
    assert await store.all_state("s") == {"kept": "2"}


async def test_a_quota_keeps_the_latest_and_the_narrower_one_goes_first(store):
    def refusal(key, user):
        return item(key, None, tags=(user, "all"), quotas=((user, 2), ("all", 4)))

    await store.accept("a", [item("other", None), refusal("ann", "ann")], claim=False)
    await store.accept("a", [refusal(f"eve{n}", "eve") for n in range(9)], claim=False)
    assert keys(await store.find("all", 99)) == ["eve8", "eve7", "ann"]

    await store.accept("a", [refusal(user, user) for user in "xy"], claim=False)
    assert keys(await store.find("all", 99)) == ["y", "x", "eve8", "eve7"]
    assert (await store.message("ann"), (await store.message("other")).key) == (None, "other")
