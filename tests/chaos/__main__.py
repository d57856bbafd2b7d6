"""Three replicas under steady load and seeded faults, judged by what platform and agent saw."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.mixed import MixedRun
from tests.chaos.run import Options, Run

say = partial(print, flush=True)


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**6), help="by default, a new one")
    add("--faults", type=int, default=60, help="how many (%(default)s)")
    add("--messages", type=int, default=6000, help="the least to send (%(default)s)")
    add("--rate", type=float, default=Options.rate, help="messages a second (%(default)s)")
    add("--retention", type=float, default=Options.retention, help="in seconds (%(default)s)")
    add("--mixed", action="store_true", help="begin with two released replicas, and upgrade them")
    add("--keep", action="store_true", help="keep the logs of a run that passes, too")
    given = vars(parser.parse_args())
    keep, kind = given.pop("keep"), MixedRun if given.pop("mixed") else Run
    options = Options(**given)
    least = len(kind.kinds)
    if options.faults < least or min(options.messages, options.rate, options.retention) < 1:
        parser.error(f"give at least {least} faults, and at least 1 for the other numbers")
    folder = Path(tempfile.mkdtemp(prefix="turnkeeper-chaos-"))
    say(f"Seed {options.seed}, for about {options.seconds:.0f} s, with logs in {folder}")
    run = kind(options, folder, say)
    say(asyncio.run(run.run()))
    if not run.violations and not keep:
        shutil.rmtree(folder)
    return bool(run.violations)


if __name__ == "__main__":
    sys.exit(main())
