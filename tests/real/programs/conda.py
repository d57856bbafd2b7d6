"""Programs from conda-forge, installed once under `.cache/`."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from tests.fakes.redis.server import installed

_CACHE = Path(__file__).parents[3] / ".cache"


def conda_bin(package, version):
    """The folder that holds this package's programs."""
    prefix = _CACHE / f"{package}-{version}"
    _CACHE.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        done = prefix / "installed"
        if not done.exists():
            create = [installed("micromamba"), "create", "--yes", "--quiet", "--prefix", prefix]
            channel = ["--override-channels", "--channel", "conda-forge"]
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([*create, *channel, f"{package}=={version}"], check=True)
            done.touch()
    return prefix / "bin"


def valkey_program():
    return shutil.which("valkey-server") or str(
        conda_bin("valkey-server", "9.1.0") / "valkey-server"
    )


def oldest_redis_program():
    return str(conda_bin("redis-server", "6.2.6") / "redis-server")
