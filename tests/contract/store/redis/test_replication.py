"""Waiting for a real replica, and a Redis that has lost writes."""

import asyncio
from contextlib import suppress

import pytest

from tests.contract.store.support import LONG, ROOM, commit_for, item, mail, retried, start, take
from tests.fakes.redis.server import RedisServer, wait_until
from turnkeeper.ports.store import Acceptance, Committed, Fenced, StoreUnavailable
from turnkeeper.store.batching import NEVER_HALVED
from turnkeeper.store.redis import scripts


@pytest.fixture
def program():
    return "redis-server"


@pytest.fixture
def primary(tmp_path, program):
    # A replica that was synchronised without a disk takes up to a second more to follow.
    with RedisServer(tmp_path / "primary", "--repl-diskless-sync", "no", program=program) as server:
        yield server
        server.kill()


@pytest.fixture
def replica(tmp_path, primary, program):
    server = RedisServer(tmp_path / "replica", program=program)
    server.follows = primary
    with server:
        wait_until(lambda: primary.has_replicas(1), "the replica")
        yield server
        server.kill()


async def test_a_batch_is_on_the_replica_when_it_returns_and_costs_one_wait(
    connect, primary, replica
):
    store, reader = connect(primary.url, wait_replicas=1), connect(replica.url)
    await store.join("a", LONG)
    claim = await start(store)
    primary.command("CONFIG", "RESETSTAT")
    starts = [start(store, f"n{n}", f"chat/n{n}") for n in range(NEVER_HALVED - 1)]
    await asyncio.gather(store.commit(commit_for(claim, history=(b"h",))), *starts)
    assert await reader.knows(f"chat/n{NEVER_HALVED - 2}")
    assert await reader.history("chat/1", 5) == [b"h"]
    assert primary.command("INFO", "commandstats")["cmdstat_wait"]["calls"] == 1


async def test_no_write_returns_without_its_replica_and_no_repeat_either(
    connect, primary, replica, monkeypatch
):
    store = connect(primary.url, wait_replicas=1)
    await store.join("a", LONG)
    await store.put_state("s", "gone", "v")
    commit = commit_for(await start(store), record=b"r")
    writes = [
        lambda store: store.accept("a", [item("m2", "chat/2")], claim=False),
        lambda store: store.commit(commit),
        lambda store: store.put_file("m3", "d", b"x"),
        lambda store: store.put_state("s", "k", "v"),
        lambda store: store.put_state("s", "gone", None),
        lambda store: store.erase(["chat/3"], []),
    ]

    async def refused(write):
        # A new connection has no write of its own for WAIT to wait for.
        with pytest.raises(StoreUnavailable, match=r"reached 0 .* wait_replicas is 1"):
            await write(connect(primary.url, wait_replicas=1))

    # It stays connected and has all that came before, but applies nothing more.
    replica.command("CLIENT", "PAUSE", LONG * 1000, "WRITE")
    with monkeypatch.context() as patch:
        patch.setattr(scripts, "WAIT_MILLISECONDS", 50)
        for write in writes * 2:
            await refused(write)
    replica.command("CLIENT", "UNPAUSE")
    assert (await writes[0](store)).results == (Acceptance.DUPLICATE,)
    assert await store.commit(commit) == Committed(released=False)


@pytest.mark.parametrize("tail", ["an unconfirmed write", "a claim"])
async def test_a_failover_that_loses_no_confirmed_message_reports_no_loss(
    connect, primary, replica, monkeypatch, tail
):
    store = connect(primary.url, wait_replicas=1)
    await store.join("a", LONG)
    await store.accept("a", [item("m1")], claim=False)
    primary.cut_off_replicas()
    if tail == "a claim":
        await take(store)
    else:
        monkeypatch.setattr(scripts, "WAIT_MILLISECONDS", 50)
        with pytest.raises(StoreUnavailable):
            await store.accept("a", [item("m2")], claim=False)
    await store.renew("a", LONG)

    replica.command("REPLICAOF", "NO", "ONE")
    monkeypatch.setattr(store, "_primary", connect(replica.url)._primary)
    with suppress(Fenced):
        await store.renew("a", LONG)
    assert (await store.join("b", LONG)).lost_at is None
    assert (await take(store, "b")).inbox == (mail(1, "m1"),)


