import pytest

from turnkeeper.store import limits
from turnkeeper.store.redis import scripts, topologies


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not pass for a store that is down."""
    monkeypatch.setattr(limits, "DEADLINE", 60)
    monkeypatch.setattr(scripts, "WAIT_MILLISECONDS", 30_000)
    monkeypatch.setattr(topologies, "_ASKING", dict.fromkeys(topologies._ASKING, 30))
