"""No call, key or namespace disturbs another."""

import asyncio

import pytest

from tests.contract.store.support import (
    LONG,
    ROOM,
    commit_for,
    item,
    keys,
    mail,
    names,
    start,
    take,
)
from turnkeeper.ports.store import (
    Acceptance,
    Committed,
    Cursor,
    Fenced,
    Mail,
    StoreUnavailable,
    Update,
)

HOSTILE = ["", "a\x00b", "a\x00c", "1", "01", "1e3", "{x}:*", "'\"\\;--%s\r\n", "ünï💥", "k" * 5000]
BYTES = bytes(range(256))


async def test_any_text_is_a_name_and_any_bytes_are_a_body(store):
    for text in HOSTILE:
        session = f"{text}/{text}"
        await store.lock(text, "a")
        await store.put_file(text, text, BYTES)
        new = item(text, session, body=BYTES, entry=BYTES, tags=(text,), label=text)
        cursor = Cursor(text, text, {text: text})
        (claim,) = (await store.accept("a", [new], claim=True, cursor=cursor)).claims
        await store.commit(commit_for(claim, record=BYTES, held=(text,), history=(BYTES, b"")))
        await store.commit(commit_for(claim, 1, record=BYTES, held=(text,), set_aside=True))
    await store.retire("a", clean=True)
    await store.join("b:{c}", LONG)
    for text in HOSTILE:
        (claim,) = (await store.claim("b:{c}", {text: 5})).claims
        assert (claim.session, claim.record, claim.held) == (f"{text}/{text}", BYTES, (text,))
        assert claim.inbox == (Mail(1, text, BYTES),)
        (found,) = await store.find(text, 5)
        assert (found.key, found.label, found.body, found.entries) == (text, text, BYTES, (BYTES,))
        assert await store.labelled(text, 5) == [found]
        assert await store.history(claim.session, 5) == [BYTES, b""]
        assert await store.get_file(text, text) == BYTES
        assert await store.all_state(text) == {text: text}
    assert await store.set_aside_records() == {f"{text}/{text}@1": BYTES for text in HOSTILE}


async def test_names_do_not_run_together(store):
    await store.put_state("a:b", "c", "kept", ttl=LONG)
    await store.put_state("a", "b:c", "gone", ttl=0)
    await store.put_file("a:b", "c", b"x")
    await store.claim("a", {})
    assert await store.get_state("a:b", "c") == "kept"
    assert await store.get_file("a", "b:c") is None


async def test_namespaces_share_nothing(store, new_store, namespace):
    await start(store, tags=("t",), label="x")
    await store.lock("poller", "a")
    await store.put_state("s", "k", "v")
    await store.put_file("m1", "d", b"x")
    other = await new_store(f"{namespace}}}:message:")
    assert (await other.join("b", LONG)).peers == 1
    assert await other.lock("poller", "b")
    assert await other.owned("a") == await other.all_state("s") == {}
    assert await other.find("t", 5) == await other.labelled("x", 5) == []
    assert await other.get_file("m1", "d") is None
    assert (await start(other)).inbox == (mail(1, "m1"),)


async def test_a_second_store_on_the_same_data_can_read_and_accept(store, new_store):
    visitor = await new_store()
    claim = await start(store)
    assert keys([await visitor.message("m1")]) == ["m1"]
    await visitor.accept("", [item("m2"), item("m3", "chat/2")], claim=False)
    await visitor.close()
    scan = await store.claim("a", ROOM)
    assert (names(scan.claims), scan.unread) == (["chat/2"], ("chat/1",))
    assert (await store.commit(commit_for(claim))).mail == (mail(2, "m2"),)


async def test_lists_longer_than_lua_can_unpack_are_written_whole(new_store):
    many = tuple(str(n) for n in range(8200))
    entries = tuple(text.encode() for text in many)
    store = await new_store(history_entries=len(many))
    updates = (Update(key="m1", entries=entries),)
    fields = {"held": many, "consumed": (*many, "m1"), "history": entries, "updates": updates}
    await store.commit(commit_for(await start(store), record=b"", release=True, due_at=1, **fields))
    claim = await take(store)
    assert (claim.held, claim.inbox) == (many, ())
    assert (await store.message("m1")).entries[1:] == entries
    assert tuple(await store.history("chat/1", len(many))) == entries


