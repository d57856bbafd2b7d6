"""A wheel, and an install from a git URL, each do the main job from outside the checkout."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.e2e.behaviours import held_at_first
from tests.e2e.harness import GatewayProcess
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.redis.server import RedisServer
from tests.fakes.telegram import FakeTelegram

ROOT = Path(__file__).parents[2]
LARGEST_INSTALL = 80 * 1000**2


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The `turnkeeper` command of a fresh environment."""
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=ROOT, check=True)
        [source] = tmp_path.glob("*.whl")
    environment = tmp_path / "venv"
    venv.create(environment, with_pip=True)
    empty = size_of(environment)
    pip = [environment / "bin/pip", "install", "--quiet", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, source], check=True)
    size = size_of(environment) - empty
    sys.stdout.write(f"the install takes {size / 1000**2:.1f} MB\n")
    assert size < LARGEST_INSTALL
    return str(environment / "bin/turnkeeper")


async def test_an_installed_gateway_survives_a_kill_on_each_store(installed, tmp_path):
    class Installed(GatewayProcess):
        def command(self):
            return [installed, *super().command()[1:]]

    with RedisServer(tmp_path / "redis") as redis:
        for name, store in (("sqlite", None), ("redis", redis.url)):
            async with FakeHttpAgent(held_at_first) as agent, FakeTelegram() as telegram:
                bot = {"token": telegram.token, "base_url": telegram.url, "allow": [7]}
                settings = {
                    "store": store,
                    "agents": {"http": {"url": agent.url}},
                    "adapters": {"telegram": bot},
                }
                async with Installed(tmp_path / name, settings) as gateway:
                    telegram.user_says(7, "hello")
                    await agent.until(lambda agent=agent: agent.running)
                    await gateway.kill_and_restart()
                    await telegram.until(lambda bot=telegram: "re: hello" in bot.texts(7))
                    assert await gateway.status_of("/console") == 200
