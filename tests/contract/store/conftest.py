"""The stores under test.

tests/real/test_store_contract.py runs the same tests on the deployments that are slow to start.
"""

import uuid
from contextlib import AsyncExitStack

import pytest
from fakeredis import FakeAsyncRedis, FakeServer

from tests.fakes.redis.server import RedisServer
from turnkeeper.ports.store import StoreOptions
from turnkeeper.store import open_store
from turnkeeper.store.redis import RedisStore
from turnkeeper.store.redis.primary import FixedPrimary

BACKENDS = ["sqlite", "fakeredis", "redis"]


@pytest.fixture
def sqlite_backend(tmp_path):
    return lambda namespace, options: open_store(None, tmp_path, namespace, options)


@pytest.fixture
def fakeredis_backend():
    server = FakeServer(version=(6, 2))
    return lambda *args: RedisStore(FixedPrimary(FakeAsyncRedis(server=server)), *args)


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_backend(shared_redis, tmp_path):
    return lambda namespace, options: open_store(shared_redis.url, tmp_path, namespace, options)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.getfixturevalue(f"{request.param}_backend")


@pytest.fixture
def namespace():
    return uuid.uuid4().hex


@pytest.fixture
async def new_store(backend, namespace):
    """Opens stores, on the same data unless given another namespace. Replica "a" has joined."""
    opened = []

    async def new(namespace=namespace, **options):
        store = backend(namespace, StoreOptions(**options))
        opened.append(store)
        await store.open()
        await store.join("a", 600)
        return store

    yield new
    for store in opened:
        await store.close()


@pytest.fixture
async def connect(tmp_path):
    """Makes a store from a URL, in the default namespace, and closes it afterwards."""
    async with AsyncExitStack() as stack:

        def connect(url, **options):
            store = open_store(url, tmp_path, "turnkeeper", StoreOptions(**options), tmp_path)
            stack.push_async_callback(store.close)
            return store

        yield connect


@pytest.fixture
async def store(new_store):
    return await new_store()
