"""The chaos run's judge of health catches each planted lie."""

from types import SimpleNamespace

import pytest

from tests.chaos.checker import Checker
from tests.chaos.health import HealthWatch

PROBLEM = {"kind": "store", "subject": "store", "cause": "it is full", "fix": "Make room."}
WELL = {"status": "ok", "causes": [], "problems": []}
ILL = {"status": "down", "causes": ["store: it is full"], "problems": [PROBLEM]}
HID, STAYED = ["health hid a fault"], ["health did not recover"]


class Saying:
    def __init__(self, report):
        self._report = report

    async def request(self, *_):
        return SimpleNamespace(data=self._report)


@pytest.mark.parametrize(
    ("when", "report", "violated"),
    [
        ("during", ILL, []),
        ("during", WELL, HID),
        ("during", ILL | {"status": "ok"}, HID),
        ("during", ILL | {"problems": [PROBLEM | {"kind": "agent"}]}, HID),
        ("during", ILL | {"problems": [PROBLEM | {"fix": ""}]}, HID),
        ("after", WELL, []),
        ("after", ILL, STAYED),
    ],
)
async def test_one_replica_that_says_this_beside_a_truthful_one(when, report, violated):
    checker = Checker()
    replicas = [Saying(ILL if when == "during" else WELL), Saying(report)]
    watch = HealthWatch(replicas, checker, patience=0.2 if violated else 60)
    await getattr(watch, when)("Redis full", "store")
    assert [violation.rule for violation in checker.violations] == violated
