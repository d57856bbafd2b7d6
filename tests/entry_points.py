"""Each config that is loaded reads the metadata of every installed package. No test adds one."""

from functools import cache

import pytest

from turnkeeper.config import plugins

_entry_points = cache(plugins.entry_points)


@pytest.fixture(autouse=True)
def entry_points_read_once(monkeypatch):
    monkeypatch.setattr(plugins, "entry_points", _entry_points)
