import gc
import os

# Or a developer's own collector would get the tests' traces.
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]


def pytest_collection_finish():
    """The frameworks that tests import are millions of objects, for no collection to walk again."""
    gc.freeze()
