import pytest

from tests.e2e.host.conftest import hosts
from tests.fakes.collector import Collector

__all__ = ["hosts"]


@pytest.fixture
async def collector(monkeypatch):
    """Gateways in the test's loop export to it. A process needs its `env`."""
    async with Collector() as receiver:
        receiver.env["OTEL_BSP_SCHEDULE_DELAY"] = "20"
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)
        yield receiver
