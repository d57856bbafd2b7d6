"""The benchmarks: `python -m tests.bench [NAME ...]`. Run them on a quiet machine."""

import argparse
import asyncio
import sys
from pathlib import Path

import uvloop

from tests.bench import backup, bot, cost, recovery, scale, sizes, steps, throughput
from tests.bench.rig.sites import STORES
from tests.bench.table import render
from turnkeeper.cli.commands.run import raise_open_file_limit

BENCHMARKS = {
    "throughput": throughput.throughput,
    "latency": throughput.latency,
    "cost": cost.cost,
    "steps": steps.steps,
    "bot": bot.bot,
    "takeover": recovery.takeover,
    "drain": recovery.drain,
    "restart": recovery.restart,
    "handover": recovery.handover,
    "in-flight": recovery.in_flight,
    "startup": scale.startup,
    "growth": scale.growth,
    "files": sizes.files,
    "answers": sizes.answers,
    "backup": backup.backup,
}
_DEADLINE = 3600


def read_options():
    parser = argparse.ArgumentParser("python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default, all")
    add("--quick", action="store_true", help="one short round at a tenth of the size")
    add("--rounds", type=int, help="how many rounds to take the median of (9)")
    add("--seconds", type=float, help="the length of a timed round (3)")
    add(
        "--only",
        action="append",
        choices=throughput.CONTENDERS,
        help="run just this contender, or store; repeatable",
    )
    add(
        "--profile",
        type=Path,
        metavar="FILE",
        help="record one round of `throughput` with py-spy, for one --only:"
        " a flame graph (.svg), for speedscope (.json), or else folded stacks",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    if options.profile and (options.names != ["throughput"] or len(options.only or ()) != 1):
        parser.error("--profile goes with `throughput` and one --only")
    options.contenders = options.only or list(throughput.CONTENDERS)
    options.stores = [store for store in STORES if store in options.contenders]
    options.rounds = 1 if options.profile else options.rounds or (1 if options.quick else 9)
    options.seconds = options.seconds or (1.5 if options.quick else 3)
    options.shrink = 10 if options.quick else 1
    return options


async def main(options):
    rows = []
    try:
        for name in options.names or BENCHMARKS:
            print(f"{name} ...", file=sys.stderr)
            async with asyncio.timeout(_DEADLINE):
                async for row in BENCHMARKS[name](options):
                    rows.append(row)
    finally:
        print(render(rows))


if __name__ == "__main__":
    raise_open_file_limit()
    uvloop.run(main(read_options()))
