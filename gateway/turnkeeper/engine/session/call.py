"""One call of a turn: from the stored mark to the event that ends it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Any

from msgspec.structs import replace

from turnkeeper.core.events import (
    Answered,
    Asked,
    Decide,
    Detached,
    Evidence,
    Examined,
    Failed,
    Interrupted,
    Lasts,
    Outlived,
    Progressed,
    SessionBound,
    TimedOut,
    TurnEvent,
    Unavailable,
    Unrefused,
    WorkChanged,
)
from turnkeeper.core.record.session import Cause, Phase, Turn
from turnkeeper.core.record.steps import Step
from turnkeeper.core.rules.recovery import ATTACHED_FOR_GOOD, unasked
from turnkeeper.engine import files
from turnkeeper.engine.channels import AgentLine
from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.lease import Stage
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.engine.session import send, signs
from turnkeeper.engine.session.agent_request import request_for, whole_request
from turnkeeper.engine.session.answer import Answer, clipped
from turnkeeper.engine.session.material import Material
from turnkeeper.engine.session.meter import Meter
from turnkeeper.engine.session.owner import Owner
from turnkeeper.engine.session.preview import Previewer
from turnkeeper.engine.session.steps import PastLimit, StepKeeper
from turnkeeper.ports.agent import (
    AgentError,
    AgentEvent,
    AgentInterrupted,
    AgentUnavailable,
    Alive,
    Ask,
    Attachable,
    Bound,
    Say,
    Text,
    TurnRequest,
    Usage,
    Work,
)
from turnkeeper.ports.bot import PlatformAway
from turnkeeper.ports.web import well_formed
from turnkeeper.steps.attempt import Steps

_LONGEST_DETAIL = 1000
_NEWS = (Ask, Bound, Work, Step, Say, Attachable)
_STANDING_ANSWERS = {"allow": True, "deny": False, "ask": None}


def _is_ping(event: AgentEvent) -> bool:
    if isinstance(event, Text):
        return not event.text
    return isinstance(event, Alive | Attachable | Usage)


class Call:
    def __init__(self, owner: Owner, line: AgentLine, turn: Turn, material: Material) -> None:
        self.is_over = False
        """It has reported its end, or was cancelled. Whatever the agent does next is dropped."""
        self._owner = owner
        self._context = owner.context
        self._policy = policy = owner.channel.policy.in_language(turn.lead.language)
        self._turn = turn
        self._name = (turn.id, turn.call)
        self._line = line
        self._answer = Answer(policy, turn.handle)
        self._keeper = StepKeeper(owner, turn)
        self._meter = Meter(owner, turn)
        self._steps: Steps | None = None
        self._may_be_gone = turn.attachable
        """It is to attach, and has yet to hear of the work."""
        self._follows_outage = turn.is_unlisted or line.answering.is_outage
        """And the agent has yet to show that it is back."""
        self._began = self._output_at = steady()
        self._request: TurnRequest | None = None
        self._quiet_since: float | None = None
        self._watchdog = asyncio.get_running_loop().call_later(policy.idle_timeout, self._watch)
        self._tasks: list[asyncio.Task[None]] = []
        self._start(self._guarded(partial(self._attempt, material)))

    def cancel(self, *, is_answered: bool = False) -> None:
        """Stop without waiting: an agent that ignores this must not hold up its chat."""
        if self._steps and not self.is_over:
            self._steps.close(is_answered=is_answered)
            self._keeper.close()
            self._meter.post()
        self.is_over = True
        self._watchdog.cancel()
        while self._tasks:
            if (task := self._tasks.pop()) is not asyncio.current_task():
                task.cancel()

    def end_with(self, event: TurnEvent) -> None:
        """Report how the call ended, unless it has ended already."""
        if not self.is_over:
            self.cancel(is_answered=isinstance(event, Answered))
            self._judge_agent(event)
            self._owner.post(event)

    def _judge_agent(self, end: TurnEvent) -> None:
        trouble, chat = self._line.answering, self._owner.route.chat
        match end:
            case Answered():
                trouble.worked(chat)
            case Failed(declined=str()):  # Only a setting makes it decline one chat after another.
                trouble.was_reached()
                trouble.failed(chat, chat, end.reason)
            case Unavailable(is_platform=False):
                trouble.refused(chat, end.reason, steady() - self._output_at)
            case TimedOut() if self._follows_outage:  # Its silence was no work after all.
                trouble.refused(chat, end.reason, steady() - self._output_at)
            case Failed() | TimedOut() | Interrupted(cause=Cause.AGENT_DIED):
                trouble.failed(chat, end.turn_id, end.reason or "its process died")

    @property
    def is_stuck(self) -> bool:
        """Whether only pings have kept it from timing out."""
        session = self._owner.session
        if self._answer.tools or session.work or (session.turn and session.turn.approvals):
            return False
        is_listening = self._quiet_since is not None and not self.is_over
        return is_listening and steady() - self._output_at > self._policy.idle_timeout

    def decide(self, decision: Decide) -> None:
        async def pass_on() -> None:
            assert self._line.asks
            assert self._request
            await self._context.replica.lease_held()
            self._quiet_since = self._output_at = steady()
            await self._line.asks.decide(self._request, decision.ask_id, approved=decision.approved)

        if not self.is_over:
            self._quiet_since = None  # The wait for the user was not the agent's silence.
            self._start(self._guarded(pass_on))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks.append(self._context.tasks.start(work))

    def _watch(self) -> None:
        session, patience = self._owner.session, self._policy.idle_timeout
        longest = max(patience, self._policy.work_timeout)
        quiet = idle = 0.0
        # Approvals have a deadline of their own.
        if self._quiet_since is not None and not (session.turn and session.turn.approvals):
            quiet, idle = steady() - self._quiet_since, steady() - self._output_at
        if self._answer.tools or session.work:
            patience = longest
        if quiet >= patience:
            self.end_with(TimedOut(*self._name))
        elif idle >= longest:
            self.end_with(
                TimedOut(*self._name, "the agent sent nothing but pings for work_timeout")
            )
        else:
            wait = min(patience - quiet, longest - idle, self._policy.idle_timeout)
            self._watchdog = asyncio.get_running_loop().call_later(wait, self._watch)

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        """Turn whatever the agent raises into the event that ends the call."""
        redact = self._context.redact
        try:
            await work()
        except AgentUnavailable as error:
            reason, is_platform = redact(error.reason), isinstance(error, PlatformAway)
            self.end_with(
                Unavailable(*self._name, reason, error.retry_after, error.taken, is_platform)
            )
        except AgentInterrupted as error:
            if self._may_be_gone and self._request and self._request.mode == "attach":
                self.end_with(Detached(*self._name))
            running = self._context.replica.stage is Stage.RUNNING
            cause = Cause.AGENT_DIED if running else Cause.HANDOVER
            self.end_with(Interrupted(*self._name, cause, redact(error.reason)))
        except AgentError as error:
            reason = well_formed(redact(error.reason))
            detail = well_formed(redact(error.detail)[:_LONGEST_DETAIL])
            self.end_with(Failed(*self._name, reason, error.retry, detail, error.declined))
        except BaseException as error:  # A faulty agent costs one turn, even by SystemExit.
            if self.is_over or isinstance(error, GeneratorExit):
                raise
            self._context.log.error("agent crashed", agent=self._turn.agent, **error_fields(error))
            self.end_with(Failed(*self._name, f"the agent raised {type(error).__name__}"))

    async def _attempt(self, material: Material) -> None:
        owner, context = self._owner, self._context
        evidence = None
        if self._turn.phase is Phase.RECOVERING:
            evidence = await self._examine()
            await self._record(Examined(*self._name, evidence))
        turn = owner.session.turn
        if self.is_over or turn is None:
            return
        if turn.mode not in ("new", "replay") and evidence is not Evidence.HAS_TEXT_ONLY:
            material = Material(thread=material.thread)
        earlier, turns = await self._keeper.earlier(), self._line.settings.history
        self._request = await whole_request(
            context.store,
            owner.session,
            owner.route,
            self._policy.platform,
            material,
            earlier,
            turns,
        )
        if tracer := context.tracing.tracer:
            self._request = replace(self._request, traceparent=tracer.traceparent(turn))
        self._meter = Meter(owner, turn)  # Recovery has said by now whose work it is.
        self._steps = Steps(self._request, self._keep, self._meter.add)
        await context.replica.lease_held()
        self._show_activity()
        if turn.mode == "attach" and turn.resumes:
            self._start(self._outlive())
        if self._follows_outage:
            self._start(self._outlast_refusals())
        self._steps.enter()
        await self._listen(self._request)
        if not self.is_over:
            await self._finish()

    async def _outlive(self) -> None:
        await asyncio.sleep(ATTACHED_FOR_GOOD)
        self._owner.post(Outlived(*self._name))

    async def _outlast_refusals(self) -> None:
        """Some agents say nothing until their answer is whole, not even that they took the turn."""
        trouble = self._line.answering
        # Doubling it after each wrong guess bounds the timeline, on whichever replica.
        await asyncio.sleep(trouble.patience * 2**self._turn.presumed)
        trouble.has_not_refused(self._began)
        self._owner.post(Unrefused(*self._name))

    async def _examine(self) -> Evidence:
        if self._line.examines is None:
            return unasked(self._turn)
        await self._context.replica.lease_held()
        self._quiet_since = self._output_at = steady()
        try:
            request = request_for(self._owner.session, self._owner.route, self._policy.platform)
            return await self._line.examines.examine(request)
        except AgentUnavailable as error:
            self._line.answering.is_out(self._owner.route.chat, self._context.redact(error.reason))
            return Evidence.UNREACHABLE

    def _show_activity(self) -> None:
        channel = self._owner.channel
        if channel.typing:
            self._start(signs.keep_typing(self._owner, channel.typing, self._turn.lead))
        if (channel.edits or channel.drafts) and channel.settings.stream:
            self._start(Previewer(self._owner, self._turn, self._answer).run())

    async def _listen(self, request: TurnRequest) -> None:
        answer = self._answer
        interval = self._policy.activity_interval
        self._quiet_since = self._output_at = stored_at = steady()
        # A resumed turn's stored age is old news, so its first real output is worth a write.
        is_overdue = self._turn.call > 1
        async with aclosing(self._line.agent.run(request)) as events:
            async for event in events:
                if self.is_over:
                    return
                self._may_be_gone = False
                if isinstance(event, Usage):
                    self._meter.add(event)
                elif isinstance(event, _NEWS):
                    await self._take_news(event)
                elif answer.take(event) or (
                    ((is_overdue and isinstance(event, Text)) or steady() - stored_at >= interval)
                    and self._renews_age(event)
                ):
                    progress = Progressed(
                        *self._name, answer.committed, answer.tools, answer.handle
                    )
                    await self._record(progress)
                    stored_at, is_overdue = steady(), False
                self._quiet_since = steady()
                if not _is_ping(event):
                    self._output_at = self._quiet_since
                    self._note_reach(event)
        self._quiet_since = None

    def _note_reach(self, event: AgentEvent) -> None:
        """An adapter's bookkeeping goes on while its model is out."""
        if not (isinstance(event, Step) and event.kind == "state"):
            self._follows_outage = False
            self._line.answering.was_reached()

    def _renews_age(self, event: AgentEvent) -> bool:
        """Pings before each refusal must not keep a turn waiting for ever."""
        turn = self._owner.session.turn
        return not (turn and turn.deferrals and turn.mode != "attach" and _is_ping(event))

    async def _take_news(self, event: AgentEvent) -> None:
        if isinstance(event, Step):
            await self._keep(event)
        elif isinstance(event, Say):
            self._quiet_since = None  # A chat that is slow to take it is not the agent's silence.
            self._meter.post()
            await self._keeper.say(self._answer.take_say(event))
        else:
            await self._record(self._news(event))

    async def _keep(self, step: Step) -> None:
        self._quiet_since = None
        self._meter.post()
        try:
            await self._keeper.keep(step)
        except PastLimit as error:  # Or an agent that catches errors would go on unprotected.
            self.end_with(Failed(*self._name, error.reason))
            raise
        finally:
            self._quiet_since = self._output_at = steady()
        self._note_reach(step)

    def _news(self, event: AgentEvent) -> TurnEvent:
        settings = self._line.settings
        match event:
            case Attachable(still):
                return Lasts(*self._name, still)
            case Bound(value, lost):
                return SessionBound(*self._name, value, lost)
            case Work(work_id, title, status):
                return WorkChanged(*self._name, clipped(work_id), clipped(title), status != "done")
            case Ask(ask_id, text, lasting) if self._line.asks:
                standing = _STANDING_ANSWERS[settings.approvals]
                question = well_formed(self._context.redact(text))
                return Asked(
                    *self._name, ask_id, question, settings.approval_timeout, standing, lasting
                )
        raise AgentError("the agent asked for permission, and its adapter cannot take an answer")

    async def _finish(self) -> None:
        text, made = self._answer.whole()
        self._context.metrics.answered(self._turn.agent, steady() - self._began)
        store, max_size = self._context.store, self._policy.max_attachment_size
        kept = [await files.keep(store, file, self._turn.lead.key, max_size) for file in made]
        pieces = await send.rendered(self._context, self._policy, text)
        answer = self._answer
        self.end_with(
            Answered(
                *self._name,
                text,
                files=tuple(kept),
                pieces=pieces,
                said=tuple(answer.said),
                checkpoint=answer.checkpoint,
                by_itself=answer.is_delivered,
                choices=answer.choices,
            )
        )

    async def _record(self, event: TurnEvent) -> None:
        self._quiet_since = None  # Time spent waiting for the store is not the agent's silence.
        self._meter.post()
        await self._owner.apply(event)
