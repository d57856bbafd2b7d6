"""How soon cut turns are running again. The agent holds its calls, so that turns stay open."""

import asyncio
import signal
import time
from collections import Counter
from statistics import median

from tests.bench.rig.sites import STORES, new_site
from tests.bench.rig.world import chats
from tests.bench.table import Row
from tests.e2e.harness import EmbeddedGateway
from tests.upgrade.release import THIS_TREE, released_tree
from turnkeeper.config.tables import Recovery

_TURNS_MOVED = 100
_WRITES = ("accept", "commit", "retire", "hand_back", "put_file", "put_state", "erase", "unlock")
"""The store's other writes, `renew`, `claim` and `lock`, are made by timers, turns or none."""


async def _open_turns(site, gateway, count, prefix="c"):
    site.world.hold()
    answers = await site.world.flood(gateway.port, chats(count, prefix))
    await site.world.holding(count)
    site.world.hold()
    return answers


async def _seconds_to_move(number, tree=THIS_TREE, **recovery):
    """From a signal to one replica, until the last of its turns is running on another."""
    async with (
        new_site("redis") as site,
        site.gateway("first", tree, recovery=recovery) as first,
        site.gateway("second", tree, recovery=recovery),
    ):
        # Whoever accepts a message runs it, and by then each has renewed and seen the other.
        await asyncio.sleep(2.1)
        await _open_turns(site, first, _TURNS_MOVED)
        signalled = time.perf_counter()
        first.send_signal(number)
        return await site.world.holding(_TURNS_MOVED) - signalled


async def takeover(options):
    times = [await _seconds_to_move(signal.SIGKILL) for _ in range(options.rounds)]
    released = await _seconds_to_move(signal.SIGKILL, released_tree())
    measure = f"SIGKILL, to {_TURNS_MOVED} turns running on another replica"
    others = f"slowest round {max(times):.2f} s; the release {released:.2f} s"
    yield Row(measure, median(times), "{:.2f} s", others, at_most=1)


async def drain(options):
    wait = 1 if options.quick else Recovery().drain
    times = [await _seconds_to_move(signal.SIGTERM, drain=wait) for _ in range(options.rounds)]
    measure = f"SIGTERM, end of drain to {_TURNS_MOVED} turns running on another replica"
    others = f"drain {wait:g} s; slowest round {max(times) - wait:.2f} s"
    yield Row(measure, median(times) - wait, "{:.2f} s", others, at_most=1)


async def _seconds_to_resume(site, gateway, answers):
    """From the exec that follows a SIGKILL, until the agent has every turn again."""
    await gateway.kill()
    began = time.perf_counter()
    await gateway.spawn()
    resumed = await site.world.holding(len(answers))
    return resumed - began


async def restart(options):
    for store in options.stores:
        times = []
        async with new_site(store) as site, site.gateway() as gateway:
            for number in range(options.rounds):
                answers = await _open_turns(site, gateway, 1, f"r{number}c")
                times.append(await _seconds_to_resume(site, gateway, answers))
                site.world.release()
                await asyncio.gather(*answers)
        measure = f"After SIGKILL, exec to the agent working again, {STORES[store]}"
        yield Row(measure, median(times), "{:.2f} s", f"slowest {max(times):.2f} s", at_most=1.5)


async def _resume_many(store, tree, turns):
    """The seconds that it takes, and the most memory before or after, in MB."""
    limit = {"max_concurrent": turns}
    async with (
        new_site(store) as site,
        site.gateway(tree=tree, turns=limit, agents={"default": limit}) as gateway,
    ):
        answers = await _open_turns(site, gateway, turns)
        await asyncio.sleep(1)  # Until every mark is written out.
        before = gateway.rss
        return await _seconds_to_resume(site, gateway, answers), max(before, gateway.rss) / 1e6


async def in_flight(options):
    """One round, since the figures are long and steady."""
    turns = 10_000 // options.shrink
    for store in options.stores:
        seconds, size = await _resume_many(store, THIS_TREE, turns)
        took, had = await _resume_many(store, released_tree(), turns)
        title = f"{turns:,} turns in flight, {STORES[store]}"
        yield Row(f"{title}: RSS", size, "{:.0f} MB", f"the release {had:.0f} MB", at_most=400)
        measure = f"{title}: exec to all resumed"
        yield Row(measure, seconds, "{:.1f} s", f"the release {took:.1f} s", at_most=took / 2)


class _Counting:
    def __init__(self, store, calls):
        self._store = store
        self._calls = calls

    def __getattr__(self, name):
        found = getattr(self._store, name)
        if name not in _WRITES:
            return found

        def counted(*arguments, **options):
            self._calls[name] += 1
            return found(*arguments, **options)

        return counted


async def _writes_to_hand_over(store, turns):
    """Counted at the store's port, and so with the gateway inside this process."""
    calls = Counter()
    async with new_site(store) as site:
        settings = site.settings(recovery={"drain": "0s"}, log={"level": "error"})
        async with EmbeddedGateway(site.folder, settings, lambda it: _Counting(it, calls)) as own:
            await _open_turns(site, own, turns)
            calls.clear()
            await own.stop()
    return calls


async def _seconds_to_hand_over(store, turns):
    async with new_site(store) as site, site.gateway(recovery={"drain": "0s"}) as gateway:
        await _open_turns(site, gateway, turns)
        began = time.perf_counter()
        assert await gateway.terminate() == 0
        took = time.perf_counter() - began
        async with gateway.store() as kept:
            lease = await kept.join("successor", 60)
            claims = (await kept.claim("successor", {"api": turns})).claims
        handed = sum(not claim.abandoned for claim in claims)
        assert (lease.peers, handed) == (0, turns), f"{handed} turns were handed over"
    return took


async def handover(options):
    turns = 1000 // options.shrink
    for store in options.stores:
        title = f"Handing over {turns:,} turns with no drain, {STORES[store]}"
        calls = await _writes_to_hand_over(store, turns)
        named = ", ".join(f"{count} {name}" for name, count in calls.items())
        yield Row(f"{title}: store writes", calls.total(), "{:,}", named, at_most=1)
        times = [await _seconds_to_hand_over(store, turns) for _ in range(options.rounds)]
        yield Row(f"{title}: SIGTERM to exit", median(times), "{:.2f} s", at_most=1)
