"""The released commit, taken from git's history, and a gateway process that can run it."""

import io
import subprocess
import sys
import tarfile
import tomllib
from functools import cache
from pathlib import Path

from filelock import FileLock

from tests.bench.rig.process import QuietProcess

COMMIT = "7f25f5d"
RELEASED_FORMAT = 1
THIS_TREE = Path(__file__).resolve().parents[2]
_SOURCES = ("gateway", "adapters")
_ORIGIN = "runs the code in "
_LAUNCHER = f"""
import sys
sys.path[:0] = sys.argv[1:]
import turnkeeper.cli, turnkeeper_adapters
for package in (turnkeeper, turnkeeper_adapters):
    print({_ORIGIN!r} + package.__path__[0], flush=True)
turnkeeper.cli.main(["run"])
"""


@cache
def released_tree():
    """A folder with the release's code. It runs on this environment's libraries."""
    home = THIS_TREE / ".cache" / f"release-{COMMIT}"
    home.parent.mkdir(exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not (done := home / "complete").exists():
            command = ["git", "archive", COMMIT, "pyproject.toml", *_SOURCES]
            git = subprocess.run(command, cwd=THIS_TREE, capture_output=True)
            assert not git.returncode, f"try git fetch --unshallow: {git.stderr.decode()}"
            with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
                archive.extractall(home, filter="data")
            _write_metadata(home)
            done.touch()
    return home


def _write_metadata(home):
    """As an install would, or the release would find its adapters by this tree's entry points."""
    project = tomllib.loads((home / "pyproject.toml").read_text())["project"]
    info = home / _SOURCES[0] / f"turnkeeper-{project['version']}.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: turnkeeper\nVersion: {project['version']}\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


class TreeProcess(QuietProcess):
    """Runs the code in `tree`, and makes sure of that at each start."""

    tree = THIS_TREE

    def command(self):
        super().command()  # It writes the config.
        return [sys.executable, "-P", "-c", _LAUNCHER, *(self.tree / it for it in _SOURCES)]

    async def start(self, *args, **options):
        await super().start(*args, **options)
        lines = self.log_file.read_text(errors="replace").splitlines()
        origins = [Path(it.removeprefix(_ORIGIN)) for it in lines if it.startswith(_ORIGIN)]
        assert [it.parents[1] for it in origins[-2:]] == [self.tree] * 2, origins
