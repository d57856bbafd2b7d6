"""A store that has lost writes: saying so, and storing again what this replica still knows of."""

from collections.abc import Iterator

from msgspec.structs import replace

from turnkeeper.core.admission import refused
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import Errand, Message, Refusal, unreadable_message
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
        context.replica.on_doubt.append(self._keep_witnesses)
        context.replica.on_loss.append(self._keep_witnesses)
        context.replica.on_renewal.append(self._review)

    def _keep_witnesses(self) -> None:
        self._witnesses.update(self._scheduler.runners)
        self._doubted_at = steady()

    def _review(self, lease: Lease, asked_at: float) -> None:
        context, known = self._context, self._lost_at
        self._lost_at = lease.lost_at or 0
        if lease.lost_at and lease.lost_at != known:
            context.problems.report("lost writes", _LOST, lease.lost_at + _SHOWN_FOR - lease.now)
            if known is not None and lease.lost_at > known + _SAME_LOSS_WITHIN:
                context.log.error("the store has lost writes")
                context.metrics.lost_writes.inc()
            for runner in self._witnesses:
                context.tasks.start(self._store_again(runner))
            self._witnesses.clear()
        elif asked_at > self._doubted_at:
            self._witnesses.clear()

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
