"""Whether what is stored or waiting makes a start, or a turn, any dearer."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median

from tests.bench.rig.sites import STORES, new_site
from tests.bench.rig.world import ANSWER, QUESTION, chats
from tests.bench.table import Row, alternately
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route, make_key
from turnkeeper.core.record.message import FORMAT, Message
from turnkeeper.core.record.session import HistoryEntry
from turnkeeper.core.step import new_session
from turnkeeper.engine.receive.intake import queued
from turnkeeper.ports.store import Commit, Update

_FILL_BATCH = 250
_EXCHANGE = codec.encode((HistoryEntry("user", QUESTION), HistoryEntry("assistant", ANSWER)))
_STARTS_IN_A_ROUND = 2


async def _fill(site, names, history=1):
    """Leave each chat as a finished turn does: an idle session, history and a closed message."""
    filler = site.gateway()
    (filler.folder / ".turnkeeper").mkdir(exist_ok=True)
    try:
        async with filler.store() as store:
            now = (await store.join("filler", 3600)).now
            for start in range(0, len(names), _FILL_BATCH):
                items = [_item(chat, now) for chat in names[start : start + _FILL_BATCH]]
                claims = (await store.accept("filler", items, claim=True)).claims
                assert len(claims) == len(items)
                await asyncio.gather(*(store.commit(_finish(c, now, history)) for c in claims))
            await store.retire("filler", clean=True)
    finally:
        await filler.close()
    if site.redis:
        await site.redis_at_rest()


def _item(chat, now):
    key, route = make_key("api", "", chat, "old"), Route("api", chat)
    fields = {"id": f"old{chat}", "route": route, "user": chat, "text": QUESTION}
    return queued(Message(format=FORMAT, key=key, received_at=now, **fields), 1)


def _finish(claim, now, history):
    (mail,) = claim.inbox
    return Commit(
        session=claim.session,
        token=claim.token,
        revision=claim.revision,
        seen=claim.seen,
        record=codec.encode(new_session(Route.from_key(claim.session), now)),
        consumed=(mail.key,),
        updates=(Update(key=mail.key, relabel=True, closed=True),),
        history=(_EXCHANGE,) * history,
        release=True,
    )


@asynccontextmanager
async def _filled_sites(store, sessions):
    async with AsyncExitStack() as stack:
        sites = {count: await stack.enter_async_context(new_site(store)) for count in sessions}
        for count, site in sites.items():
            await _fill(site, chats(count))
        yield sites


def _ratio(figures):
    """The median, over rounds, of the second figure over the first; and the two medians."""
    small, large = figures.values()
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    return median(ratios), median(small), median(large)


async def startup(options):
    """From exec until `/readyz` answers 200."""
    many = 100_000 // options.shrink
    for store in options.stores:
        times, memory = defaultdict(list), defaultdict(list)
        async with _filled_sites(store, (0, many)) as sites:
            for count in alternately(list(sites), _STARTS_IN_A_ROUND * options.rounds):
                async with sites[count].gateway() as gateway:
                    times[count].append(gateway.started_in)
                    await asyncio.sleep(0.3)
                    memory[count].append(gateway.rss / 1e6)
        ratio, empty, full = _ratio(times)
        measure = f"Start-up with {many:,} idle sessions against none, {STORES[store]}"
        yield Row(measure, ratio, "{:.2f}x", f"{full:.2f} s against {empty:.2f} s", at_most=1.1)
        _, empty, full = _ratio(memory)
        others = f"{full:.0f} MB with {many:,} idle sessions"
        yield Row(f"Idle RSS, {STORES[store]}", empty, "{:.0f} MB", others)


async def _cost(site, load, **changes):
    """CPU time per turn, of the gateway and Redis together. `load` returns how many turns ran."""
    async with site.gateway(**changes) as gateway:
        await site.world.converse(gateway.port, chats(100, "warm"), turns=2)
        before = sum(site.cpu_seconds(gateway))
        turns = await load(site.world, gateway.port)
        cost = (sum(site.cpu_seconds(gateway)) - before) / turns
        await gateway.idle()
        await gateway.terminate()
    return cost * 1e6


def _conversing(names, turns, times=1):
    async def load(world, port):
        return sum([len(await world.converse(port, names, turns=turns)) for _ in range(times)])

    return load


async def _by_stored_sessions(store, options, turns):
    sizes = (10_000 // options.shrink, 100_000 // options.shrink)
    costs = defaultdict(list)
    async with _filled_sites(store, sizes) as sites:
        for size in alternately(sizes, options.rounds):
            costs[size].append(await _cost(sites[size], _conversing(chats(100), turns // 100)))
    return costs


async def _by_active_sessions(store, options, turns):
    """Each chat has a connection, so the few connect again until they have made as many."""
    costs = defaultdict(list)
    for size in alternately((100, 1000), options.rounds):
        async with new_site(store) as site:
            await _fill(site, chats(size))
            load = _conversing(chats(size), turns // 1000, times=1000 // size)
            costs[size].append(await _cost(site, load))
    return costs


async def _by_history(store, options, turns):
    """The agent is sent its default of 20 turns, and the store keeps at most 200."""
    costs = defaultdict(list)
    for size in alternately((20, 200), options.rounds):
        async with new_site(store) as site:
            await _fill(site, names := chats(turns // 10), history=size)
            with_history = {"default": {"history": None}}
            costs[size].append(await _cost(site, _conversing(names, 10), agents=with_history))
    return costs


async def _by_backlog(store, options, turns):
    """Inboxes are filled while the agent holds its calls, and then worked off."""
    names = chats(turns // 100)

    def backlog_of(size):
        async def load(world, port):
            for _ in range(100 // size):
                world.hold()
                answers = await world.flood(port, names, each=size)
                world.release()
                await asyncio.gather(*answers)
            return turns

        return load

    costs = defaultdict(list)
    for size in alternately((10, 100), options.rounds):
        async with new_site(store) as site:
            costs[size].append(await _cost(site, backlog_of(size)))
    return costs


_GROWTHS = {
    "stored sessions": _by_stored_sessions,
    "active sessions": _by_active_sessions,
    "turns of history": _by_history,
    "messages in each inbox": _by_backlog,
}


async def growth(options):
    turns = 1000 if options.quick else 3000
    for store, (what, measure) in itertools.product(options.stores, _GROWTHS.items()):
        costs = await measure(store, options, turns)
        (few, many), (ratio, small, large) = costs, _ratio(costs)
        title = f"CPU time per turn, {many:,} {what} against {few:,}, {STORES[store]}"
        yield Row(title, ratio, "{:.2f}x", f"{large:,.0f} µs against {small:,.0f} µs", at_most=1.2)
