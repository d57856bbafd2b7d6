"""A real redis-server on a free loopback port."""

import os
import shutil
import socket
import subprocess
import time
import weakref
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

START_DEADLINE = 30


def free_port():
    """Kept until this process ends, or another test's server could come to answer on it."""
    return reserve_port(free_port)


def reserve_port(holder):
    """A port that a server can bind, and that nobody else is given while `holder` lives."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    weakref.finalize(holder, reservation.close)
    return reservation.getsockname()[1]


def installed(program):
    path = shutil.which(program)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{program} is not installed")
    return path


def wait_until(condition, what, patience=90):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def url_of(servers, topology="", path="", login=None, **options):
    """`login` is "user:password", and is by default the servers' own."""
    first = servers[0]
    login = login or (first.password and f":{first.password}")
    query = urlencode((first.tls.client_options if first.tls else {}) | options, quote_via=quote)
    return "".join(
        [
            f"{'rediss' if first.tls else 'redis'}{topology}://",
            f"{login}@" if login else "",
            ",".join(f"127.0.0.1:{server.port}" for server in servers),
            path,
            f"?{query}" if query else "",
        ]
    )


class RedisServer:
    """Keeps its data, in an append-only file, and its port from one start to the next.

    With `tls`, a `Certificates`, it speaks only TLS and asks clients for a certificate.
    """

    def __init__(self, directory, *extra_args, program="redis-server", tls=None, password=None):
        self._program = installed(program)
        self._directory = Path(directory)
        self._extra_args = [str(arg) for arg in extra_args]
        self._process = None
        self.port = reserve_port(self)
        self.tls = tls
        self.password = password
        self.follows = None
        """The server that it starts as a replica of."""

    @property
    def url(self):
        return self.url_for(None)

    def url_for(self, login):
        return url_of([self], path="/0", login=login)

    @property
    def is_running(self):
        return self._process is not None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, *, wait=True):
        """Returns once the server has loaded its data, unless told not to wait."""
        if self._process is not None:
            return
        self._directory.mkdir(parents=True, exist_ok=True)
        log = self._directory / "redis.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self._program, *map(str, self._arguments())], stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_DEADLINE
        while wait and not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                pytest.fail(f"Redis did not start:\n{log.read_text()}")
            time.sleep(0.01)

    def _arguments(self):
        arguments = [*self._network(), "--appendonly", "yes", "--save", ""]
        arguments += ["--replica-announce-ip", "127.0.0.1", "--repl-diskless-sync-delay", 0]
        if self.password:
            arguments += ["--masterauth", self.password]
        if self.follows:
            arguments += ["--replicaof", "127.0.0.1", self.follows.port]
        return arguments + self._extra_args

    def _network(self):
        arguments = ["--bind", "127.0.0.1", "--dir", self._directory]
        if self.password:
            arguments += ["--requirepass", self.password]
        if self.tls:
            return [*arguments, "--port", 0, "--tls-port", self.port, *self.tls.server_arguments]
        return [*arguments, "--port", self.port]

    def send_signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def stop(self):
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(10)
            finally:
                self.kill()

    def command(self, *args):
        """Runs one command on a connection of its own."""
        tls = {"ssl": True, **self.tls.client_options} if self.tls else {}
        options = {"protocol": 2, "socket_timeout": 10, "retry": Retry(NoBackoff(), 0), **tls}
        with redis.Redis("127.0.0.1", self.port, password=self.password, **options) as client:
            return client.execute_command(*args)

    def cut_off_replicas(self):
        """Replication stops until a restart. Clients notice nothing."""
        self.command("ACL", "SETUSER", "default", "-psync", "-sync")
        self.command("CLIENT", "KILL", "TYPE", "replica")

    def has_replicas(self, count):
        """Whether this many have finished their first synchronisation."""
        links = self.command("INFO", "replication").values()
        return sum(isinstance(link, dict) and link["state"] == "online" for link in links) >= count

    def _ready(self):
        try:
            return self.command("PING")
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False
