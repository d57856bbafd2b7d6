import pytest

from tests.contract.store.support import LONG, ROOM, commit_for, item, mail, names, now, start, take
from turnkeeper.ports.store import Acceptance, Accepted, Claim, Cursor, IfIdle, MessageRecord

STORED, DUPLICATE, FULL = Acceptance.STORED, Acceptance.DUPLICATE, Acceptance.FULL
CURSOR = Cursor("poller", "bot", {"offset": "7", "stream": "x"})


async def test_first_mail_claims_its_session_with_everything_in_the_call(store):
    items = [item("m1"), item("other", "chat/2"), item("m2")]
    accepted = await store.accept("a", items, claim=True)
    first, second = accepted.claims
    assert accepted.results == (STORED,) * 3
    assert accepted.mail == ()
    assert first == Claim(
        session="chat/1",
        token=first.token,
        revision=0,
        record=None,
        held=(),
        inbox=(mail(1, "m1"), mail(2, "m2")),
        seen=2,
        abandoned=False,
    )
    assert second.inbox == (mail(1, "other"),)
    assert await store.owned("a") == {"chat/1": first.token, "chat/2": second.token}


@pytest.mark.parametrize("claim", [True, False])
async def test_mail_for_the_callers_sessions_is_returned_in_order(store, claim):
    await start(store, "m1")
    await start(store, "n1", "chat/2")
    accepted = await store.accept("a", [item("m2"), item("n2", "chat/2"), item("m3")], claim=claim)
    assert accepted.claims == ()
    assert accepted.mail == (
        ("chat/1", mail(2, "m2")),
        ("chat/2", mail(2, "n2")),
        ("chat/1", mail(3, "m3")),
    )


async def test_mail_for_anothers_session_stays_unread_until_its_owner_commits(store):
    claim = await start(store)
    await store.join("b", LONG)
    assert (await store.claim("a", ROOM)).unread == ()
    assert await store.accept("b", [item("m2")], claim=True) == Accepted((STORED,))
    assert (await store.claim("b", ROOM)).unread == ()
    for _ in range(2):
        assert (await store.claim("a", ROOM)).unread == ("chat/1",)
    assert (await store.commit(commit_for(claim))).mail == (mail(2, "m2"),)
    assert (await store.claim("a", ROOM)).unread == ()


async def test_mail_is_unread_even_if_accept_returned_it_since_that_reply_can_be_lost(store):
    claim = await start(store)
    await store.accept("a", [item("m2")], claim=True)
    assert (await store.claim("a", ROOM)).unread == ("chat/1",)
    await store.commit(commit_for(claim, seen=2))
    assert (await store.claim("a", ROOM)).unread == ()


async def test_a_duplicate_is_only_counted(store):
    first = await store.accept("a", [item("m1", label="queued"), item("m1")], claim=False)
    again = item("m1", "chat/2", body=b"other", tags=("t",), inbox_limit=0)
    assert first.results == (STORED, DUPLICATE)
    assert await store.accept("a", [again], claim=True) == Accepted((DUPLICATE,))
    assert await store.message("m1") == MessageRecord(
        key="m1", body=b"m1", entries=(b"received",), label="queued", duplicates=2
    )
    assert not await store.knows("chat/2")
    assert not await store.find("t", 10)
    assert (await take(store)).inbox == (mail(1, "m1"),)


async def test_a_full_inbox_writes_nothing_and_the_key_can_come_again(store):
    claim = await start(store)
    items = [item("m2", inbox_limit=2), item("m3", inbox_limit=2), item("stop", inbox_limit=3)]
    assert (await store.accept("a", items, claim=True)).results == (STORED, FULL, STORED)
    assert await store.message("m3") is None
    await store.commit(commit_for(claim, consumed=("m1", "stop")))
    assert (await store.accept("a", items[1:2], claim=True)).mail == (("chat/1", mail(4, "m3")),)


async def test_a_message_that_is_turned_away_creates_no_session(store):
    assert await store.accept("a", [item("m1", inbox_limit=0)], claim=True) == Accepted((FULL,))
    assert not await store.knows("chat/1")


async def test_an_item_without_a_session_is_only_recorded(store):
    assert await store.accept("a", [item("m1", None)], claim=True) == Accepted((STORED,))
    assert (await store.message("m1")).body == b"m1"
    assert (await store.claim("a", ROOM)).next_due is None


