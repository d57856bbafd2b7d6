"""A lease that was ended under a live replica: finding out why, and making up for it.

If the store has lost writes, what this replica still knows of is stored again. If a peer took it
for dead, its turns get back the attempt that they were charged.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from turnkeeper.core.admission import refused
from turnkeeper.core.record.ids import Route, derive_id
from turnkeeper.core.record.message import (
    Errand,
    Message,
    Refusal,
    operators_message,
    unreadable_message,
)
from turnkeeper.core.rules.draft import State
from turnkeeper.engine.context import Context
from turnkeeper.engine.receive.intake import Intake
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.engine.scheduler import Scheduler
from turnkeeper.engine.session.runner import Runner
from turnkeeper.ports.store import Acceptance, Lease

_SHOWN_FOR = 900
# Each replica finds the same loss for itself.
_SAME_LOSS_WITHIN = 10
_LOST = Problem(
    "lost",
    "lost writes",
    "Redis has lost writes that it had confirmed, so some messages may go unanswered",
    "Find out whether it was flushed, restarted or failed over. Set appendonly yes and"
    " appendfsync always, and wait_replicas if it has replicas.",
)


class Losses:
    def __init__(self, context: Context, scheduler: Scheduler, intake: Intake) -> None:
        self._context = context
        self._scheduler = scheduler
        self._intake = intake
        self._lost_at: float | None = None
        """Zero if the store knows of no loss, and None until it has been asked."""
        self._witnesses: set[Runner] = set()
        """Kept past their end, until a renewal says whether a loss is what fenced them."""
        self._doubted_at = 0.0
        self._ended_early: bool | None = None
        """None unless a lease has been ended, and the next is yet to come."""
        context.replica.on_doubt.append(self._keep_witnesses)
        context.replica.on_loss.append(self._note_end)
        context.replica.on_renewal.append(self._review)

    def _keep_witnesses(self) -> None:
        self._witnesses.update(self._scheduler.runners)
        self._doubted_at = steady()

    def _note_end(self) -> None:
        self._keep_witnesses()
        self._ended_early = self._context.replica.holds_lease

    def _review(self, lease: Lease, asked_at: float) -> None:
        context, known = self._context, self._lost_at
        self._lost_at = lease.lost_at or 0
        is_loss = bool(lease.lost_at and lease.lost_at != known)
        if self._ended_early is not None:
            self._after_takeover(is_loss=is_loss)
        if lease.lost_at and is_loss:
            problem = replace(_LOST, since=lease.lost_at)
            context.problems.report("lost writes", problem, lease.lost_at + _SHOWN_FOR - lease.now)
            if known is not None and lease.lost_at > known + _SAME_LOSS_WITHIN:
                context.log.error("the store has lost writes")
                context.metrics.lost_writes.inc()
            for runner in self._witnesses:
                context.tasks.start(self._store_again(runner))
            self._witnesses.clear()
        elif asked_at > self._doubted_at:
            self._witnesses.clear()

    def _after_takeover(self, *, is_loss: bool) -> None:
        context, is_early = self._context, self._ended_early
        self._ended_early = None
        cut = [it for it in self._witnesses if it.stored_turn and it.stored_turn.is_marked]
        cause = "writes lost" if is_loss else "connection lost" if is_early else "lease ran out"
        context.log.warning("taken over while alive", cause=cause, turns=len(cut))
        for runner in cut if is_early and not is_loss else ():
            context.tasks.start(self._refund(runner))

    async def _refund(self, runner: Runner) -> None:
        turn, now = runner.stored_turn, self._context.replica.clock.now()
        assert turn
        errand = operators_message(runner.route, "refund", derive_id(turn.id, turn.call), now)
        errand = replace(errand, errand=Errand.REFUND, text=f"{turn.id} {turn.crashes}")
        await persistently(self._intake.submit, runner.channel, errand)

    async def _store_again(self, runner: Runner) -> None:
        """Whatever the store still has a record of is left to recovery."""
        context, submit = self._context, self._intake.submit
        for message in _owed(runner.known, runner.route) if runner.known else ():
            if not message.agent and not await persistently(context.store.message, message.key):
                context.log.warning("lost by the store, and stored again", message=message.key)
                if await persistently(submit, runner.channel, message) is Acceptance.FULL:
                    await persistently(submit, runner.channel, refused(message, Refusal.INBOX_FULL))


def _owed(state: State, route: Route) -> Iterator[Message]:
    """For each open message, what gets its sender the answer or a notice."""
    for reply in state.session.outbox:
        if reply.kind == "answer":
            blank = unreadable_message(reply.about[-1], route)
            yield replace(
                blank, refusal=None, by_operator=True, errand=Errand.SEND, parts=reply.parts
            )
    if turn := state.session.turn:
        # The agent may have acted on it, and nothing is left to say so. Its sender decides.
        for message in turn.messages:
            yield refused(message, Refusal.UNREADABLE) if turn.call else message
    yield from state.inbox
