"""Who is given up for dead, and who is left to the lease. With no grace, two looks decide."""

import pytest

from tests.contract.store.support import LONG, ROOM, retried, start, until
from tests.fakes.proxy import Proxy
from tests.fakes.redis.acl import add_user
from tests.fakes.redis.server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as running:
        yield running


@pytest.fixture
def fleet(connect, server):
    """Replicas that have all seen each other."""

    async def joined(*names, urls=None):
        url = server.url_for(add_user([server]))
        stores = [connect((urls or {}).get(name, url)) for name in names]
        for name, store in zip(names, stores, strict=True):
            await store.join(name, LONG)
        for name, store in [*zip(names, stores, strict=True)] * 2:
            await store.look_around(name, 0)
        return stores

    return joined


async def missed(server, name):
    async def is_gone():
        return server.command("PUBLISH", f"{{turnkeeper}}:alive:{name}", "") == 0

    await until(is_gone)


async def ended(store, name="a", grace=0):
    return [peer for _ in range(3) for peer in (await store.look_around(name, grace)).ended]


async def test_a_peer_whose_connection_has_closed_is_ended_after_the_grace(fleet, server):
    a, b = await fleet("a", "b")
    await start(b, replica="b")
    lease = await b.renew("b", LONG)
    assert await ended(a) == []
    await b.close()
    await missed(server, "b")

    assert (await ended(a, grace=LONG), await ended(a)) == ([], ["b"])
    [claim] = (await a.claim("a", ROOM)).claims
    assert (claim.abandoned, claim.doubted_until) == (
        True,
        pytest.approx(lease.now + LONG, abs=0.1),
    )


async def test_a_peer_that_never_subscribed_keeps_its_lease(fleet):
    [a] = await fleet("a")
    await a.join("older", LONG)
    assert await ended(a) == []


async def test_after_a_restart_of_redis_nobody_is_ended_before_being_seen_again(fleet, server):
    a, _ = await fleet("a", "b")
    server.kill()
    server.start()
    add_user([server])
    await retried(a.look_around, "a", 0)
    assert await ended(a) == []


async def test_two_that_go_at_once_are_left_to_their_leases(fleet, server):
    a, *others = await fleet("a", "b", "c")
    for name, store in zip("bc", others, strict=True):
        await store.close()
        await missed(server, name)
    assert await ended(a) == []


@pytest.mark.parametrize("sign", ["renewal", "look"])
async def test_a_peer_whose_link_comes_back_within_the_grace_is_spared(fleet, server, sign):
    async with Proxy(server.port) as link:
        a, b = await fleet("a", "b", urls={"b": f"redis://127.0.0.1:{link.port}"})
        link.cut()
        await missed(server, "b")
        await a.look_around("a", LONG)
        link.restore()
        await retried(*((b.renew, "b", LONG) if sign == "renewal" else (b.look_around, "b", 0)))
        assert await ended(a) == []


async def test_a_replica_with_no_lease_ends_nobody(fleet, server):
    a, b = await fleet("a", "b")
    await a.retire("a", clean=True)
    await b.close()
    await missed(server, "b")
    assert await ended(a) == []


@pytest.mark.parametrize("rules", [("-pubsub",), ("resetchannels", "&{turnkeeper}:wake")])
async def test_an_acl_that_forbids_it_is_named_and_stops_nothing_else(connect, server, rules):
    store = connect(server.url_for(add_user([server])))
    server.command("ACL", "SETUSER", "turnkeeper", *rules)
    await store.join("a", LONG)
    assert "ACL line" in (await store.look_around("a", 0)).obstacle
    await store.check()
    assert await start(store)
