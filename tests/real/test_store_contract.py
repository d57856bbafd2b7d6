"""The store's whole contract, on each real deployment."""

from urllib.parse import quote

import pytest
from msgspec.structs import replace

from tests.contract.store import (
    test_accept,
    test_commit,
    test_files,
    test_isolation,
    test_leases,
    test_messages,
    test_packing,
    test_retention,
    test_steps,
)
from tests.contract.store.conftest import namespace, new_store, store  # noqa: F401
from tests.contract.store.support import until
from tests.contract.store.test_packing import at_once  # noqa: F401
from tests.contract.store.test_retention import brief, expire  # noqa: F401
from tests.fakes.redis.acl import add_sentinel_user, add_user
from tests.fakes.redis.cluster import RedisCluster
from tests.fakes.redis.sentinel import RedisSentinel
from tests.fakes.redis.server import RedisServer
from tests.fakes.redis.tls import Certificates
from tests.real.programs.conda import oldest_redis_program, valkey_program
from turnkeeper.ports.store import Lookout
from turnkeeper.store import open_store

DEPLOYMENTS = ["sentinel", "cluster", "tls-acl", "sentinel-tls-acl", "cluster-tls-acl"]
DEPLOYMENTS += ["valkey", "valkey-cluster-tls-acl", "oldest-acl"]


@pytest.fixture(scope="module", params=DEPLOYMENTS)
def deployment(request, tmp_path_factory):
    traits, folder = request.param.split("-"), tmp_path_factory.mktemp(request.param)
    programs = {"valkey": valkey_program, "oldest": oldest_redis_program}
    options = {"program": programs[traits[0]]()} if traits[0] in programs else {}
    if "tls" in traits:
        options |= {"tls": Certificates(folder / "tls"), "password": "admin"}
    if "sentinel" in traits:
        redis = RedisSentinel(folder, down_after=60, **options)
    elif "cluster" in traits:
        redis = RedisCluster(folder, down_after=15, **options)
    else:
        redis = RedisServer(folder, **options)
    with redis:
        yield redis, traits


@pytest.fixture
def backend(deployment, tmp_path):
    redis, traits = deployment
    servers = getattr(redis, "servers", [redis])

    def make(namespace, options):  # noqa: F811
        url = redis.url
        if "acl" in traits:
            own = add_sentinel_user(redis.sentinels) if "sentinel" in traits else {}
            url = redis.url_for(add_user(servers, quote(namespace)), **own)
        options = replace(options, wait_replicas=int(len(servers) > 1))
        return open_store(url, tmp_path, namespace, options)

    return make


async def test_a_dead_peer_is_seen(new_store, store):  # noqa: F811
    async def has_ended():
        return (await store.look_around("a", 0)).ended == ("b",)

    other = await new_store()
    await other.join("b", 600)
    assert await other.look_around("b", 0) == await store.look_around("a", 0) == Lookout()
    await other.close()
    await until(has_ended)


def cases_of(*modules):
    found = [item for module in modules for item in vars(module).items()]
    cases = [(name, staticmethod(test)) for name, test in found if name.startswith("test_")]
    assert len(dict(cases)) == len(cases), "two tests have one name"
    return type("Cases", (), dict(cases))


class TestContract(
    cases_of(
        test_accept,
        test_commit,
        test_isolation,
        test_leases,
        test_messages,
        test_packing,
        test_retention,
        test_steps,
    )
):
    pass


class TestFiles(cases_of(test_files)):
    @pytest.fixture
    async def store(self, new_store):  # noqa: F811
        return await new_store(file_budget=test_files.BUDGET)
