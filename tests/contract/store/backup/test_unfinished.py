"""A restore that does not reach its end leaves nothing that would be taken for whole."""

import asyncio
import multiprocessing
import os
import signal
from contextlib import closing

import pytest

from tests.contract.store.backup import sample
from tests.contract.store.backup.conftest import Place, unwatched
from tests.contract.store.support import LONG, item
from tests.fakes.redis.acl import add_user
from tests.fakes.redis.server import RedisServer
from turnkeeper.operator import backup
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.store.backup.records import BackupError
from turnkeeper.store.redis.backup import RedisTarget


@pytest.fixture
async def whole(new_place, file):
    """The view of the store that `file` is a backup of."""
    source = new_place("sqlite")
    view = await sample.filled(source)
    await source.back_up(file)
    return view


def restore_until_killed(folder, url, namespace, file, stage):
    def die(doing, *_):
        if doing == stage:
            os.kill(os.getpid(), signal.SIGKILL)

    with backup.checked(file, unwatched) as archive:
        backup.restore(Place(folder, url, namespace).site, archive, die, overwrite=True)


async def kill_a_restore(place, file, stage):
    config = place.config
    process = multiprocessing.get_context("spawn").Process(
        target=restore_until_killed,
        args=(config.folder, config.store, config.namespace, file, stage),
    )
    process.start()
    await asyncio.to_thread(process.join)
    assert process.exitcode == -signal.SIGKILL


STAGES = ["Restoring", pytest.param("Finishing", marks=pytest.mark.slow)]


@pytest.mark.parametrize("stage", STAGES)
async def test_a_kill_leaves_the_old_sqlite_file(new_place, file, whole, stage):
    target = new_place("sqlite")
    async with target.opened() as store:
        await store.accept("a", [item("answered")], claim=False)
        before = await sample.view(store)
    await kill_a_restore(target, file, stage)
    assert await sample.viewed(target) == before

    await target.restore(file, overwrite=True)
    left = {path.name for path in target.config.state_dir.iterdir()} - {"replica.lock"}
    assert left == {target.site.database.name}
    assert await sample.viewed(target) == whole


@pytest.mark.parametrize("stage", STAGES)
async def test_a_kill_leaves_a_redis_that_only_a_restore_can_use(
    new_place, tmp_path, file, whole, stage
):
    target = new_place("redis")
    await kill_a_restore(target, file, stage)
    async with target.opened() as store:
        accept = store.accept("a", [item("new")], claim=False)
        for call in (accept, store.join("a", LONG), store.check(), store.message("answered")):
            with pytest.raises(StoreUnavailable, match="a restore that has not finished") as raised:
                await call
            assert "run it again" in raised.value.fix
    with pytest.raises(BackupError, match="a restore that has not finished"):
        await target.back_up(tmp_path / "half.backup")

    await target.restore(file)
    assert await sample.viewed(target) == whole


async def test_a_sqlite_log_that_a_kill_left_does_not_reach_the_new_file(new_place, file, whole):
    target = new_place("sqlite")
    log = target.site.database.with_suffix(".db-wal")
    async with target.opened() as store:
        await store.accept("a", [item("answered")], claim=False)
        left = log.read_bytes()
    target.site.database.unlink()
    log.write_bytes(left)
    await target.restore(file)
    assert await sample.viewed(target) == whole


async def test_a_damaged_sqlite_file_is_replaced_only_when_told(new_place, file, whole):
    target = new_place("sqlite")
    target.config.state_dir.mkdir(parents=True)
    target.site.database.write_bytes(b"not a database" * 1000)
    with pytest.raises(BackupError, match="file is not a database"):
        await target.back_up(file)
    with pytest.raises(BackupError, match="holds data"):
        await target.restore(file)
    await target.restore(file, overwrite=True)
    assert await sample.viewed(target) == whole


@pytest.mark.parametrize("event", ["lost write", "second restore"])
async def test_a_restore_stops_when_redis_has_not_what_it_wrote(
    new_place, shared_redis, file, whole, event
):
    target, marks = new_place("redis"), []
    counters = f"{{{target.config.namespace}}}:counters"

    def interfere(doing, *_):
        if doing == "Restoring" and event == "second restore":
            with closing(RedisTarget(backup.namespace_of(target.config))) as second:
                second.begin()
        elif doing == "Restoring":
            marks.append(shared_redis.command("HGET", counters, "restoring"))
            shared_redis.command("HSET", counters, "restoring", marks[0])

    with pytest.raises(BackupError, match="lost a part of this restore, or another"):
        await target.restore(file, interfere)


async def test_a_redis_that_is_too_small_says_so_and_a_full_one_can_be_read_and_replaced(
    tmp_path, new_place, file, whole
):
    small = new_place("sqlite")
    async with small.opened() as store:
        await store.put_state("space", "key", "value")
    await small.back_up(tmp_path / "small.backup")
    with RedisServer(tmp_path / "redis") as server:
        target = Place(tmp_path, server.url)
        await target.restore(file)
        used = server.command("INFO", "memory")["used_memory"]
        server.command("CONFIG", "SET", "maxmemory", used - len(sample.LARGE))
        assert (await target.back_up(tmp_path / "full.backup")).messages == len(sample.KEYS)
        await target.restore(tmp_path / "small.backup", overwrite=True)
        with pytest.raises(BackupError, match="out of memory") as raised:
            await target.restore(file, overwrite=True)
        assert "no gateway can use the store" in raised.value.fix


@pytest.mark.parametrize("overwrite", [False, True])
async def test_a_user_who_may_not_scan_is_told_before_anything_is_changed(
    tmp_path, file, whole, overwrite
):
    with RedisServer(tmp_path / "redis") as server:
        place = Place(tmp_path, server.url_for(add_user([server])), "turnkeeper")
        before = await sample.filled(place)
        for work in (place.back_up(tmp_path / "new"), place.restore(file, overwrite=overwrite)):
            with pytest.raises(BackupError, match="NOPERM") as raised:
                await work
            assert "+scan +pttl" in raised.value.fix
        assert await sample.viewed(place) == before
