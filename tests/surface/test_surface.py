"""A program that was written against a release keeps working."""

import pytest

from tests.surface import snapshot
from tests.surface.parts import PARTS


@pytest.mark.parametrize("part", PARTS)
def test_the_surface_only_grows(part):
    before, now = snapshot.recorded(part), set(PARTS[part]())
    broken = snapshot.breaks(before, now)
    assert not broken, "\n".join(["This would break programs:", *broken])
    new = sorted(now - before)
    assert not new, "\n".join(["Record these with `python -m tests.surface`:", *new])
