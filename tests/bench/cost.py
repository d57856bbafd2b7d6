"""What one message costs Redis, with history on, beside the release."""

import asyncio
import random
from pydoc_data.topics import topics
from statistics import median

from tests.bench.rig.sites import new_site
from tests.bench.rig.world import chats
from tests.bench.table import Row
from tests.fakes.proxy import Proxy
from tests.upgrade.release import THIS_TREE, released_tree

_WITH_HISTORY = {"agents": {"default": {"history": 20}}}
_SLOW_AGENT = 0.3
_DELAY = 0.02
_PACKED_WITHIN = 3


def _prose():
    """English that does not repeat itself, 200 characters at a time."""
    text, chance = " ".join(" ".join(topics.values()).split()), random.Random(0)
    while True:
        start = chance.randrange(len(text) - 200)
        yield f"A{text[start : start + 198]}."


def _counts(redis):
    """Commands so far, those in scripts too, and the bytes that data takes."""
    info = redis.command("INFO", "everything")
    commands = sum(each["calls"] for name, each in info.items() if name.startswith("cmdstat_"))
    return commands, info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"]


async def _commands_and_bytes(tree, turns, agent_takes):
    async with new_site("redis") as site, site.gateway(tree=tree, **_WITH_HISTORY) as gateway:
        site.world.texts, site.world.agent_takes = _prose(), agent_takes
        readings = []
        for each in (2, turns):  # Sessions, scripts and connections are there after the first.
            await site.world.converse(gateway.port, chats(100), turns=each)
            await asyncio.sleep(_PACKED_WITHIN)
            await site.redis_at_rest()
            readings.append(_counts(site.redis))
    return [(after - before) / (100 * turns) for before, after in zip(*readings, strict=True)]


class _Distant(Proxy):
    delay = 0

    async def _pass_replies(self, replies, link):
        proxy = self

        class Late:
            async def read(self, size):
                data = await replies.read(size)
                await asyncio.sleep(proxy.delay)
                return data

        await super()._pass_replies(Late(), link)


async def _round_trips(tree, count):
    """How much later a reply comes when Redis is further away. No process has seen the chats."""
    async with new_site("redis") as site, _Distant(site.redis.port) as link:
        store = f"redis://127.0.0.1:{link.port}"
        async with site.gateway(tree=tree, store=store, **_WITH_HISTORY) as gateway:
            await site.world.converse(gateway.port, chats(2 * count), turns=2)
            await gateway.terminate()
            await gateway.start()
            await site.world.converse(gateway.port, chats(5, "warm"), turns=2)
            latencies = {0: [], _DELAY: []}
            for number, chat in enumerate(chats(2 * count)):
                link.delay = _DELAY * (number % 2)
                latencies[link.delay] += await site.world.converse(gateway.port, [chat], turns=1)
                await asyncio.sleep(3 * _DELAY)
    return (median(latencies[_DELAY]) - median(latencies[0])) / _DELAY


async def cost(options):
    trees, turns = (THIS_TREE, released_tree()), 100 // options.shrink
    ours, theirs = [await _round_trips(tree, 4 * options.rounds) for tree in trees]
    measure = "Round trips to Redis before a reply, in an idle session"
    yield Row(measure, ours, "{:.1f}", f"the release {theirs:.1f}", at_most=3)
    ours, theirs = [await _commands_and_bytes(tree, turns, 0) for tree in trees]
    measure = "Redis commands for a message"
    yield Row(measure, ours[0], "{:.1f}", f"the release {theirs[0]:.1f}", at_most=45)
    size = "Redis memory for a 200-character message and answer"
    yield Row(size, ours[1], "{:,.0f} B", f"the release {theirs[1]:,.0f} B", at_most=1700)
    ours, theirs = [await _commands_and_bytes(tree, turns // 2, _SLOW_AGENT) for tree in trees]
    measure += f", with an agent that takes {_SLOW_AGENT} s"
    yield Row(measure, ours[0], "{:.1f}", f"the release {theirs[0]:.1f}")
