"""A short chaos run. `python -m tests.chaos` runs longer ones."""

from tests.chaos.faults import KINDS
from tests.chaos.run import Options, Run


async def test_a_fleet_keeps_its_promises_through_every_kind_of_fault(tmp_path):
    run = Run(Options(seed=1, faults=len(KINDS), messages=700, rate=70, retention=600), tmp_path)
    report = await run.run()
    assert not run.violations, report
    assert set(run.struck) == set(KINDS)
