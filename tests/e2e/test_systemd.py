"""Readiness notification, from the real process to a real datagram socket."""

import asyncio
import secrets
import signal
import socket
import sys
import time
from tempfile import TemporaryDirectory

import pytest

from tests.e2e.behaviours import held
from tests.e2e.harness import PATIENCE, GatewayProcess


class Supervisor:
    def __init__(self, channel, name):
        self.env = {"NOTIFY_SOCKET": name}
        self.channel = channel
        channel.setblocking(False)
        channel.bind(name.replace("@", "\0"))

    async def told(self):
        async with asyncio.timeout(PATIENCE):
            return await asyncio.get_running_loop().sock_recv(self.channel, 100)


@pytest.fixture
def supervisor(request):
    abstract = getattr(request, "param", "path") == "abstract"
    if abstract and sys.platform != "linux":
        pytest.skip("only Linux has abstract sockets")
    # tmp_path can be longer than a socket's address may be.
    with (
        TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
    ):
        yield Supervisor(channel, f"@{secrets.token_hex(8)}" if abstract else f"{folder}/notify")


@pytest.fixture
async def unstarted(tmp_path, settings, supervisor):
    gateway = GatewayProcess(tmp_path, settings, supervisor.env)
    yield gateway
    await gateway.close()


@pytest.mark.parametrize("supervisor", ["path", "abstract"], indirect=True)
async def test_ready_means_serving_and_stopping_comes_before_the_drain(
    unstarted, supervisor, agent
):
    gateway, agent.behaviour = unstarted, held
    gateway.configure(recovery={"drain": "1h"})
    await gateway.spawn()

    assert await supervisor.told() == b"READY=1"
    assert (await gateway.post("m1")).status == 202
    await agent.until(lambda: agent.running)
    with pytest.raises(BlockingIOError):
        supervisor.channel.recv(100)

    gateway.send_signal(signal.SIGTERM)

    assert await supervisor.told() == b"STOPPING=1"
    agent.release()
    assert await gateway.exited() == 0
    assert await gateway.outcome("m1") == "answered"


async def test_a_gateway_that_cannot_listen_never_says_ready(unstarted, supervisor, agent):
    unstarted.configure(server={"port": agent.port})
    await unstarted.spawn()

    assert await unstarted.exited() == 1
    with pytest.raises(BlockingIOError):
        supervisor.channel.recv(100)


async def test_a_socket_that_is_gone_costs_only_a_warning(run, tmp_path):
    gateway = await run(env={"NOTIFY_SOCKET": str(tmp_path / "gone")})

    [warning] = await gateway.logged("could not notify systemd")

    assert warning["state"] == "READY"
    assert await gateway.ask("m1", "hi") == ("answered", ["re: hi"])


async def test_a_reload_is_announced_and_ends_in_ready_even_if_it_fails(unstarted, supervisor):
    await unstarted.spawn()
    await supervisor.told()
    (unstarted.folder / "turnkeeper.toml").unlink()
    asked_at = time.monotonic_ns() // 1000
    unstarted.send_signal(signal.SIGHUP)

    state, _, began_at = (await supervisor.told()).partition(b"\nMONOTONIC_USEC=")
    assert state == b"RELOADING=1"
    assert asked_at <= int(began_at) <= time.monotonic_ns() // 1000
    assert await supervisor.told() == b"READY=1"
    assert (await unstarted.health())["status"] == "degraded"