@pytest.mark.parametrize(
    ("wait_replicas", "level", "mentions"),
    [(0, "durable", ["a failover loses"]), (1, "durable", []), (2, "at_risk", ["has 1 connected"])],
)
async def test_durability_compares_the_replicas_with_wait_replicas(
    connect, primary, replica, wait_replicas, level, mentions
):
    primary.command("CONFIG", "SET", "appendfsync", "always")
    durability = await connect(primary.url, wait_replicas=wait_replicas).durability()
    assert durability.level == level
    for mention, finding in zip(mentions, durability.findings, strict=True):
        assert mention in finding


@pytest.fixture
def forgetful(tmp_path, program):
    """A restart takes it back to its last SAVE."""
    with RedisServer(tmp_path, "--appendonly", "no", program=program) as server:
        yield server


@pytest.fixture
async def owner(connect, forgetful):
    store = connect(forgetful.url)
    await store.join("a", LONG)
    return store


async def roll_back(server, store):
    server.kill()
    server.start()
    await retried(store.knows, "chat/1")


async def recovered(store):
    with pytest.raises(Fenced):
        await store.renew("a", LONG)
    await store.join("b", LONG)
    return await take(store, "b")


@pytest.mark.parametrize("first_call", ["renew", "claim", "commit"])
async def test_a_lost_commit_ends_the_lease_and_the_session_recovers(forgetful, owner, first_call):
    claim = await start(owner)
    await owner.commit(commit_for(claim, record=b"kept"))
    forgetful.command("SAVE")
    await owner.commit(commit_for(claim, 1, record=b"lost"))
    await roll_back(forgetful, owner)
    calls = {
        "renew": lambda: owner.renew("a", LONG),
        "claim": lambda: owner.claim("a", ROOM),
        "commit": lambda: owner.commit(commit_for(claim, 2)),
    }
    with pytest.raises(Fenced):
        await calls[first_call]()
    again = await recovered(owner)
    assert (again.record, again.abandoned) == (b"kept", True)
    assert (await owner.renew("b", LONG)).lost_at


@pytest.mark.parametrize("is_lost", [True, False])
async def test_a_lease_that_vanished_is_told_from_one_that_a_peer_ended(forgetful, owner, is_lost):
    await start(owner)
    if is_lost:
        await roll_back(forgetful, owner)
    else:
        await owner.retire("a", clean=False)
    with pytest.raises(Fenced):
        await owner.renew("a", LONG)
    assert bool((await owner.join("b", LONG)).lost_at) == is_lost


async def test_mail_that_gets_the_number_of_lost_mail_is_not_overlooked(forgetful, owner):
    claim = await start(owner)
    forgetful.command("SAVE")
    await owner.accept("a", [item("lost")], claim=True)
    await roll_back(forgetful, owner)
    await owner.accept("a", [item("m2")], claim=True)
    with pytest.raises(Fenced):
        await owner.commit(commit_for(claim, seen=2))
    assert (await recovered(owner)).inbox == (mail(1, "m1"), mail(2, "m2"))


async def test_the_token_of_a_lost_claim_is_not_given_out_again(forgetful, owner):
    await owner.accept("a", [item("m1")], claim=False)
    forgetful.command("SAVE")
    lost = await take(owner)
    await roll_back(forgetful, owner)
    assert (await owner.accept("a", [item("m2")], claim=True)).claims == ()
    assert (await recovered(owner)).token != lost.token


async def test_losing_only_renewals_and_empty_scans_costs_nothing(forgetful, owner):
    claim = await start(owner)
    forgetful.command("SAVE")
    await owner.renew("a", LONG)
    await owner.claim("a", ROOM)
    await roll_back(forgetful, owner)
    assert (await owner.renew("a", LONG)).lost_at is None
    assert await owner.commit(commit_for(claim)) == Committed(released=False)


async def test_a_write_that_overtakes_a_join_is_not_taken_for_a_loss(connect, primary, monkeypatch):
    store = connect(primary.url)
    run = store._run

    async def after_a_write(verb, *arguments):
        if verb == "join":
            await store.accept("", [item("m1")], claim=False)
        return await run(verb, *arguments)

    monkeypatch.setattr(store, "_run", after_a_write)
    await store.join("a", LONG)
    assert (await store.renew("a", LONG)).lost_at is None
