"""`python -m tests.surface` records what is new in the public surface. It removes no line."""

import sys

from tests.surface import snapshot
from tests.surface.parts import PARTS

found = {part: set(facts()) for part, facts in PARTS.items()}
broken = [line for part in PARTS for line in snapshot.breaks(snapshot.recorded(part), found[part])]
if broken:
    sys.exit("\n".join(["Nothing was recorded, since this would break programs:", *broken]))
for part, facts in found.items():
    sys.stdout.writelines(f"{part}: {fact}\n" for fact in sorted(facts - snapshot.recorded(part)))
    snapshot.record(part, facts)
