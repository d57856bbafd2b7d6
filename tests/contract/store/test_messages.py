import random

from tests.contract.store.support import closing, commit_for, item, keys, mail, now, start, update
from turnkeeper.ports.store import Acceptance, Glimpse, MessageRecord, Tally, Update


def labelling(key, label):
    return Update(key=key, relabel=True, label=label)


async def record(store, *message_keys, **fields):
    await store.accept("a", [item(key, **fields) for key in message_keys], claim=False)


async def test_updates_append_in_order_and_relabel_only_when_asked(store):
    await record(store, "m1", label="queued")
    await update(
        store,
        Update(key="m1", entries=(b"1", b"2"), relabel=True, label="running"),
        Update(key="m1", entries=(b"3",), label="ignored"),
    )
    found = await store.message("m1")
    assert (found.entries, found.label) == ((b"received", b"1", b"2", b"3"), "running")


async def test_an_update_without_a_body_does_nothing_to_a_missing_record(store):
    await update(store, Update(key="m1", entries=(b"1",), relabel=True, label="x", tags=("t",)))
    assert await store.message("m1") is None
    assert await store.tally(["x"]) == {"x": Tally(0, None)}
    assert not await store.find("t", 10)


async def test_a_body_creates_a_missing_record_and_leaves_an_existing_one(store):
    await update(
        store,
        Update(key="m1", entries=(b"too early",)),
        Update(key="m1", body=b"first", tags=("t", "t"), entries=(b"1",)),
        Update(key="m1", body=b"second", tags=("u",), entries=(b"2",), relabel=True, label="x"),
    )
    await update(store, Update(key="m1", body=b"third", tags=("u",)))
    assert await store.find("t", 10) == [
        MessageRecord(key="m1", body=b"first", entries=(b"1", b"2"), label="x", duplicates=0)
    ]
    assert not await store.find("u", 10)
    assert (await store.accept("a", [item("m1")], claim=False)).results == (Acceptance.DUPLICATE,)


async def test_find_gives_the_newest_first(store):
    await record(store, "b", "c", "a", tags=("chat", "ann"))
    await record(store, "d", tags=("chat", "bob"))
    await update(store, closing("c"))
    assert keys(await store.find("chat", 3)) == ["d", "a", "c"]
    assert keys(await store.find("ann", 10)) == ["a", "c", "b"]
    assert await store.find("chat", 0) == []


async def test_labelled_gives_the_longest_labelled_first_a_page_at_a_time(store):
    await record(store, "d", "c", "b", "a", label="queued")
    await update(store, labelling("c", "queued"), labelling("d", "x"), labelling("d", "queued"))
    assert keys(await store.labelled("queued", 10)) == ["c", "b", "a", "d"]
    assert keys(await store.labelled("queued", 2, offset=1)) == ["b", "a"]
    assert await store.labelled("queued", 2, offset=4) == []
    assert await store.labelled("queued", 0) == []
    assert await store.labelled("x", 10) == []


async def test_several_records_are_read_in_the_order_asked_for(store):
    await record(store, "a", "b", "c")
    assert keys(await store.messages(["c", "missing", "a"])) == ["c", "a"]
    assert await store.messages([]) == []


async def test_the_latest_keys_of_a_tag_or_of_all_that_are_closed(store):
    await record(store, "b", "c", "a", tags=("chat",))
    await update(store, closing("a"), closing("b"))
    assert await store.latest("chat", 10) == ["a", "c", "b"]
    assert await store.latest("chat", 1, offset=1) == ["c"]
    assert await store.latest("chat", 0) == []
    assert await store.latest(None, 10) == ["b", "a"]
    assert await store.latest(None, 10, offset=1) == ["a"]


async def test_a_label_is_listed_from_a_time_on_whatever_has_left_it(store):
    before = await now(store)
    await record(store, "d", "c", "b", "a", label="x")
    first = await store.labelled_since("x", 0, 2)
    assert [key for _, key in first] == ["d", "c"]
    assert before <= first[0][0] < first[1][0] < await now(store) + 1
    await update(store, labelling("d", None))
    assert [key for _, key in await store.labelled_since("x", first[1][0], 9)] == ["c", "b", "a"]
    assert await store.labelled_since("x", 0, 0) == []


async def test_a_glimpse_shows_a_session_and_leaves_it_to_its_owner(store):
    assert await store.glimpse("chat/1") == Glimpse(None, ())
    claim = await start(store)
    await record(store, "m2")
    await store.commit(commit_for(claim, record=b"record", consumed=("m1",)))
    assert await store.glimpse("chat/1") == Glimpse(b"record", (mail(2, "m2"),))
    assert await store.owned("a") == {"chat/1": claim.token}


async def test_a_tally_follows_labels(store):
    before = await now(store)
    await record(store, "m1", "m2", "m3", label="queued")
    between = await now(store)
    await update(store, labelling("m1", "queued"), closing("m2", label="parked"), closing("m3"))
    tally = await store.tally(["queued", "parked", "unused"])
    assert [each.count for each in tally.values()] == [1, 1, 0]
    assert before <= tally["queued"].oldest <= between <= tally["parked"].oldest
    assert tally["unused"].oldest is None
    assert await store.tally([]) == {}


async def test_state_is_set_replaced_and_deleted_by_space(store):
    await store.put_state("one", "k", "1")
    await store.put_state("one", "k", "2", ttl=600)
    await store.put_state("one", "empty", "")
    await store.put_state("two", "k", "3")
    assert await store.all_state("one") == {"k": "2", "empty": ""}
    assert await store.get_state("one", "empty") == ""
    await store.put_state("one", "k", None)
    assert await store.get_state("one", "k") is None
    assert await store.get_state("two", "k") == "3"


async def test_state_is_swapped_only_from_what_the_caller_saw(store):
    assert not await store.swap_state("s", "k", "", "1", 600)
    assert await store.swap_state("s", "k", None, "1", 600)
    assert await store.swap_state("s", "k", None, "1", 600), "its reply may have been lost"
    assert not await store.swap_state("s", "k", None, "2", 600)
    assert not await store.swap_state("s", "k", "0", "2", 600)
    assert await store.get_state("s", "k") == "1"
    assert await store.swap_state("s", "k", "1", "2", 0)
    assert await store.swap_state("s", "k", None, "3", 600), "what has expired is not there"
    assert await store.get_state("s", "k") == "3"


async def test_the_keys_of_a_label_come_oldest_first(store):
    await store.accept("a", [item(key, label="queued") for key in "cab"], claim=False)
    assert await store.keys("queued", 2) == ["c", "a"]
    assert await store.keys("queued", 0) == await store.keys("other", 9) == []


async def test_a_file_and_a_body_that_take_several_requests_come_back_whole(store):
    data = random.Random(0).randbytes(2_000_000)
    assert await store.put_file("m1", "d", data)
    await start(store, body=data)
    assert await store.get_file("m1", "d") == (await store.message("m1")).body == data
