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
    test_retention,
)
from tests.contract.store.conftest import namespace, new_store, store  # noqa: F401
from tests.contract.store.test_retention import brief, expire  # noqa: F401
from tests.fakes.redis.acl import add_sentinel_user, add_user
from tests.fakes.redis.cluster import RedisCluster
from tests.fakes.redis.sentinel import RedisSentinel
from tests.fakes.redis.server import RedisServer
from tests.fakes.redis.tls import Certificates
from tests.real.programs.conda import valkey_program
from turnkeeper.store import open_store

DEPLOYMENTS = ["sentinel", "cluster", "tls-acl", "sentinel-tls-acl", "cluster-tls-acl"]
DEPLOYMENTS += ["valkey", "valkey-cluster-tls-acl"]


@pytest.fixture(scope="module", params=DEPLOYMENTS)
def deployment(request, tmp_path_factory):
    traits, folder = request.param.split("-"), tmp_path_factory.mktemp(request.param)
    options = {"program": valkey_program()} if "valkey" in traits else {}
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
        test_retention,
    )
):
    pass


class TestFiles(cases_of(test_files)):
    @pytest.fixture
    async def store(self, new_store):  # noqa: F811
        return await new_store(file_budget=test_files.BUDGET)
