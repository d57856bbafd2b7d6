"""Packing changes nothing that can be read or done."""

import random

import pytest

from tests.contract.store.support import closing, item, keys, update
from turnkeeper.ports.store import Acceptance, Update
from turnkeeper.store.redis import packing


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(packing, "RESTED", -1)


async def pack_all(store):
    while await store.pack():
        pass


@pytest.mark.parametrize(("size", "tag"), [(0, "t"), (500, "t"), (500, "t" * 99), (200_000, "t")])
async def test_a_closed_message_reads_the_same(store, size, tag):
    body = random.Random(size).randbytes(size)
    await store.accept("a", [item("m1", body=body, tags=(tag,))], claim=False)
    await update(store, closing("m1", entries=(b"", b"closed"), label="failed"))
    before = await store.message("m1")
    await pack_all(store)

    assert [await store.message("m1")] == await store.find(tag, 9) == [before]
    assert await store.labelled("failed", 9) == [before]


async def test_a_packed_message_can_be_repeated_reopened_and_erased(store):
    await store.accept("a", [item("m1", session=None, tags=("t",))], claim=False)
    await pack_all(store)
    assert (await store.accept("a", [item("m1")], claim=False)).results == (Acceptance.DUPLICATE,)
    await update(store, Update(key="m1", entries=(b"again",), relabel=True, label="queued"))
    await update(store, closing("m1", entries=(b"closed",)))
    await pack_all(store)

    found = await store.message("m1")
    assert (found.body, found.duplicates) == (b"m1", 1)
    assert found.entries == (b"received", b"again", b"closed")
    await store.erase([], ["m1"])
    assert keys(await store.find("t", 9)) == await store.latest("t", 9) == []
