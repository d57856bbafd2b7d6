"""arq, SAQ, DBOS and py-spy, in a virtual environment of their own: the queues pin an old redis."""

import sys
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tests.real.programs.venvs import install_once

_PINNED = ["arq==0.28.0", "saq[redis]==0.26.4", "dbos==3.9.0", "py-spy==0.4.4"]
_SAME_AS_OURS = ["aiohttp", "hiredis", "uvloop"]


def tool(name):
    """The path of a program in that environment, which is made on first use."""
    packages = _PINNED + [f"{package}=={version(package)}" for package in _SAME_AS_OURS]
    digest = sha256(repr((sys.version, packages)).encode()).hexdigest()[:8]
    home = Path(__file__).parents[3] / ".cache" / f"bench-{digest}"
    install_once(home, *packages)
    return str(home / "bin" / name)
