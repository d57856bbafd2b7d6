"""Turns a second and idle latency, against a bare relay and that relay on two job queues."""

import asyncio
import signal
import sys
import time
from collections import defaultdict
from contextlib import asynccontextmanager, nullcontext
from statistics import median
from typing import NamedTuple

from tests.bench.rig.sites import STORES, new_site
from tests.bench.rig.tools import tool
from tests.bench.rig.world import chats
from tests.bench.table import Row, alternately
from tests.upgrade.release import released_tree

RELEASED = {f"released-{store}": store for store in STORES}
"""The released commit on each store."""
CONTENDERS = {
    "bare": "bare relay",
    **STORES,
    **{name: f"the release on {STORES[store]}" for name, store in RELEASED.items()},
    "arq": "arq",
    "saq": "SAQ",
}
_CHATS = chats(100)
_LEAST_SHARE = {"redis": 0.55, "sqlite": 0.5}
_MOST_LATENCY = {"redis": 2.5, "sqlite": 3.5}
# Long enough for the last turn's writes to end, and out of step with arq's polling.
_IDLE_PAUSE = 0.0073
_PROFILE_FORMATS = {".svg": "flamegraph", ".json": "speedscope"}


class Speed(NamedTuple):
    turns: float
    own_cpu: float
    redis_cpu: float
    world_cpu: float


@asynccontextmanager
async def _running(contender):
    """Started afresh for each round, so that no contender polls during another's."""
    on_redis = RELEASED.get(contender, contender) not in ("bare", "sqlite")
    async with new_site("redis" if on_redis else None) as site:
        if contender in RELEASED:
            process = site.gateway(tree=released_tree())
        else:
            process = site.gateway() if contender in STORES else site.relay(contender)
        async with process:
            await site.world.converse(process.port, _CHATS, turns=5)
            yield site, process


@asynccontextmanager
async def _profiled(pid, output):
    form = _PROFILE_FORMATS.get(output.suffix, "raw")
    options = f"record --pid {pid} --rate 250 --nonblocking --format {form} --output".split()
    spy = await asyncio.create_subprocess_exec(tool("py-spy"), *options, output, stdout=sys.stderr)
    try:
        yield
    finally:
        if spy.returncode is None:
            spy.send_signal(signal.SIGINT)
        assert await spy.wait() == 0, "py-spy could not record"


async def _speed(contender, seconds, profile):
    async with (
        _running(contender) as (site, process),
        _profiled(process.pid, profile) if profile else nullcontext(),
    ):
        before = (*site.cpu_seconds(process), time.process_time())
        began = time.perf_counter()
        turns = len(await site.world.converse(process.port, _CHATS, seconds=seconds))
        took = time.perf_counter() - began
        after = (*site.cpu_seconds(process), time.process_time())
    return Speed(turns / took, *((b - a) / turns * 1e6 for a, b in zip(before, after, strict=True)))


def _against_bare(figures):
    """Each contender's median ratio to the bare relay of the same round."""
    if "bare" not in figures:
        return {}
    return {
        name: median(ours / bare for ours, bare in zip(rounds, figures["bare"], strict=True))
        for name, rounds in figures.items()
    }


def _others(ratios, form):
    others = [name for name in (*RELEASED, "arq", "saq") if name in ratios]
    return ", ".join(f"{CONTENDERS[name]} {form.format(ratios[name])}" for name in others)


async def throughput(options):
    speeds = defaultdict(list)
    for name in alternately(options.contenders, options.rounds):
        speeds[name].append(await _speed(name, options.seconds, options.profile))
    rates = {name: [speed.turns for speed in rounds] for name, rounds in speeds.items()}
    shares = _against_bare(rates)
    for store in filter(shares.__contains__, STORES):
        measure = f"Turns/s as a share of the bare relay, {STORES[store]}"
        yield Row(measure, shares[store], "{:.2f}", _others(shares, "{:.2f}"), _LEAST_SHARE[store])
    for name, store in RELEASED.items():
        if name in rates and store in rates:
            ratios = [ours / theirs for ours, theirs in zip(rates[store], rates[name], strict=True)]
            measure = f"Turns/s against the release, {STORES[store]}"
            spread = f"rounds from {min(ratios):.2f} to {max(ratios):.2f}"
            yield Row(measure, median(ratios), "{:.2f}", spread)
    for name, rounds in rates.items():
        spread = f"rounds from {min(rounds):,.0f} to {max(rounds):,.0f}"
        yield Row(f"Turns/s, {CONTENDERS[name]}", median(rounds), "{:,.0f}", spread)
    for name, rounds in speeds.items():
        speed = Speed(*map(median, zip(*rounds, strict=True)))
        redis = f"redis-server {speed.redis_cpu:,.0f} µs, " if speed.redis_cpu else ""
        others = f"{redis}load generator {speed.world_cpu:,.0f} µs"
        yield Row(f"Own CPU time per turn, {CONTENDERS[name]}", speed.own_cpu, "{:,.0f} µs", others)


async def latency(options):
    """From the post of a message to the arrival of its answer, one turn at a time."""
    medians = defaultdict(list)
    for name in alternately(options.contenders, options.rounds):
        async with _running(name) as (site, process):
            latencies = await site.world.converse(
                process.port, _CHATS[:1], seconds=options.seconds / 2, pause=_IDLE_PAUSE
            )
        medians[name].append(median(latencies))
    ratios = _against_bare(medians)
    for store in filter(ratios.__contains__, STORES):
        measure = f"Median idle latency against the bare relay, {STORES[store]}"
        others = _others(ratios, "{:.1f}x")
        yield Row(measure, ratios[store], "{:.1f}x", others, at_most=_MOST_LATENCY[store])
    for name, rounds in medians.items():
        yield Row(f"Median idle latency, {CONTENDERS[name]}", median(rounds) * 1000, "{:.2f} ms")
