"""The oldest SQLite that is supported, and the series that RHEL 9 has."""

import os
import sqlite3  # noqa: F401 - so that this process has the library loaded
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.programs.conda import conda_bin
from tests.upgrade import dumps

VERSIONS = ["3.33.0", "3.34.0"]
ACCEPT_ONE = """
import asyncio, pathlib, sqlite3, sys
from turnkeeper.ports.store import Item, StoreOptions
from turnkeeper.store.sqlite import SqliteStore

async def main():
    store = SqliteStore(pathlib.Path(sys.argv[1]), StoreOptions())
    await store.check(thorough=True)
    await store.accept("", [Item(key="k", body=b"", entry=b"", label="new")], claim=False)
    print(sqlite3.sqlite_version, (await store.tally(["new"]))["new"].count)

asyncio.run(main())
"""


def on_sqlite(version, *arguments):
    """Run Python on it. Its own library follows, for the newer functions that it links to."""
    mapped = Path("/proc/self/maps").read_text().split()
    own = next((name for name in mapped if "/libsqlite3" in name), None)
    if own is None:
        pytest.skip("this Python has SQLite built in")
    old = conda_bin("sqlite", version).parent / "lib/libsqlite3.so.0"
    env = os.environ | {"LD_PRELOAD": f"{old} {own}"}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("version", VERSIONS)
def test_the_contract_holds_and_the_engine_runs(version, tmp_path):
    tests = ["tests/contract/store", "tests/unit/engine", "-k", "not redis"]
    ran = on_sqlite(version, "-m", "pytest", "-q", f"--basetemp={tmp_path}", *tests)
    assert ran.returncode == 0, ran.stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_a_file_from_the_first_release_opens(version, tmp_path):
    dumps.restore_sqlite((dumps.STORED / "format-1.sql").read_text(), tmp_path / "old.db")
    ran = on_sqlite(version, "-c", ACCEPT_ONE, tmp_path / "old.db")
    assert ran.stdout.split() == [version, "1"], ran.stderr
