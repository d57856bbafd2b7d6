"""Short ways to say what the tests do most."""

import asyncio

from turnkeeper.ports.store import Commit, Item, Mail, StoreUnavailable, Update

LONG = 600
ROOM = {"chat": 1000}


def item(key, session="chat/1", **fields):
    defaults = {"body": key.encode(), "entry": b"received", "inbox_limit": 100}
    return Item(key=key, session=session, **defaults | fields)


def mail(number, key):
    return Mail(number, key, key.encode())


def commit_for(claim, step=0, **fields):
    """The owner's commit after `step` earlier ones."""
    defaults = {"token": claim.token, "revision": claim.revision + step, "seen": claim.seen}
    return Commit(session=claim.session, **defaults | fields)


def closing(key, **fields):
    return Update(key=key, relabel=True, closed=True, **fields)


async def start(store, key="m1", session="chat/1", replica="a", **fields):
    """Accepts one message, and returns the claim on its session."""
    (claim,) = (await store.accept(replica, [item(key, session, **fields)], claim=True)).claims
    return claim


async def take(store, replica="a"):
    """Claims the one session that is due."""
    (claim,) = (await store.claim(replica, ROOM)).claims
    return claim


async def update(store, *updates):
    """Applies updates through a session of its own, which it leaves idle."""
    key = f"carrier-{await now(store)}"
    claim = await start(store, key, "carrier/1")
    await store.commit(commit_for(claim, consumed=(key,), updates=updates, release=True))


async def now(store):
    return (await store.renew("a", LONG)).now


async def until(condition):
    async with asyncio.timeout(20):
        while not await condition():  # noqa: ASYNC110 - an expiry sends no event
            await asyncio.sleep(0.01)


async def retried(call, *args, **options):
    """As the engine does, until the store is back."""
    async with asyncio.timeout(60):
        while True:
            try:
                return await call(*args, **options)
            except StoreUnavailable:
                await asyncio.sleep(0.05)


async def passes(store, seconds):
    """Waits until the store's clock has moved on by more than `seconds`."""
    end = await now(store) + seconds + 0.005

    async def is_past():
        return await now(store) > end

    await until(is_past)


def keys(records):
    return [record.key for record in records]


def names(claims):
    return [claim.session for claim in claims]