async def test_concurrent_calls_are_applied_in_arrival_order(store):
    claim = await start(store)
    note = Update(key="n1", entries=(b"note",))
    results = await asyncio.gather(
        store.accept("a", [item("n1", "chat/2")], claim=False),
        store.commit(commit_for(claim, consumed=("m1",), updates=(note,))),
        store.accept("a", [item("m2")], claim=True),
        store.commit(commit_for(claim, 1, release=True)),
        store.commit(commit_for(claim, 2, seen=2, consumed=("m2",), release=True)),
        store.accept("a", [item("m3")], claim=False),
        store.accept("a", [item("m4")], claim=True),
        store.accept("a", [item("m4"), item("m5")], claim=True),
    )
    assert results[1] == Committed(released=False)
    assert results[3] == Committed(released=False, mail=(mail(2, "m2"),))
    assert results[4] == Committed(released=True)
    assert results[6].claims[0].inbox == (mail(3, "m3"), mail(4, "m4"))
    assert results[7].results == (Acceptance.DUPLICATE, Acceptance.STORED)
    assert results[7].mail == (("chat/1", mail(5, "m5")),)
    assert (await store.message("n1")).entries == (b"received", b"note")


async def test_a_refused_or_malformed_call_leaves_its_neighbours_alone(store):
    claim = await start(store)
    fenced, malformed, committed, accepted = await asyncio.gather(
        store.commit(commit_for(claim, token="a:999")),
        store.accept("a", [item("lone", tags=("\ud800",))], claim=True),
        store.commit(commit_for(claim)),
        store.accept("a", [item("m2")], claim=True),
        return_exceptions=True,
    )
    assert isinstance(fenced, Fenced)
    assert isinstance(malformed, UnicodeEncodeError)
    assert committed == Committed(released=False)
    assert accepted.mail == (("chat/1", mail(2, "m2")),)


async def test_more_sessions_than_one_batch_holds_each_get_their_own_result(store):
    sessions = [f"chat/{n}" for n in range(300)]
    claims = await asyncio.gather(*(start(store, name, name) for name in sessions))
    assert names(claims) == sessions
    assert len({claim.token for claim in claims}) == len(sessions)


async def test_a_closed_store_refuses_calls_and_leaves_no_task(store):
    tasks = asyncio.all_tasks()

    async def listen():
        return [hint async for hint in store.wakeups()]

    listening = asyncio.create_task(listen())
    await start(store)
    await store.close()
    await listening
    assert asyncio.all_tasks() <= tasks
    with pytest.raises(StoreUnavailable, match="closed"):
        await start(store, "m2")
    with pytest.raises(StoreUnavailable, match="closed"):
        await store.knows("chat/1")


async def test_erasing_removes_sessions_and_messages_whole_and_fences_the_owner(new_store):
    store = await new_store(file_budget=10)
    await store.put_file("m1", "d", b"x" * 10)
    owned = await start(store, label="queued", tags=("t",))
    await store.commit(commit_for(owned, record=b"old", history=(b"h",)))
    await store.commit(commit_for(owned, 1, record=b"new", set_aside=True))
    await store.accept("a", [item("m2", "chat/due"), item("m3", "chat/kept")], claim=False)

    for _ in range(2):
        await store.erase(["chat/1", "chat/due"], ["m1", "m2"])

    with pytest.raises(Fenced):
        await store.commit(commit_for(owned, 2))
    assert (await store.message("m1"), list(await store.find("t", 9))) == (None, [])
    assert (await store.tally(["queued"]))["queued"].count == 0
    assert (list(await store.history("chat/1", 9)), await store.set_aside_records()) == ([], {})
    assert await store.put_file("other", "d", b"x" * 10)
    scan = await store.claim("a", ROOM)
    assert ([claim.session for claim in scan.claims], scan.owned) == (["chat/kept"], 1)
    assert (await start(store, "m4")).inbox == (mail(1, "m4"),)
