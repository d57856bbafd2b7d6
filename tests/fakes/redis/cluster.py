"""A real Redis Cluster on loopback. It needs Redis 7, to choose the port of its bus."""

from pathlib import Path

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tests.fakes.redis.server import RedisServer, reserve_port, url_of, wait_until


def slot_of(namespace):
    return key_slot(namespace.encode())


class _Node(RedisServer):
    def __init__(self, directory, *extra_args, **options):
        self.bus_port = reserve_port(self)
        cluster = ["--cluster-enabled", "yes", "--cluster-port", self.bus_port]
        announced = ["--cluster-announce-ip", "127.0.0.1"]
        super().__init__(directory, *cluster, *announced, *extra_args, **options)

    @property
    def id(self):
        return self.command("CLUSTER", "MYID")

    def primary_port(self, slot):
        ranges = self.command("CLUSTER", "SLOTS")
        return next((node[1] for first, last, node, *_ in ranges if first <= slot <= last), None)

    def is_settled(self, nodes):
        lines = self.command("CLUSTER", "NODES").splitlines()
        knows_all = sum(b"handshake" not in line and b"fail" not in line for line in lines) == nodes
        return knows_all and b"cluster_state:ok" in self.command("CLUSTER", "INFO")


class RedisCluster:
    """Three primaries, each with `replicas`. `extra_args` and `options` go to every server.

    Every method blocks. `down_after` is the silence, in seconds, that starts a failover.
    """

    def __init__(self, directory, *extra_args, replicas=1, down_after=2, **options):
        timeout = ["--cluster-node-timeout", int(down_after * 1000)]
        self.servers = [
            _Node(Path(directory) / f"node-{n}", *timeout, *extra_args, **options)
            for n in range(3 * (replicas + 1))
        ]
        self._replicas = replicas

    @property
    def url(self):
        return self.url_for(None)

    def url_for(self, login):
        return url_of(self.servers[:3], "+cluster", login=login)

    def __enter__(self):
        try:
            self._form()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()

    def primary_of(self, namespace):
        """Waits until the nodes that are running agree on one of themselves."""

        def agreed():
            running = [server for server in self.servers if server.is_running]
            ports = {server.primary_port(slot_of(namespace)) for server in running}
            return next((server for server in running if ports == {server.port}), None)

        return wait_until(agreed, "the nodes to agree on a primary")

    def fail_over(self, namespace):
        """Kill a namespace's primary, wait for its successor, and bring it back as a replica."""
        old = self.primary_of(namespace)
        old.kill()
        new = self.primary_of(namespace)
        old.start()
        wait_until(lambda: new.has_replicas(self._replicas), "the replicas")
        self._settle()

    def _form(self):
        primaries, replicas = self.servers[:3], self.servers[3:]
        for n, server in enumerate(self.servers):
            server.start()
            server.command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for n, primary in enumerate(primaries):
            first, end = (REDIS_CLUSTER_HASH_SLOTS * k // 3 for k in (n, n + 1))
            primary.command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for n, server in enumerate(self.servers):
            for other in self.servers[:n]:
                server.command("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        self._settle()
        for n, replica in enumerate(replicas):
            replica.command("CLUSTER", "REPLICATE", primaries[n % 3].id)
        wait_until(lambda: all(p.has_replicas(self._replicas) for p in primaries), "the replicas")
        wait_until(self._all_know_the_replicas, "news of the replicas to spread")

    def _all_know_the_replicas(self):
        counts = {server.command("CLUSTER", "NODES").count(b"slave") for server in self.servers}
        return counts == {3 * self._replicas}

    def _settle(self):
        nodes = len(self.servers)
        wait_until(lambda: all(node.is_settled(nodes) for node in self.servers), "the cluster")
