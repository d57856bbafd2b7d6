"""A rolling upgrade under faults: the release and this tree share one Redis.

Two released replicas and a new one take faults together, and then the released ones are replaced.
"""

import asyncio
import itertools
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from functools import partial

from tests.bench.rig.wire import Server
from tests.chaos.checker import Violation, vacuities
from tests.chaos.faults import WITHOUT_A_HOST, kill, terminate
from tests.chaos.fleet import LEASE
from tests.chaos.health import HealthWatch
from tests.chaos.logs import LEFT_FOR_NEWER
from tests.chaos.run import Run
from tests.upgrade.release import RELEASED_FORMAT, THIS_TREE, released_tree
from turnkeeper.core.record.message import FORMAT

OLD, NEW = "the release", "this tree"
_SAME_FORMAT = FORMAT == RELEASED_FORMAT
# A released replica takes up this tree's turns only while it can read their records.
_HANDOVERS = {(OLD, NEW), (NEW, OLD)} if _SAME_FORMAT else {(OLD, NEW)}
_MOST_ROUNDS = 8
_LEAST_ANSWERS = 50
_UPGRADES_AFTER = (0.6, 0.9)
"""As shares of the messages."""


class MixedRun(Run):
    has_steps = False  # The release has none, and no host.
    kinds = WITHOUT_A_HOST
    chat_length = 4  # The release cannot run a chat once this tree has touched it.

    def __init__(self, *args):
        super().__init__(*args)
        self._answers = Counter()
        """By the side that sent them, while both ran."""
        self._calls = defaultdict(list)
        """For each turn, the sides that called the agent, in order."""
        self._doors = {}
        self._sides = {}
        self._released_logs = ""
        self._upgraded = []
        # The release's health names no problems.
        self.fleet.health = HealthWatch(self._upgraded, self.checker)

    @property
    def _handovers(self):
        """Turns that one side began and the other took up."""
        pairs = (pair for sides in self._calls.values() for pair in itertools.pairwise(sides))
        return Counter(pair for pair in pairs if pair[0] != pair[1])

    async def run(self):
        """Each side reaches the agent and the platform by ports of its own, to be told apart."""
        async with AsyncExitStack() as stack:
            for side in (OLD, NEW):
                doors = [Server(partial(it, side)) for it in (self._on_call, self._on_reply)]
                self._doors[side] = [(await stack.enter_async_context(it)).url for it in doors]
            return await super().run()

    def _on_call(self, side, call, caller):
        self._calls[call["turn_id"]].append(side)
        self.fleet.agent.on_request(call, caller)

    def _on_reply(self, side, reply, caller):
        self._answers[side] += reply["kind"] == "answer" and OLD in self._sides.values()
        self.fleet.platform.on_request(reply, caller)

    def prepare(self, replica, number):
        self._assign(replica, NEW if number == 1 else OLD)

    def _assign(self, replica, side):
        agent, platform = self._doors[side]
        replica.configure(agents={"default": {"url": agent}})
        replica.configure(adapters={"api": {"reply_url": platform}})
        replica.tree = released_tree() if side == OLD else THIS_TREE
        self._sides[replica] = side
        if side == NEW:
            self._upgraded.append(replica)

    async def inflict_faults(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().inflict_faults())
            await self.hand_turns_over()
            for replica, share in zip(self.replicas_of(OLD), _UPGRADES_AFTER, strict=True):
                await self.until_closed(share * self.options.messages)
                await self.upgrade(replica)

    async def hand_turns_over(self):
        for _ in range(_MOST_ROUNDS):
            for side in (OLD, NEW):
                await self.after_some_load()
                await self._kill_every_replica_of(side)
            if _HANDOVERS.issubset(self._handovers) and not vacuities(self.checker.counts):
                break

    async def upgrade(self, replica):
        async with replica.in_use:
            await terminate(replica)
            self._released_logs += replica.log_file.read_text(errors="replace")
            self._assign(replica, NEW)
            await replica.start()

    async def after_some_load(self):
        await self.until_closed(self.checker.closed + 40)

    def replicas_of(self, side):
        return [replica for replica in self.fleet.replicas if self._sides[replica] == side]

    async def _kill_every_replica_of(self, side):
        replicas = self.replicas_of(side)
        async with AsyncExitStack() as stack:
            for replica in replicas:
                await stack.enter_async_context(replica.in_use)
            await asyncio.gather(*map(kill, replicas))
            await asyncio.sleep(LEASE + 1.5)  # Peers look for ended leases once a second.
            await asyncio.gather(*(replica.start() for replica in replicas))

    def judge(self):
        super().judge()
        self.violations += flaws(self._answers, self._handovers, self.logs, self._released_logs)

    def summary(self):
        yield from super().summary()
        yield "While both ran:"
        yield from (f"  {self._answers[side]:>7,} answers by {side}" for side in (OLD, NEW))
        for (began, took), count in self._handovers.items():
            yield f"  {count:>7,} turns that {began} began and {took} took up"


def flaws(answers, handovers, logs, released_logs):
    """What the two sides must have done together, beside keeping the promises."""
    # A released replica that lives to find its lease ended logs its id.
    gone = [replica for replica in logs.gone if replica in released_logs]
    left = logs.counts[LEFT_FOR_NEWER]
    wanted = {
        f"a side answered too little: {answers}": min(answers[OLD], answers[NEW]) >= _LEAST_ANSWERS,
        f"the handovers were {handovers}": set(handovers) == _HANDOVERS,
        f"{left} {LEFT_FOR_NEWER}": bool(left) != _SAME_FORMAT,
        f"the leases of released replicas were ended early: {gone}": not gone,
    }
    return [Violation("mixed fleet", reason) for reason, met in wanted.items() if not met]
