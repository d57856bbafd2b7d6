"""The recorded surface, and the rule for what may change.

Each line is one fact. Most say what is offered, and must stay true. A line with "requires" says
what a user must supply: it may lapse, but nothing that is already recorded may gain one.
"""

import re
from pathlib import Path

FOLDER = Path(__file__).with_name("recorded")
REQUIRES = " requires "
_BOUND = re.compile(r"(.* requires .*at (least|most)) (\S+)")


def recorded(part):
    file = FOLDER / f"{part}.txt"
    return set(file.read_text("utf-8").splitlines()) if file.exists() else set()


def record(part, facts):
    lines = sorted(recorded(part) | facts)
    (FOLDER / f"{part}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")


def breaks(before, now):
    """What would stop a program that was written against `before`."""
    gone = [f"no longer true: {fact}" for fact in before - now if REQUIRES not in fact]
    demanded = [f"newly demanded: {fact}" for fact in now if _is_new_demand(fact, before)]
    return sorted(gone + demanded)


def _is_new_demand(fact, before):
    if REQUIRES not in fact or fact.partition(REQUIRES)[0] not in before:
        return False
    if not (bound := _BOUND.fullmatch(fact)):
        return fact not in before
    earlier = [float(it.split()[-1]) for it in before if it.startswith(bound[1])]
    loosest = max if bound[2] == "most" else min
    return not earlier or loosest(*earlier, float(bound[3])) != float(bound[3])
