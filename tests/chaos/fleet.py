"""Three real replicas on a Redis with Sentinel, and a real host, over links that can be cut."""

import asyncio
import shutil
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.bench.rig.process import QuietProcess
from tests.chaos.health import HealthWatch
from tests.e2e.harness import TURNKEEPER, WEBHOOK
from tests.e2e.host.hosts import TOKEN
from tests.fakes.proxy import Proxy
from tests.fakes.redis.sentinel import SERVICE, RedisSentinel
from tests.fakes.redis.server import wait_until
from tests.upgrade.release import TreeProcess
from turnkeeper import Config
from turnkeeper.app import store_for
from turnkeeper.core.record.codec import decode_timeline

REPLICAS = 3
LEASE = 2
"""Long enough for peers to miss a dead replica's connection first, and short enough to outwait."""
_DRAIN = 0.2
_NO_FAILOVER = 60
_QUICK_FAILOVER = 0.4


class Redis(RedisSentinel):
    """One replica, which `wait_replicas = 1` covers, and one sentinel, so that no vote is split.

    The sentinel is patient unless a failover is wanted, so that a restart is only a restart.
    """

    def __init__(self, folder):
        durable = ("--appendfsync", "always", "--auto-aof-rewrite-min-size", "8mb")
        super().__init__(folder, *durable, replicas=1, sentinels=1, down_after=_NO_FAILOVER)

    def kill_and_restart(self):
        self.primary.kill()
        self.primary.follows = None
        self.primary.start()
        self._recover()

    def drop_subscribers(self):
        self.primary.command("CLIENT", "KILL", "TYPE", "pubsub")

    def fail_over(self):
        self.primary.kill()
        self._down_after_silence_of(_QUICK_FAILOVER)
        self.wait_for_new_primary()
        self._down_after_silence_of(_NO_FAILOVER)
        self._recover()

    def _down_after_silence_of(self, seconds):
        setting = ("down-after-milliseconds", int(seconds * 1000))
        self.sentinels[0].command("SENTINEL", "SET", SERVICE, *setting)

    def _recover(self):
        """Until it has copied the primary and rewritten its file, a replica protects nothing."""
        self.restore_replicas()

        def is_safe():
            info = self.replicas[0].command("INFO")
            rewriting = info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]
            return info["master_link_status"] == "up" and not rewriting

        wait_until(is_safe, "the replica to be on disk")


class _SentinelProxy(Proxy):
    """Names each server by its proxy's port, or a replica would go round its link."""

    def __init__(self, target_port, ports):
        super().__init__(target_port)
        self._ports = ports

    async def _pass_replies(self, replies, link):
        await super()._pass_replies(_Renaming(replies, self._ports), link)


class _Renaming:
    def __init__(self, reader, ports):
        self._reader = reader
        self._ports = {_bulk(real): _bulk(proxy) for real, proxy in ports.items()}

    async def read(self, size):
        data = await self._reader.read(size)
        for real, proxy in self._ports.items():
            data = data.replace(real, proxy)
        return data


def _bulk(port):
    return b"$4\r\nport\r\n$%d\r\n%d\r\n" % (len(str(port)), port)


async def cut(proxies, seconds):
    for proxy in proxies:
        proxy.cut()
    await asyncio.sleep(seconds)
    for proxy in proxies:
        proxy.restore()


class Link:
    """All of one replica's ways to Redis."""

    def __init__(self, sentinel, servers):
        self.url = f"redis+sentinel://127.0.0.1:{sentinel.port}/{SERVICE}"
        self.in_use = asyncio.Lock()
        self.servers = servers
        """The proxies, by their server's port."""
        self.proxies = [sentinel, *servers.values()]


class Replica(TreeProcess):
    def __init__(self, folder, settings, link):
        super().__init__(folder, settings | {"store": link.url})
        self.link = link
        self.in_use = asyncio.Lock()
        """Held by a fault. A replica that is not running outside one has died of itself."""

    async def start(self):
        await super().start("/livez", poll=0.05)