@pytest.mark.parametrize(("replica", "claim"), [("a", False), ("", False), ("ended", True)])
async def test_a_session_that_the_caller_cannot_claim_is_due_now(store, replica, claim):
    await store.join("ended", LONG)
    await store.retire("ended", clean=True)
    assert await store.accept(replica, [item("m1")], claim=claim) == Accepted((STORED,))
    assert (await take(store)).inbox == (mail(1, "m1"),)
    assert (await store.claim("a", ROOM)).unread == ()


async def test_a_lease_that_only_ran_out_still_claims(store):
    await store.join("b", 0)
    assert (await start(store, replica="b")).token.startswith("b:")


@pytest.mark.parametrize("claim", [True, False])
async def test_mail_wakes_a_session_that_was_released_until_later(store, claim):
    await store.commit(commit_for(await start(store), release=True, due_at=await now(store) + LONG))
    accepted = await store.accept("a", [item("m2")], claim=claim)
    (woken,) = accepted.claims if claim else (await store.claim("a", ROOM)).claims
    assert woken.inbox == (mail(1, "m1"), mail(2, "m2"))
    assert (await store.claim("a", ROOM)).next_due is None


async def test_more_mail_does_not_send_a_due_session_to_the_back(store):
    for key, session in [("m1", "chat/z"), ("m2", "chat/y"), ("m3", "chat/z")]:
        await store.accept("a", [item(key, session)], claim=False)
    assert names((await store.claim("a", ROOM)).claims) == ["chat/z", "chat/y"]


async def test_the_cursor_moves_for_the_holder_of_its_lock_alone(store):
    await store.join("b", LONG)
    await store.accept("a", [item("m1")], claim=False, cursor=CURSOR)
    await store.lock("poller", "a")
    accepted = await store.accept("b", [item("m2")], claim=False, cursor=CURSOR)
    assert accepted.results == (STORED,)
    assert await store.all_state("bot") == {}
    await store.accept("a", [item("m2")], claim=False, cursor=CURSOR)
    assert await store.all_state("bot") == CURSOR.values


async def test_the_cursor_moves_without_items_and_is_kept_for_good(store):
    await store.lock("poller", "a")
    await store.put_state("bot", "offset", "1", ttl=0)
    assert await store.accept("a", [], claim=True, cursor=CURSOR) == Accepted(())
    await store.claim("a", ROOM)
    assert await store.get_state("bot", "offset") == "7"


async def test_the_cursor_stays_behind_an_item_that_was_turned_away(store):
    await store.lock("poller", "a")
    await store.accept("a", [item("m1", inbox_limit=0), item("m2")], claim=True, cursor=CURSOR)
    assert await store.all_state("bot") == {}


async def test_an_idle_session_takes_an_item_in_its_other_form_and_brings_its_history(store):
    def marked(key):
        return item(key, label="queued", if_idle=IfIdle(b"marked", "running", 2))

    first = await start(store)
    history = (b"[1]", b"[\xff", '["\\é"]'.encode())
    await store.commit(commit_for(first, consumed=("m1",), history=history, release=True))

    (claim,) = (await store.accept("a", [marked("m2"), marked("m3")], claim=True)).claims
    assert (claim.history, [each.body for each in claim.inbox]) == (history[1:], [b"marked", b"m3"])
    records = await store.messages(["m2", "m3"])
    assert [(each.body, each.label) for each in records] == [(b"m2", "running"), (b"m3", "queued")]
    await store.retire("a", clean=False)
    await store.join("b", LONG)
    heir = await take(store, "b")
    assert (heir.inbox, heir.history) == (claim.inbox, None)


@pytest.mark.parametrize("obstacle", ["owned", "due later", "unclaimed", "no lease"])
async def test_any_other_session_takes_the_usual_form(store, obstacle):
    if obstacle in ("owned", "due later"):
        claim, is_due = await start(store), obstacle == "due later"
        await store.commit(commit_for(claim, consumed=("m1",), release=is_due, due_at=4e9))
    replica = "nobody" if obstacle == "no lease" else "a"
    marked = item("m2", label="queued", if_idle=IfIdle(b"marked", "running", 2))
    accepted = await store.accept(replica, [marked], claim=obstacle != "unclaimed")

    assert [each.history for each in accepted.claims if each.history is not None] == []
    assert (await store.glimpse("chat/1")).inbox[-1].body == b"m2"
    assert (await store.message("m2")).label == "queued"
