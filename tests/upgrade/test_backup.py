"""What a release stored is backed up whole, and that release keeps out of half a restore."""

import asyncio
from contextlib import closing

import pytest

from tests.contract.store.backup.conftest import Place
from tests.e2e.harness import WEBHOOK
from tests.fakes.redis.server import RedisServer
from tests.upgrade import test_stored_data
from tests.upgrade.release import TreeProcess, released_tree
from tests.upgrade.test_stored_data import store  # noqa: F401
from turnkeeper.operator.backup import namespace_of
from turnkeeper.store.redis.backup import RedisTarget


async def test_a_turn_in_every_phase_is_finished_on_the_other_store(store, tmp_path, request):  # noqa: F811
    file, folder = tmp_path / "store.backup", tmp_path / "new"
    await Place(tmp_path, store, "turnkeeper").back_up(file)
    with RedisServer(folder / "redis") as server:
        other = None if store else server.url
        await Place(folder, other, "turnkeeper").restore(file)
        await test_stored_data.test_a_turn_in_every_phase_is_finished(other, folder, request)


@pytest.mark.slow
async def test_the_release_takes_no_message_while_a_restore_is_unfinished(tmp_path):
    def begin(place):
        with closing(RedisTarget(namespace_of(place.config))) as target:
            target.begin()

    with RedisServer(tmp_path / "redis") as server:
        await asyncio.to_thread(begin, Place(tmp_path, server.url, "turnkeeper"))
        settings = {"store": server.url, "agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}
        gateway = TreeProcess(tmp_path / "gateway", settings)
        gateway.tree = released_tree()
        try:
            await gateway.start(until="/livez")
            assert (await gateway.post("m1")).status == 503
            assert await gateway.status_of("/readyz") == 503
        finally:
            await gateway.close()
        assert not server.command("KEYS", "*message*")
