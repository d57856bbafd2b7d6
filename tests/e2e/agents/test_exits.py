"""A python agent that calls `sys.exit`, in the real command and in a program that embeds it."""

import sys

import pytest

from tests.e2e.harness import WEBHOOK, GatewayProcess

AGENT = """
import argparse, asyncio, sys

def parse():
    argparse.ArgumentParser().parse_args(["--bad"])

async def tool():
    parse()

async def interrupted():
    raise KeyboardInterrupt

async def nested():
    async with asyncio.TaskGroup() as group:
        group.create_task(tool())

async def answer(request):
    match request.text:
        case "gather":
            await asyncio.gather(tool(), asyncio.sleep(0))
        case "thread":
            await asyncio.gather(asyncio.to_thread(parse))
        case "nested":
            await asyncio.wait_for(nested(), 60)
        case "interrupt":
            await interrupted()
        case "interrupt a task":
            await asyncio.create_task(interrupted())
        case "unawaited":
            await asyncio.wait([asyncio.create_task(tool())])
        case "callback":
            asyncio.get_running_loop().call_soon(sys.exit, 2)
    yield "still here"
"""
PROGRAM = """
import asyncio
from turnkeeper import Config, Gateway

async def main():
    async with Gateway(Config.load("turnkeeper.toml")) as gateway:
        await gateway.wait()

asyncio.run(main())
"""
SETTINGS = {
    "agents": {"default": {"type": "python", "target": "exiting:answer"}},
    "adapters": {"api": WEBHOOK},
}


class Program(GatewayProcess):
    def command(self):
        super().command()
        return [sys.executable, "-c", PROGRAM]


@pytest.fixture(autouse=True)
def _agent(tmp_path):
    (tmp_path / "exiting.py").write_text(AGENT)


@pytest.mark.parametrize("kind", [GatewayProcess, Program])
async def test_an_exit_costs_one_turn(tmp_path, kind):
    async with kind(tmp_path, SETTINGS) as gateway:
        for way in ("gather", "thread", "nested", "interrupt", "interrupt a task"):
            assert (await gateway.ask(way, way, chat=way))[0] == "failed"
        reasons = [entry.reason for entry in await gateway.timeline("gather")]
        assert "the agent raised SystemExit" in reasons
        assert await gateway.ask("last", "unawaited") == ("answered", ["still here"])


async def test_an_exit_outside_any_task_does_not_pass_for_a_bad_config(tmp_path):
    async with GatewayProcess(tmp_path, SETTINGS) as gateway:
        await gateway.post("m1", "callback")
        assert await gateway.exited() == 1
        assert "an agent or adapter ended the process" in gateway.output
