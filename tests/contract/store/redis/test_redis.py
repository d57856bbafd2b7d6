"""What only the Redis store has: keys, wake-ups and settings."""

import asyncio

import pytest

from tests.contract.store.support import LONG, ROOM, closing, commit_for, item, passes, start, take
from tests.fakes.redis.server import RedisServer
from turnkeeper.store import limits
from turnkeeper.store.batching import NEVER_HALVED


@pytest.fixture
def backend(redis_backend):
    return redis_backend


def calls(server, command):
    return server.command("INFO", "commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


async def test_concurrent_writes_share_a_round_trip(store, shared_redis):
    claim = await start(store)
    before = calls(shared_redis, "evalsha")
    starts = [start(store, f"n{n}", f"chat/n{n}") for n in range(NEVER_HALVED - 1)]
    await asyncio.gather(store.commit(commit_for(claim)), *starts)
    assert calls(shared_redis, "evalsha") == before + 1


async def test_a_crowd_of_reads_waits_for_connections_instead_of_failing(store):
    assert not any(await asyncio.gather(*(store.knows(str(n)) for n in range(500))))


async def test_replicas_are_woken_only_for_work_that_they_could_use(store, shared_redis):
    async def wakes(call):
        before = calls(shared_redis, "publish")
        await call
        return calls(shared_redis, "publish") > before

    await store.join("b", LONG)
    assert not await wakes(start(store))
    assert not await wakes(store.accept("a", [item("m2"), item("x", None)], claim=True))
    assert not await wakes(store.accept("b", [item("m2")], claim=True))
    assert await wakes(store.accept("b", [item("m3")], claim=True))
    assert await wakes(store.accept("a", [item("n1", "chat/2")], claim=False))
    claim = await take(store, "b")
    assert not await wakes(store.commit(commit_for(claim)))
    assert not await wakes(store.claim("a", ROOM))
    assert await wakes(store.hand_back(claim.session, claim.token))
    assert await wakes(store.retire("a", clean=True))


async def test_every_key_has_the_hash_tag_and_only_counters_outlast_the_retention(
    new_store, namespace, shared_redis
):
    def new_keys():
        return {key.decode() for key in set(shared_redis.command("KEYS", "*")) - before}

    before = set(shared_redis.command("KEYS", "*"))
    store = await new_store(retention=0.02)
    await store.put_file("m1", "d", b"x")
    await store.put_state("s", "k", "v", ttl=0.02)
    await store.lock("poller", "a")
    claim = await start(store, tags=("t",), label="queued")
    await store.accept("a", [item("m2")], claim=True)
    assert all(key.startswith(f"{{{namespace}}}:") for key in new_keys())

    updates = (closing("m1", label="parked", keep_files=LONG), closing("m2"))
    done = {"consumed": ("m1", "m2"), "updates": updates, "history": (b"h",)}
    await store.commit(commit_for(claim, seen=2, record=b"r", release=True, **done))
    await passes(store, 0.02)
    await store.claim("a", ROOM)
    await store.retire("a", clean=True)
    assert new_keys() == {f"{{{namespace}}}:counters"}


async def test_writes_sweep_in_steps_without_any_claim(
    new_store, namespace, shared_redis, monkeypatch
):
    monkeypatch.setattr(limits, "SWEEP_STEP", 2)
    monkeypatch.setattr(limits, "SWEEP_EVERY", 5)
    store = await new_store(retention=0)
    for key in "abcde":
        await store.accept("a", [item(key, None)], claim=False)
    assert len(shared_redis.command("KEYS", f"{{{namespace}}}:message:*")) == 3


@pytest.mark.parametrize(
    ("settings", "denied", "level", "mentions"),
    [
        ("--appendfsync always", "", "durable", []),
        ("--appendfsync everysec", "", "durable", ["everysec"]),
        ("--appendfsync no", "", "at_risk", ["appendfsync is no"]),
        ("--appendonly no", "", "at_risk", ["appendonly is off"]),
        ("--appendfsync always --maxmemory 1gb", "", "durable", []),
        ("--appendfsync always --maxmemory-policy allkeys-lru", "", "durable", []),
        ("--maxmemory 1gb --maxmemory-policy volatile-ttl", "", "at_risk", ["everysec", "idle"]),
        ("--appendfsync always", "-config", "unknown", ["hides appendfsync"]),
        (
            "--appendonly no --maxmemory 1gb --maxmemory-policy allkeys-lru",
            "-config",
            "at_risk",
            ["appendonly is off", "allkeys-lru"],
        ),
        ("", "-config -info", "unknown", ["hides appendonly", "hides maxmemory"]),
    ],
)
async def test_durability_says_what_the_settings_can_lose(
    connect, tmp_path, settings, denied, level, mentions
):
    with RedisServer(tmp_path, *settings.split()) as server:
        server.command("ACL", "SETUSER", "default", *denied.split())
        durability = await connect(server.url).durability()
        server.kill()
    assert durability.level == level
    for mention, finding in zip(mentions, durability.findings, strict=True):
        assert mention in finding


async def test_a_unix_socket_works(connect, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    with RedisServer(folder, "--unixsocket", "r.sock") as server:
        await connect(f"unix://{folder}/r.sock").join("a", LONG)
        assert server.command("EXISTS", "{turnkeeper}:replicas")
        server.kill()
