"""Health, judged from outside: it must name each lasting fault, and be `ok` again after it."""

import asyncio
from contextlib import suppress

import aiohttp

from tests.chaos.checker import Violation

_PATIENCE = 45
_POLL = 0.1
_REPORT_DEADLINE = 3


class HealthWatch:
    """Other faults overlap, so each replica must be seen to be right, but not all at one moment."""

    def __init__(self, replicas, checker, patience=_PATIENCE):
        self._replicas = replicas
        self._checker = checker
        self._patience = patience

    async def during(self, fault, kind):
        def names_it(report):
            problems = [each for each in report["problems"] if each["kind"] == kind]
            return report["status"] != "ok" and any(it["cause"] and it["fix"] for it in problems)

        # A replica knows only of the turns and sends that it has had.
        await self._judge("health hid a fault", fault, names_it, everywhere=kind == "store")

    async def after(self, fault, kind):
        def is_over(report):
            return all(each["kind"] != kind for each in report["problems"])

        await self._judge("health did not recover", fault, is_over, everywhere=True)

    async def at_the_end(self):
        await self._judge("health did not recover", "the run", _is_well, everywhere=True)

    async def _judge(self, rule, fault, is_right, *, everywhere):
        wrong = dict.fromkeys(self._replicas)
        enough = 0 if everywhere else len(wrong) - 1
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                while len(wrong) > enough:
                    reports = await asyncio.gather(*map(_report, wrong))
                    pairs = zip(wrong, reports, strict=True)
                    wrong = {it: said for it, said in pairs if not (said and is_right(said))}
                    await asyncio.sleep(_POLL)
        if len(wrong) > enough:
            said = [report and report["causes"] for report in wrong.values()]
            self._checker.violations.append(Violation(rule, f"{fault}: {said}"))
        else:
            self._checker.counts["health checks"] += 1


def _is_well(report):
    return report["status"] == "ok"


async def _report(replica):
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(_REPORT_DEADLINE):
            return (await replica.request("GET", "/health")).data
    return None
