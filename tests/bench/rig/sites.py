"""Where a contender runs: a folder, a store and a world, none shared with another contender."""

import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bench.rig.process import QuietProcess, cpu_seconds
from tests.bench.rig.tools import tool
from tests.bench.rig.world import World
from tests.e2e.harness import eventually, merged
from tests.fakes.redis.server import RedisServer
from tests.upgrade.release import THIS_TREE, TreeProcess

STORES = {"redis": "Redis", "sqlite": "SQLite"}
# A temporary folder may be in memory, where SQLite's and Redis's syncs would cost nothing.
_ON_DISK = Path(__file__).parents[3] / ".cache"


class Relay(QuietProcess):
    def __init__(self, folder, kind, urls):
        super().__init__(folder, {})
        self._python = sys.executable if kind == "bare" else tool("python")
        self._arguments = [kind, str(self.port), *urls]

    def command(self):
        return [self._python, str(Path(__file__).with_name("relay.py")), *self._arguments]


@dataclass
class Site:
    folder: Path
    world: World
    redis: RedisServer | None
    redis_pid: int | None

    def settings(self, **changes):
        return merged(self.world.settings, {"store": self.redis and self.redis.url, **changes})

    def gateway(self, name="gateway", tree=THIS_TREE, **changes):
        """With default settings and logging, but for `changes`. Entering it starts it."""
        process = TreeProcess(self.folder / name, self.settings(**changes))
        process.tree = tree
        return process

    def relay(self, kind):
        store = [self.redis.url] if self.redis else []
        return Relay(self.folder / kind, kind, [*self.world.urls, *store])

    def cpu_seconds(self, process):
        return cpu_seconds(process.pid), cpu_seconds(self.redis_pid)

    async def redis_at_rest(self):
        """Rewrite the append-only file now, or that would be charged to the turns that follow."""

        async def is_quiet():
            info = self.redis.command("INFO", "persistence")
            return not info["aof_rewrite_in_progress"] and not info["aof_rewrite_scheduled"]

        await eventually(is_quiet)
        self.redis.command("BGREWRITEAOF")
        await eventually(is_quiet)


@asynccontextmanager
async def new_site(store):
    _ON_DISK.mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_ON_DISK)))
        world = await stack.enter_async_context(World())
        redis = pid = None
        if store == "redis":
            redis = stack.enter_context(RedisServer(folder / "redis", "--appendfsync", "everysec"))
            pid = redis.command("INFO")["process_id"]
        yield Site(folder, world, redis, pid)
