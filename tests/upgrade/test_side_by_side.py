"""The release and this tree share one Redis, under load and kills, and keep the promises.

A rolling upgrade with each fault on either side. `python -m tests.chaos --mixed` runs longer.
"""

import itertools

import pytest

from tests.chaos.faults import Fault
from tests.chaos.mixed import OLD, MixedRun
from tests.chaos.run import Options

FAULTS = (
    "SIGKILL, same state_dir",
    "SIGTERM",
    "SIGSTOP past the lease",
    "reply to a commit lost",
    "SIGKILL, fresh state_dir",
    "platform hangs up",
)


class RollingUpgrade(MixedRun):
    async def inflict_faults(self):
        for number, (kind, replica) in enumerate(itertools.product(FAULTS, (0, 1))):
            await self.after_some_load()
            await self.strike(Fault(number, 0, kind, replica, severity=1))
        await self.hand_turns_over()
        for replica in self.replicas_of(OLD):
            await self.upgrade(replica)
        await self.after_some_load()


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_fleet_that_runs_both_loses_nothing(tmp_path):
    run = RollingUpgrade(Options(seed=1, faults=0, messages=2000, rate=50, retention=600), tmp_path)
    report = await run.run()
    assert not run.violations, report
