"""The code in docs/writing-an-adapter.md, run as that page says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from turnkeeper import markup
from turnkeeper_adapters import kit

PAGE = Path(__file__).parents[2] / "docs" / "writing-an-adapter.md"


def test_the_pages_adapter_passes_the_suite(tmp_path):
    page = PAGE.read_text()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    [arguments] = re.findall(r"^python (.*)$", page, re.MULTILINE)
    command = [sys.executable, *arguments.split(), f"--basetemp={tmp_path / 'temp'}"]
    command += ["-p", "no:langsmith_plugin"]  # As in pyproject.toml.
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=110)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) >= 15
    assert len((tmp_path / "pigeon.py").read_text().splitlines()) < 100


@pytest.mark.parametrize("module", [kit, markup])
def test_the_page_explains_every_name(module):
    prose = re.sub(r"```.*?```", "", PAGE.read_text(), flags=re.DOTALL)
    assert not set(module.__all__) - set(re.findall(r"`(\w+)", prose))