class Host(QuietProcess):
    def __init__(self, folder, settings):
        super().__init__(folder, settings)
        self.configure(agents={"hosted": {"host": self.url}})
        self.proxy = Proxy(self.port)
        """Every replica's way to it."""
        self.in_use = asyncio.Lock()

    def command(self):
        super().command()  # It writes the config.
        return [TURNKEEPER, "host", "hosted"]

    async def start(self):
        await super().start("/livez", poll=0.05)


class Fleet:
    def __init__(self, folder, agent, platform, retention, checker):
        self.agent = agent
        self.platform = platform
        self.redis = Redis(folder / "redis")
        self.redis_in_use = asyncio.Lock()
        self.lasting_fault = asyncio.Lock()
        self.replicas = []
        self.host = None
        self.witness = None
        self.health = HealthWatch(self.replicas, checker)
        self._folder = folder
        self._settings = {
            "wait_replicas": 1,
            "recovery": {"lease": LEASE, "drain": _DRAIN},
            "turns": {"retention": retention},
            "agents": {"default": {"type": "http", "url": agent.url}},
            "adapters": {"api": {**WEBHOOK, "reply_url": platform.url}},
        }

    @property
    def processes(self):
        return [*self.replicas, self.host] if self.host else self.replicas

    def add_steps(self, witness, routes):
        """One agent with steps, as "steps" inside the replicas and as "hosted" in a host."""
        self.witness = witness
        agent = {"type": "python", "target": "stepping:answer"}
        self._settings["agents"] |= {"steps": agent, "hosted": agent | {"host_token": TOKEN}}
        self._settings["adapters"]["api"]["routes"] = routes

    @asynccontextmanager
    async def running(self, prepare):
        async with AsyncExitStack() as stack:
            if self.witness:
                await stack.enter_async_context(self.witness)
                await self._add_host(stack)
            await stack.enter_async_context(self.agent)
            await stack.enter_async_context(self.platform)
            stack.enter_context(self.redis)
            for number in range(REPLICAS):
                link = await self._link(stack)
                replica = Replica(self._folder / f"replica-{number}", self._settings, link)
                stack.push_async_callback(replica.close)
                prepare(replica, number)
                self.replicas.append(replica)
            async with asyncio.TaskGroup() as starts:
                for process in self.processes:
                    if self.witness:
                        shutil.copy(Path(__file__).with_name("stepping.py"), process.folder)
                        (process.folder / "witness").write_text(self.witness.url)
                    starts.create_task(process.start())
            yield

    async def _add_host(self, stack):
        self.host = Host(self._folder / "host", self._settings)
        stack.push_async_callback(self.host.close)
        proxy = await stack.enter_async_context(self.host.proxy)
        self._settings["agents"]["hosted"]["host"] = f"http://127.0.0.1:{proxy.port}"

    @asynccontextmanager
    async def redis_full(self):
        async with self.redis_in_use:
            await asyncio.to_thread(self.redis.primary.command, "CONFIG", "SET", "maxmemory", 1)
            yield
            await asyncio.to_thread(self.redis.primary.command, "CONFIG", "SET", "maxmemory", 0)

    async def _link(self, stack):
        enter = stack.enter_async_context
        servers = {server.port: await enter(Proxy(server.port)) for server in self.redis.servers}
        ports = {port: proxy.port for port, proxy in servers.items()}
        return Link(await enter(_SentinelProxy(self.redis.sentinels[0].port, ports)), servers)

    async def timeline(self, message_id):
        """For the report of a violation. The checker never sees the store."""
        settings = self._settings | {"store": self.redis.url, "wait_replicas": 0}
        store = store_for(Config.from_dict(settings, folder=self._folder))
        await store.open()
        try:
            records = await store.find(f"id:{message_id}", 1)
        finally:
            await store.close()
        return decode_timeline(records[0].entries) if records else []
