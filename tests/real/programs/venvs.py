"""Python programs that get an environment of their own, made once under `.cache/`."""

import subprocess
import sys

from filelock import FileLock


def install_once(home, *packages, then=lambda: None):
    home.parent.mkdir(exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not (done := home / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            pip = [home / "bin" / "python", "-m", "pip", "install", "--quiet", *packages]
            subprocess.run(pip, check=True)
            then()
            done.touch()
