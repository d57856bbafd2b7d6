"""A real primary, its replicas and their sentinels, all on loopback.

with RedisSentinel(tmp_path) as redis:
    settings = {"store": redis.url, "wait_replicas": 1}
    await asyncio.to_thread(redis.fail_over)
"""

import secrets
from pathlib import Path

from tests.fakes.redis.server import RedisServer, url_of, wait_until

SERVICE = "main"


class _Sentinel(RedisServer):
    def __init__(self, directory, *extra_args, **options):
        super().__init__(directory, *extra_args, **options)
        self.id = secrets.token_hex(20)

    def configure(self, lines):
        self._directory.mkdir(parents=True, exist_ok=True)
        text = "".join(f"sentinel {line}\n" for line in [f"myid {self.id}", *lines])
        (self._directory / "sentinel.conf").write_text(text)

    def _arguments(self):
        return [self._directory / "sentinel.conf", "--sentinel", *self._network()]

    def primary_port(self):
        """None while it has doubts, or is in the middle of a failover."""
        reply = self.command("SENTINEL", "MASTER", SERVICE)
        state = dict(zip(reply[::2], reply[1::2], strict=True))
        return int(state[b"port"]) if state[b"flags"] == b"master" else None


class RedisSentinel:
    """`extra_args` go to the servers that hold data, and `options` to each `RedisServer`.

    Every method blocks. `down_after` is the silence, in seconds, that starts a failover.
    """

    def __init__(self, directory, *extra_args, replicas=2, sentinels=3, down_after=1, **options):
        folder = Path(directory)
        self.servers = [
            RedisServer(folder / f"redis-{n}", *extra_args, **options) for n in range(replicas + 1)
        ]
        self.sentinels = [_Sentinel(folder / f"sentinel-{n}", **options) for n in range(sentinels)]
        self.primary = self.servers[0]
        self._down_after = down_after

    @property
    def url(self):
        return self.url_for(None)

    def url_for(self, login, **options):
        if self.primary.password:
            options = {"sentinel_password": self.primary.password} | options
        return url_of(self.sentinels, "+sentinel", f"/{SERVICE}", login, **options)

    @property
    def replicas(self):
        return [server for server in self.servers if server is not self.primary]

    def __enter__(self):
        try:
            self.primary.start()
            self.restore_replicas()
            for sentinel in self.sentinels:
                sentinel.configure(self._settings_of(sentinel))
                sentinel.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in (*self.sentinels, *self.servers):
            server.kill()

    def fail_over(self):
        """Kill the primary, wait for its successor, and bring it back as a replica."""
        self.primary.kill()
        self.wait_for_new_primary()
        self.restore_replicas()

    def wait_for_new_primary(self):
        def successor():
            ports = {each.primary_port() for each in self.sentinels if each.is_running}
            return next((server for server in self.replicas if ports == {server.port}), None)

        self.primary = wait_until(successor, "the sentinels to agree on a new primary")

    def restore_replicas(self):
        """Start those that are down, and wait until all follow the primary."""
        for replica in self.replicas:
            replica.follows = self.primary
            replica.start()
        wait_until(lambda: self.primary.has_replicas(len(self.replicas)), "the replicas")

    def _settings_of(self, sentinel):
        quorum = len(self.sentinels) // 2 + 1
        yield "announce-ip 127.0.0.1"
        yield f"monitor {SERVICE} 127.0.0.1 {self.primary.port} {quorum}"
        yield f"down-after-milliseconds {SERVICE} {int(self._down_after * 1000)}"
        yield f"failover-timeout {SERVICE} 3000"
        if self.primary.password:
            yield f"auth-pass {SERVICE} {self.primary.password}"
        # Told, since finding each other takes them seconds.
        for replica in self.replicas:
            yield f"known-replica {SERVICE} 127.0.0.1 {replica.port}"
        for other in self.sentinels:
            if other is not sentinel:
                yield f"known-sentinel {SERVICE} 127.0.0.1 {other.port} {other.id}"
