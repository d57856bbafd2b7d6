import asyncio
import re
import uuid
from contextlib import asynccontextmanager

import pytest

from tests.e2e.harness import WEBHOOK
from tests.fakes.redis.acl import MANUAL, add_user
from turnkeeper import Config
from turnkeeper.app import store_for
from turnkeeper.operator import backup
from turnkeeper.operator.site import Site


def unwatched(*_):
    pass


def add_backup_user(servers):
    """With the gateway's rules, and those that the manual adds for backups. Returns the login."""
    login = add_user(servers)
    [added] = re.findall(r"^\| `(.*)` \| \[`backup` and `restore`\]", MANUAL.read_text(), re.M)
    for server in servers:
        server.command("ACL", "SETUSER", "turnkeeper", *added.split())
    return login


class Place:
    """A store, as the commands reach it. They block, so here they get a thread."""

    def __init__(self, folder, url=None, namespace=None, **settings):
        settings |= {"agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}
        settings |= {"namespace": namespace or uuid.uuid4().hex} | ({"store": url} if url else {})
        self.config = Config.from_dict(settings, folder=folder)
        self.site = Site(self.config, ())

    @asynccontextmanager
    async def opened(self):
        store = store_for(self.config)
        try:
            await store.open()
            yield store
        finally:
            await store.close()

    async def back_up(self, file, progress=unwatched):
        return await asyncio.to_thread(backup.back_up, self.site, file, progress, overwrite=True)

    async def restore(self, file, progress=unwatched, overwrite=False):
        def restore():
            with backup.checked(file, progress) as archive:
                backup.restore(self.site, archive, progress, overwrite=overwrite)

        await asyncio.to_thread(restore)


@pytest.fixture
def new_place(tmp_path, shared_redis):
    def new(kind, **settings):
        url = shared_redis.url if kind == "redis" else None
        return Place(tmp_path / uuid.uuid4().hex, url, **settings)

    return new


@pytest.fixture(params=["sqlite", "redis"])
def source(request, new_place):
    return new_place(request.param)


@pytest.fixture(params=["sqlite", "redis"])
def target(request, new_place):
    return new_place(request.param)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "store.backup"
