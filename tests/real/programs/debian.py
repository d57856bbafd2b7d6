"""Programs from Debian's packages, unpacked once under `.cache/`. No service is started."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from tests.fakes.redis.server import installed

_CACHE = Path(__file__).parents[3] / ".cache"


def debian_program(name, *packages):
    """From the PATH, or else from the first of `packages` that has it."""
    if found := shutil.which(name):
        return found
    prefix = _CACHE / packages[0]
    path = prefix / "usr" / "bin" / name
    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        for package in packages:
            if not path.exists():
                _unpack(prefix, package)
    return path


def debian_tree(name, *packages):
    """A folder with all of `packages`, for a program that is more than one file."""
    prefix = _CACHE / name
    _CACHE.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "complete").exists():
            _unpack(prefix, *packages)
            (prefix / "complete").touch()
    return prefix.resolve()


def _unpack(prefix, *packages):
    with TemporaryDirectory() as folder:
        subprocess.run([installed("apt-get"), "download", *packages], cwd=folder, check=True)
        for archive in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, prefix], check=True)
