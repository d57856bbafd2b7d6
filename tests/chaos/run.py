"""One chaos run, from the start of the fleet to the report."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from msgspec.json import encode

from tests.chaos.checker import Checker, Violation, vacuities
from tests.chaos.faults import KINDS, plan, until
from tests.chaos.fleet import Fleet
from tests.chaos.levels import RETENTIONS_NEEDED, Levels
from tests.chaos.logs import Logs
from tests.chaos.outside import Agent, Platform, Witness, routes
from turnkeeper.ports.store import StoreUnavailable

# A reply that has been refused often can wait 30 s for its next try.
_PATIENCE = 60
_SLOWEST = 3
_MOST_SHOWN = 5
_PROGRESS_INTERVAL = 30
_LONG_RUN = 60
"""In faults."""


@dataclass(frozen=True)
class Options:
    """A seed fixes the faults and the messages, but not the timing of the processes."""

    seed: int
    faults: int
    messages: int
    """The least to send: the load goes on until the last fault has ended."""
    rate: float = 155
    retention: float = 60

    @property
    def seconds(self):
        return self.messages / self.rate


class Run:
    has_steps = True
    kinds = KINDS
    chat_length = 20
    """Chats come and go, so that anything kept for each of them shows as growth."""

    def __init__(self, options, folder, progress=lambda line: None):
        self.checker = Checker()
        self.violations = self.checker.violations
        self.struck = Counter()
        self.options = options
        self._folder = folder
        self._progress = progress
        self._platform = Platform(self.checker, options.seed, options.retention, self.chat_length)
        agent = Agent(self.checker, options.seed)
        self.fleet = Fleet(folder, agent, self._platform, options.retention, self.checker)
        if self.has_steps:
            self.fleet.add_steps(
                Witness(self.checker), routes(options.messages // self.chat_length)
            )
        self._judges_levels = options.seconds >= RETENTIONS_NEEDED * options.retention
        self._levels = Levels()
        self._level_lines = []
        self.logs = Logs()
        self._diary = []
        self._began = time.time()

    async def run(self):
        """Returns the report. `violations` is empty if the run passed."""
        async with self.fleet.running(self.prepare):
            self._began = time.time()
            try:
                await self._until_a_violation()
            except* Exception as errors:  # noqa: BLE001 - it is reported, with the seed
                self.violations += [Violation("run broke", repr(e)) for e in errors.exceptions]
            self._read_logs()
            if not self.violations:
                self.judge()
            shown = [await self._explain(each) for each in self.violations[:_MOST_SHOWN]]
        (self._folder / "faults.log").write_text("".join(self._diary))
        return "\n".join([*self.summary(), *shown, self._verdict()])

    def prepare(self, replica, number):
        """For a run whose replicas differ: it is called before each one's first start."""

    async def _until_a_violation(self):
        deadline = self._began + _SLOWEST * self.options.seconds + 2 * _PATIENCE
        next_word = self._began + _PROGRESS_INTERVAL
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(self._load_and_settle())
            while not work.done() and not self.violations:
                await asyncio.wait([work], timeout=0.1)
                if time.time() > deadline:
                    detail = f"{self.checker.open:,} messages are open"
                    self.violations.append(Violation("out of time", detail, self.checker.oldest))
                if time.time() > next_word:
                    next_word += _PROGRESS_INTERVAL
                    self._progress(f"{self._tally()}; {self.checker.open:,} open")
            work.cancel()

    async def _load_and_settle(self):
        options, platform = self.options, self._platform
        urls = [f"{replica.url}/adapters/api" for replica in self.fleet.replicas]

        def goes_on():
            return platform.sent < options.messages or not striking.done()

        async with asyncio.TaskGroup() as tasks:
            sampling = tasks.create_task(self._levels.watch(self.fleet))
            striking = tasks.create_task(self._strike_and_recover())
            await platform.send(urls, options.rate, goes_on)
            sampling.cancel()
        await self._settle()

    async def _strike_and_recover(self):
        await self.inflict_faults()
        # Still under load, since a replica learns of a recovery from its own turns.
        await self.fleet.health.at_the_end()

    async def inflict_faults(self):
        seed, count, messages = self.options.seed, self.options.faults, self.options.messages
        faults = plan(seed, count, messages, spare_first=self._judges_levels, among=self.kinds)
        async with asyncio.TaskGroup() as tasks:
            for fault in faults:
                await self.until_closed(fault.after)
                tasks.create_task(self.strike(fault))

    async def until_closed(self, count):
        await until(lambda: self.checker.closed >= count)

    async def strike(self, fault):
        self._diary.append(f"{_clock(time.time())} due    {fault}\n")
        await fault.strike(self.fleet)
        self._diary.append(f"{_clock(time.time())} ended  {fault}\n")
        self.struck[fault.kind] += 1

    async def _settle(self):
        """A second outcome can follow the last first one, so the store must run empty too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await until(lambda: not self.checker.open)
        self.checker.finish()
        for process in self.fleet.processes:
            assert process.is_running, f"{process.folder.name} exited by itself"
        for replica in self.fleet.replicas:
            await replica.until_status("/readyz", 200)
        await self.fleet.replicas[0].idle()

    def judge(self):
        """What only a whole run can show."""
        spared = self.fleet.replicas[0].folder.name if self._judges_levels else None
        self._level_lines, growing = self._levels.judge(spared)
        counts, is_long = self.checker.counts + self.logs.counts, self.struck.total() >= _LONG_RUN
        self.violations += growing + vacuities(counts, has_steps=self.has_steps, is_long=is_long)

    def _read_logs(self):
        for process in self.fleet.processes:
            with process.log_file.open(errors="replace") as lines:
                self.logs.read(lines)
        self.violations += self.logs.violations

    async def _explain(self, violation):
        lines = [f"VIOLATION, {violation.rule}: {violation.detail}"]
        if violation.message_id:
            lines.append(f"  The stored timeline of {violation.message_id}:")
            try:
                entries = await self.fleet.timeline(violation.message_id)
                shown = [f"{_clock(entry.at)} {encode(entry).decode()}" for entry in entries]
            except StoreUnavailable as error:
                shown = [f"cannot be read: {error}"]
            lines += [f"    {line}" for line in shown or ["is empty: lost, or past the retention"]]
        return "\n".join(lines)

    def _tally(self):
        counts = self.checker.counts
        return (
            f"{time.time() - self._began:.0f} s, {self.struck.total():,} faults, "
            f"{counts['acknowledged']:,} messages acknowledged: {counts['answered']:,} answered, "
            f"{counts['parked']:,} parked, {counts['failed']:,} failed"
        )

    def summary(self):
        platform = self._platform
        yield self._tally()
        yield from (f"  {self.struck[kind]:>7,} {kind}" for kind in self.kinds)
        yield "Seen by the platform and the agent:"
        for name, count in sorted(self.checker.counts.items()):
            if " " in name:
                yield f"  {count:>7,} {name}"
        yield f"  {platform.repeats:>7,} messages repeated, within {platform.longest_repeat:.1f} s"
        yield "In the logs:"
        yield from (f"  {count:>7,} {name}" for name, count in sorted(self.logs.counts.items()))
        yield from self._level_lines

    def _verdict(self):
        if not self.violations:
            return f"Passed with seed {self.options.seed}."
        return (
            f"FAILED with seed {self.options.seed}; violations: {len(self.violations)}. "
            f"The logs are in {self._folder}"
        )


def _clock(moment):
    """As in the replicas' logs."""
    return time.strftime("%H:%M:%S", time.gmtime(moment)) + f"{moment % 1:.3f}"[1:]
