import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.agents.frameworks.matrix import NO_TRACING
from tests.fakes.scripted_model import ScriptedModel

ROOT = Path(__file__).parents[4]


@contextmanager
def served(app, folder=ROOT, **env):
    """Under uvicorn, in a process of its own. Its port takes connections from the start."""
    env |= NO_TRACING
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--fd", str(listener.fileno()), "--lifespan", "off", "--log-level", "warning"]
        process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", app, *options],
            cwd=folder,
            env={"PATH": os.environ["PATH"], **env},
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def servers():
    with served("tests.e2e.agents.ag_ui.servers:app") as url:
        yield url


@pytest.fixture
async def model():
    async with ScriptedModel() as fake:
        yield fake
    assert not fake.refused
