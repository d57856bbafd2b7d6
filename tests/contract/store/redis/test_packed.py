"""What packing does to Redis's own keys, and when it holds back."""

import re

import pytest

from tests.contract.store.support import LONG, item
from tests.contract.store.test_packing import at_once, pack_all  # noqa: F401
from turnkeeper.store.redis import packing


@pytest.fixture
def backend(redis_backend):
    return redis_backend


@pytest.fixture
def ask(shared_redis, namespace):
    return lambda command, key, *rest: shared_redis.command(
        *command.split(), f"{{{namespace}}}:{key}", *rest
    )


async def close(store, *keys, body=b"a few words " * 30):
    await store.accept("a", [item(key, session=None, body=body) for key in keys], claim=False)


async def test_all_closed_messages_become_one_compact_key_each_and_open_ones_stay(store, ask):
    await close(store, *(f"m{number}" for number in range(250)))
    await store.accept("a", [item("open")], claim=False)
    await pack_all(store)

    assert sum(ask("EXISTS", f"timeline:m{number}") for number in range(250)) == 0
    assert re.search("listpack|ziplist", str(ask("OBJECT ENCODING", "message:m249")))
    assert ask("EXISTS", "timeline:open")


async def test_nothing_is_packed_until_the_last_older_replica_has_been_gone_a_while(
    store, ask, monkeypatch
):
    await store.join("older", LONG)
    ask("DEL", "calls:older")
    await close(store, "m1")
    await pack_all(store)
    await store.retire("older", clean=True)
    await pack_all(store)
    assert ask("EXISTS", "timeline:m1")

    monkeypatch.setattr(packing, "ALONE", 0)
    await pack_all(store)
    assert not ask("EXISTS", "timeline:m1")


async def test_a_message_that_is_replaced_while_it_is_packed_is_left_alone(store, monkeypatch):
    async def meddling(verb, *arguments):
        if verb == "pack":
            await store.erase([], ["m1"])
            await close(store, "m1", body=b"a tombstone")
        return await run(verb, *arguments)

    await close(store, "m1", body=b"to be forgotten")
    run = store._run
    monkeypatch.setattr(store, "_run", meddling)
    await store.pack()
    assert (await store.message("m1")).body == b"a tombstone"


async def test_damage_costs_only_that_messages_story(store, ask):
    await close(store, "m1")
    await pack_all(store)
    ask("HSET", "message:m1", 1, b"\xff\xff")
    assert (await store.message("m1")).body == b""


def test_what_format_2_packed_still_opens():
    assert packing.message(b"", [], bytes.fromhex("9b74441e4bd464c3e2c650a9f648186d6c0600")) == [
        b'{"format":2,"key":"k","id":"1"}',
        b'{"at":1,"event":"closed","reason":"the platform took the answer","outcome":"answered"}',
    ]
