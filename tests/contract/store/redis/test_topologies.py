"""A quick look at each real topology, over TLS and as the manual's ACL user."""

import asyncio
import re
from contextlib import aclosing
from importlib.resources import files

import pytest

from tests.contract.store.support import LONG, commit_for, item, retried, start, take
from tests.fakes.redis.acl import add_sentinel_user, add_user, documented_rules
from tests.fakes.redis.cluster import RedisCluster, slot_of
from tests.fakes.redis.sentinel import RedisSentinel
from tests.fakes.redis.server import RedisServer, free_port, url_of
from tests.fakes.redis.tls import Certificates
from turnkeeper.ports.store import Committed, StoreUnavailable


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    return {"tls": Certificates(tmp_path_factory.mktemp("tls")), "password": "admin"}


@pytest.fixture
def sentinel(tmp_path, secure):
    with RedisSentinel(tmp_path, replicas=1, sentinels=1, down_after=LONG, **secure) as redis:
        yield redis


async def serves_a_turn(store):
    await store.join("a", LONG)
    async with aclosing(store.wakeups()) as wakeups, asyncio.timeout(20):
        await anext(wakeups)
        await store.accept("a", [item("m1")], claim=False)
        await anext(wakeups)
    claim = await take(store)
    await store.commit(commit_for(claim, history=(b"h",)))
    assert await store.history("chat/1", 5) == [b"h"]
    return claim


async def test_a_lone_server_serves_with_files_beside_the_config(connect, tmp_path):
    with RedisServer(tmp_path, tls=Certificates(tmp_path / "tls"), password="admin") as server:
        paths = "ssl_ca_certs=tls/ca.crt&ssl_certfile=tls/client.crt&ssl_keyfile=tls/client.key"
        store = connect(f"rediss://{add_user([server])}@127.0.0.1:{server.port}?{paths}")
        await serves_a_turn(store)
        assert server.command("ACL", "LOG") == []


async def test_the_manuals_optional_rules_allow_what_they_are_for(connect, tmp_path):
    with RedisServer(tmp_path, "--appendfsync", "always") as server:
        login = add_user([server])
        server.command("ACL", "SETUSER", "turnkeeper", "+select", "+client|setname", "+config|get")
        store = connect(url_of([server], path="/3", login=login, client_name="one"))
        await serves_a_turn(store)
        assert (await store.durability()).level == "durable"
        assert list(server.command("INFO", "keyspace")) == ["db3"]
        assert b"name=one" in server.command("CLIENT", "LIST")


async def test_a_certificate_is_checked_unless_the_url_says_not_to(connect, tmp_path, secure):
    misnamed = Certificates(tmp_path / "tls", server_name="DNS:other.invalid")
    misnamed.client_options["ssl_check_hostname"] = False  # For the fixture's own commands.
    stranger = {"ssl_ca_certs": secure["tls"].client_options["ssl_ca_certs"]}
    with RedisServer(tmp_path, tls=misnamed) as server:

        def join(**options):
            return connect(url_of([server], **options)).join("a", LONG)

        for options in ({"ssl_check_hostname": "true"}, stranger | {"ssl_check_hostname": "false"}):
            with pytest.raises(StoreUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
                await join(**options)
        await join(ssl_check_hostname="false")
        await join(ssl_check_hostname="true", ssl_cert_reqs="none", **stranger)


async def test_sentinels_lead_to_the_primary_which_then_serves_without_them(connect, sentinel):
    url = sentinel.url_for(add_user(sentinel.servers), **add_sentinel_user(sentinel.sentinels))
    store = connect(url.replace("@", f"@127.0.0.1:{free_port()},"), wait_replicas=1)
    claim = await serves_a_turn(store)
    [finding] = (await store.durability()).findings
    assert "hides appendfsync" in finding
    sentinel.sentinels[0].kill()
    sentinel.primary.command("CLIENT", "KILL", "USER", "turnkeeper")
    assert await retried(store.commit, commit_for(claim, 1)) == Committed(released=False)


async def test_a_wrong_sentinel_login_or_service_is_named(connect, sentinel):
    with pytest.raises(StoreUnavailable, match="sentinel_password") as raised:
        await connect(sentinel.url_for(None, sentinel_password="hunter2")).join("a", LONG)
    assert "hunter2" not in str(raised.value)
    with pytest.raises(StoreUnavailable, match="no working primary for the service"):
        await connect(sentinel.url.replace("/main", "/other")).join("a", LONG)


async def test_a_cluster_serves_and_a_moving_slot_is_refused_whole(connect, tmp_path, secure):
    with RedisCluster(tmp_path, replicas=0, down_after=LONG, **secure) as cluster:
        store = connect(cluster.url_for(add_user(cluster.servers)))
        claim = await serves_a_turn(store)
        slot, source = slot_of("turnkeeper"), cluster.primary_of("turnkeeper")
        target = next(server for server in cluster.servers if server is not source)
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)

        commit = commit_for(claim, 1, consumed=("m1",), clear_history=True, history=(b"new",))
        changes = source.command("INFO", "persistence")["rdb_changes_since_last_save"]
        with pytest.raises(StoreUnavailable, match="moving this namespace's slot"):
            await store.commit(commit)
        assert source.command("INFO", "persistence")["rdb_changes_since_last_save"] == changes

        keys = source.command("CLUSTER", "GETKEYSINSLOT", slot, 1000)
        destination = ["127.0.0.1", target.port, "", 0, 10_000, "AUTH", target.password]
        source.command("MIGRATE", *destination, "KEYS", *keys)
        for server in (target, source):
            server.command("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        assert await retried(store.commit, commit) == Committed(released=False)
        assert await store.history("chat/1", 5) == [b"new"]


async def test_a_cluster_url_for_a_lone_server_or_for_none_is_named(connect, shared_redis):
    with pytest.raises(StoreUnavailable, match="is no cluster"):
        await start(connect(url_of([shared_redis], "+cluster")))
    with pytest.raises(StoreUnavailable, match="cannot be reached"):
        await start(connect(f"redis+cluster://127.0.0.1:{free_port()}"))


def test_the_manual_allows_the_commands_that_are_used_and_no_others():
    scripts = files("turnkeeper.store.redis").joinpath("lua").rglob("*.lua")
    words = {word for path in scripts for word in re.findall(r"'([A-Z]{3,})'", path.read_text())}
    in_scripts = {word.lower() for word in words - {"LIMIT", "WITHSCORES", "WRONGTYPE"}}
    direct = {"ping", "info", "eval", "evalsha", "subscribe", "wait", "cluster|slots"}
    allowed = {rule[1:] for rule in documented_rules("turnkeeper") if rule.startswith("+")}
    assert allowed == in_scripts - {"pubsub", "numsub"} | direct | {"pubsub|numsub"}
