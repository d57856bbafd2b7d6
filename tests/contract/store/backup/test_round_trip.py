"""What is restored is what was backed up, between any two stores."""

import time
from dataclasses import replace

import pytest

from tests.contract.store.backup import sample
from tests.contract.store.backup.conftest import Place, add_backup_user
from tests.contract.store.support import LONG, closing, commit_for, item, mail, passes, start
from tests.fakes.redis.acl import add_sentinel_user
from tests.fakes.redis.cluster import RedisCluster
from tests.fakes.redis.sentinel import RedisSentinel
from tests.fakes.redis.server import RedisServer
from turnkeeper.ports.store import Acceptance, StepRecord, Swap

DEPLOYMENTS = {
    "alone": lambda folder: RedisServer(folder, "--proto-max-bulk-len", "1mb"),
    "sentinel": lambda folder: RedisSentinel(folder, down_after=60),
    "cluster": lambda folder: RedisCluster(folder, down_after=15),
}


async def test_everything_comes_back_and_goes_on(source, target, file):
    async with source.opened() as store:
        await sample.fill(store)
        before = await sample.view(store)
        summary = await source.back_up(file)
        assert await sample.view(store) == before
        old_token = (await store.owned("a"))["chat/owned"]
    assert (summary.messages, summary.open, summary.sessions) == (9, 4, 4)
    await target.restore(file)

    async with target.opened() as store:
        assert await sample.view(store) == before
        assert await store.replicas() == []
        await store.join("b", LONG)
        assert await store.lock("listen", "b")
        scan = await store.claim("b", {"chat": 9, "other": 9})
        owned, never_owned = scan.claims
        assert (owned.record, owned.held, owned.abandoned) == (b"busy", ("running",), True)
        assert (owned.inbox, owned.seen, owned.revision) == ((mail(2, "queued"),), 2, 1)
        assert int(owned.token[2:]) > int(old_token[2:]) + 10**9
        assert (never_owned.record, never_owned.abandoned) == (None, False)
        assert scan.next_due > time.time() + LONG / 2

        again = [item("answered"), item("new", "chat/idle", tags=("all",))]
        accepted = await store.accept("b", again, claim=True)
        assert accepted.results == (Acceptance.DUPLICATE, Acceptance.STORED)
        [woken] = accepted.claims
        assert (woken.inbox, woken.abandoned) == ((mail(4, "new"),), False)
        assert await store.latest("all", 2) == ["new", "refused"]
        await store.commit(commit_for(woken, history=(b"fourth",)))
        assert await store.history("chat/idle", 2) == [b"third", b"fourth"]
        too_dear = Swap(StepRecord("running", "more", b"", b""), None, 4, 10)
        assert not (await store.swap_step(too_dear)).is_written


async def test_the_budget_counts_restored_files_and_those_of_closed_messages_make_way(
    new_place, target, file
):
    source = new_place("sqlite")
    await sample.filled(source)
    await source.back_up(file)
    await target.restore(file)
    limits = target.config.limits.model_copy(update={"stored_files": len(sample.LARGE) + 6})
    target.config = replace(target.config, limits=limits)
    async with target.opened() as store:
        assert not await store.put_file("new", "a", b"123")
        assert await store.put_file("new", "a", b"12")
        assert [it for it in sample.FILES if await store.get_file(*it) is None] == [("failed", "a")]


@pytest.mark.parametrize(("first", "second"), [("sqlite", "redis"), ("redis", "sqlite")])
async def test_things_expire_when_they_would_have(new_place, file, first, second):
    source, target = new_place(first, turns={"retention": 1}), new_place(second)
    async with source.opened() as store:
        await store.join("a", LONG)
        await store.put_file("m1", "a", b"bytes")
        claim = await start(store)
        ended = {"consumed": ("m1",), "updates": (closing("m1", keep_files=1),)}
        await store.commit(commit_for(claim, history=(b"said",), release=True, **ended))
        await store.put_state("space", "brief", "yes", 1)
        await store.put_state("space", "lasting", "yes")
    await source.back_up(file)
    await target.restore(file)
    async with target.opened() as store:
        await store.join("a", LONG)
        await passes(store, 1)
        assert (await store.message("m1"), await store.get_file("m1", "a")) == (None, None)
        assert (await store.knows("chat/1"), await store.history("chat/1", 9)) == (False, [])
        assert await store.all_state("space") == {"lasting": "yes"}


async def test_an_overwritten_store_keeps_nothing_and_other_namespaces_keep_all(
    new_place, target, file
):
    source, name = new_place("sqlite"), target.config.namespace
    folder, url = target.config.folder, target.config.store
    neighbours = [Place(folder, url, namespace) for namespace in (name[:-1], name + "0")]
    before = [await sample.filled(place) for place in neighbours]
    await sample.filled(target)
    async with source.opened() as store:
        await store.accept("a", [item("only")], claim=False)
        expected = await sample.view(store)
    await source.back_up(file)
    await target.restore(file, overwrite=True)

    assert await sample.viewed(target) == expected
    assert [await sample.viewed(place) for place in neighbours] == before
    assert (await target.back_up(file)).messages == 1


@pytest.mark.parametrize(
    "topology",
    ["alone", *(pytest.param(it, marks=pytest.mark.slow) for it in ("sentinel", "cluster"))],
)
async def test_the_rules_in_the_manual_are_enough(tmp_path, file, topology):
    with DEPLOYMENTS[topology](tmp_path / "redis") as redis:
        servers = getattr(redis, "servers", [redis])
        login = add_backup_user(servers)
        own = add_sentinel_user(redis.sentinels) if topology == "sentinel" else {}
        url = redis.url_for(login, **own)
        place = Place(tmp_path, url, "turnkeeper", wait_replicas=int(len(servers) > 1))
        before = await sample.filled(place)
        await place.back_up(file)
        async with place.opened() as store:
            await store.erase(sample.SESSIONS, sample.KEYS)
        await place.restore(file, overwrite=True)
        assert await sample.viewed(place) == before
