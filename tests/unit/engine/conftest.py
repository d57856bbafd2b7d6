import asyncio

import pytest

from tests.unit.engine.clock import ScriptedLoop
from tests.unit.engine.rig import Rig


def pytest_asyncio_loop_factories(config, item):
    return {"scripted": ScriptedLoop}


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    asyncio.get_running_loop().drive_clocks(monkeypatch)
    rig = Rig(tmp_path)
    yield rig
    await rig.close()
    assert "internal error" not in rig.logged
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.fixture
def agent(rig):
    return rig.agent


@pytest.fixture
def chat(rig):
    return rig.chat
