import gc
import os
from functools import cache

import pytest

from turnkeeper.config import plugins

# Or a developer's own collector would get the tests' traces.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]

_entry_points = cache(plugins.entry_points)


def pytest_collection_finish():
    """The frameworks that tests import are millions of objects, for no collection to walk again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def entry_points_read_once(monkeypatch):
    """Loading a config reads the metadata of every installed package, and no test adds one."""
    monkeypatch.setattr(plugins, "entry_points", _entry_points)
