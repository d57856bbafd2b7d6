"""Teams under the conformance suite."""

import pytest

from tests.fakes.teams import TeamsDriver
from turnkeeper.testing import ChatConformance
from turnkeeper_adapters.chat.teams import adapter


@pytest.fixture(autouse=True)
def _quick_previews(monkeypatch):
    monkeypatch.setattr(adapter, "_INTERVAL", 0.05)
    monkeypatch.setattr(adapter.TeamsAdapter, "edit_interval", 0.05)


class TestTeams(ChatConformance):
    driver_class = TeamsDriver
    tells_time = True
    tells_order = True
