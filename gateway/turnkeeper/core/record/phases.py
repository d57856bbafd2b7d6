"""The life of a turn: one table of phases, and every change that can be made to a turn.

A turn is WAITING from when it takes its messages out of the inbox until it has a slot, its files,
and has sat out any backoff. Nothing has been asked of the agent in that phase, so a crash there
costs the turn nothing.

Both ways out of WAITING store the in-flight mark, and only then reach for the agent. A turn that
no agent has seen goes straight to IN_FLIGHT. One that was cut goes to RECOVERING, where the agent
is asked what it knows, and the recovery table picks what to send it.

A process that claims a session and finds either marked phase knows that the attempt was cut,
because the only write that ends an attempt also clears its mark. That is why shutdown needs to
write nothing, and why there is no flag such as "resume pending": the turn is simply WAITING again.

Every turn ends in IDLE, by a trigger that says how. The rules choose a change; none makes its own.
"""

from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import replace

from turnkeeper.core.record.message import Message
from turnkeeper.core.record.session import (
    Approval,
    Cause,
    Decision,
    Mode,
    Phase,
    RunningTool,
    Shown,
    Turn,
)

_LONGEST_OUTLINE = 2000


class Trigger(StrEnum):
    OPEN = "open"
    MARK = "mark"
    RECOVER = "recover"
    RESUME = "resume"
    INTERRUPT = "interrupt"
    DEFER = "defer"
    COMPLETE = "complete"
    FAIL = "fail"
    PARK = "park"
    STOP = "stop"
    REFUSE = "refuse"


TRANSITIONS: dict[Phase, dict[Trigger, Phase]] = {
    Phase.IDLE: {
        Trigger.OPEN: Phase.WAITING,
    },
    Phase.WAITING: {
        Trigger.MARK: Phase.IN_FLIGHT,
        Trigger.RECOVER: Phase.RECOVERING,
        Trigger.FAIL: Phase.IDLE,
        Trigger.PARK: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
        Trigger.REFUSE: Phase.IDLE,
    },
    Phase.RECOVERING: {
        Trigger.RESUME: Phase.IN_FLIGHT,
        Trigger.INTERRUPT: Phase.WAITING,
        Trigger.DEFER: Phase.WAITING,
        Trigger.FAIL: Phase.IDLE,
        Trigger.PARK: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
    },
    Phase.IN_FLIGHT: {
        Trigger.INTERRUPT: Phase.WAITING,
        Trigger.DEFER: Phase.WAITING,
        Trigger.COMPLETE: Phase.IDLE,
        Trigger.FAIL: Phase.IDLE,
        Trigger.STOP: Phase.IDLE,
    },
}


class IllegalTransition(Exception):
    """A rule asked for a move that the table lacks. This is a bug, never bad input."""


def advance(phase: Phase, trigger: Trigger) -> Phase:
    try:
        return TRANSITIONS[phase][trigger]
    except KeyError:
        raise IllegalTransition(f"a turn that is {phase} cannot {trigger}") from None


# Changes of phase.


def opened(
    turn_id: str,
    agent: str,
    messages: Sequence[Message],
    mode: Mode,
    *,
    follows_cut: bool,
    follows_outage: bool,
    is_late: bool,
    not_before: float,
    retried_at: float | None = None,
) -> Turn:
    return Turn(
        id=turn_id,
        agent=agent,
        messages=tuple(messages),
        phase=advance(Phase.IDLE, Trigger.OPEN),
        mode=mode,
        follows_cut=follows_cut,
        follows_outage=follows_outage,
        is_late=is_late,
        not_before=not_before,
        retried_at=retried_at,
    )


def marked(turn: Turn, *, is_unlisted: bool = False) -> Turn:
    phase = advance(turn.phase, Trigger.MARK if turn.cause is None else Trigger.RECOVER)
    if turn.call and turn.cause is None and turn.mode != "attach":
        turn = replace(turn, counted=(0, 0))
    return replace(
        turn, phase=phase, call=turn.call + 1, attempt=turn.attempt + 1, is_unlisted=is_unlisted
    )


def resumed(turn: Turn, mode: Mode) -> Turn:
    turn = replace(turn, phase=advance(turn.phase, Trigger.RESUME), mode=mode)
    if mode == "attach":
        return turn
    return replace(
        _begun_anew(turn),
        spent_before=(turn.crashes, turn.resumes),
        began_in=turn.attempt,
        counted=(0, 0),
    )


def detached(turn: Turn) -> Turn:
    """The agent no longer has the work. Finding that out was no attempt, and recovery goes on."""
    waiting = _waiting(replace(turn, attachable=False), Trigger.INTERRUPT, 0)
    return replace(waiting, attempt=turn.attempt - 1)


def interrupted(turn: Turn, cause: Cause, until: float) -> Turn:
    """A handover is the one cut that spends no attempt."""
    return replace(
        _waiting(turn, Trigger.INTERRUPT, until),
        cause=cause,
        crashes=turn.crashes + (cause is not Cause.HANDOVER),
        resumes=turn.resumes + 1,
        deferrals=0,
    )


def errored(turn: Turn, now: float, until: float) -> Turn:
    """The agent failed in a way that is safe to retry."""
    return replace(
        _waiting(turn, Trigger.INTERRUPT, until),
        cause=Cause.AGENT_ERROR,
        errors=turn.errors + 1,
        deferrals=0,
        active_at=now,
    )


def deferred(turn: Turn, until: float, *, taken: bool) -> Turn:
    """The agent cannot serve. If it may have begun, the next call goes through recovery."""
    waiting = replace(_waiting(turn, Trigger.DEFER, until), deferrals=turn.deferrals + 1)
    if taken:
        return replace(waiting, cause=turn.cause or Cause.AGENT_ERROR)
    return replace(waiting, attempt=turn.attempt - 1)


def _waiting(turn: Turn, trigger: Trigger, until: float) -> Turn:
    waiting = replace(turn, phase=advance(turn.phase, trigger), not_before=until)
    return waiting if turn.attachable else _begun_anew(waiting)


def _begun_anew(turn: Turn) -> Turn:
    """The work that asked is over. If the next needs permission for something else, it asks."""
    withdrawn = {question.subject for question in turn.approvals if not question.lasting}
    return replace(
        turn,
        attachable=False,
        approvals=tuple([question for question in turn.approvals if question.lasting]),
        decisions=tuple([decision for decision in turn.decisions if decision.lasting]),
        unanswered=turn.unanswered | withdrawn,
    )


# Changes within a phase.


def gathered(turn: Turn, pieces: Sequence[Message], until: float) -> Turn:
    """More of an album or a paste has come."""
    return replace(turn, messages=(*turn.messages, *pieces), not_before=until)


def with_messages(turn: Turn, messages: tuple[Message, ...]) -> Turn:
    """Its messages' files have been fetched, or their senders' access has changed."""
    return replace(turn, messages=messages)


def amended(turn: Turn, messages: Sequence[Message]) -> Turn:
    """One of its messages has been edited or deleted."""
    return replace(
        turn, messages=tuple(messages), amended=turn.amended + 1, was_reworded=turn.attempt > 0
    )


def active(turn: Turn, at: float) -> Turn:
    """Its age counts from `at`."""
    return replace(turn, active_at=at)


def lively(turn: Turn, now: float) -> Turn:
    return replace(turn, active_at=now, deferrals=0)


def listed(turn: Turn, *, is_presumed: bool) -> Turn:
    return replace(turn, is_unlisted=False, presumed=turn.presumed + is_presumed)


def charged(turn: Turn, tokens: tuple[int, int]) -> Turn:
    return replace(turn, counted=(turn.counted[0] + tokens[0], turn.counted[1] + tokens[1]))


def lasting(turn: Turn, *, attachable: bool) -> Turn:
    return replace(turn, attachable=attachable)


def forgiven(turn: Turn) -> Turn:
    """Restarts that its work has outlived are not held against it."""
    crashes, resumes = turn.spent_before
    return replace(turn, crashes=crashes, resumes=resumes)


def paused(turn: Turn, until: float) -> Turn:
    return replace(turn, not_before=until)


def refunded(turn: Turn) -> Turn:
    """One of its crashes was only a handover."""
    return replace(turn, crashes=turn.crashes - 1, not_before=0)


def with_steps(turn: Turn, under: str, origin_id: str = "") -> Turn:
    return replace(turn, steps_under=under, inherited_origin=origin_id or turn.inherited_origin)


def progressed(
    turn: Turn,
    now: float,
    *,
    committed: bool,
    tools: tuple[RunningTool, ...] | None,
    handle: str | None,
) -> Turn:
    return replace(
        lively(turn, now),
        committed=turn.committed or committed,
        tools=turn.tools if tools is None else tools,
        handle=handle or turn.handle,
    )


def asked(turn: Turn, question: Approval) -> Turn:
    return replace(turn, approvals=(*turn.approvals, question), active_at=question.asked_at)


def asked_again(turn: Turn, earlier: Approval | Decision) -> Turn:
    """The running call has come to a question of an earlier one."""
    questions = [replace(q, call=turn.call) if q is earlier else q for q in turn.approvals]
    decisions = [replace(d, call=turn.call) if d is earlier else d for d in turn.decisions]
    return replace(turn, approvals=tuple(questions), decisions=tuple(decisions))


def shown(turn: Turn, code: str, when: Shown) -> Turn:
    questions = [replace(q, shown=when) if q.code == code else q for q in turn.approvals]
    return replace(turn, approvals=tuple(questions))


def decided(turn: Turn, ask_id: str, now: float) -> Turn:
    others = tuple(question for question in turn.approvals if question.ask_id != ask_id)
    return replace(turn, approvals=others, active_at=now)


def with_decision(turn: Turn, decision: Decision) -> Turn:
    return replace(turn, decisions=(*turn.decisions, decision))


def lapsed(turn: Turn, question: Approval) -> Turn:
    return replace(turn, unanswered=turn.unanswered | {question.subject})


def told(turn: Turn, notice: str) -> Turn:
    return replace(turn, told=turn.told | {notice})


def rebound(turn: Turn, agent: str) -> Turn:
    """Another agent takes over, which has nothing of the turn."""
    return replace(
        _begun_anew(turn),
        agent=agent,
        former_agent=turn.agent,
        mode="continue" if turn.mode == "attach" else turn.mode,
        committed=False,
        handle=None,
        not_before=0,
    )


def with_lost_work(turn: Turn, work: Sequence[RunningTool]) -> Turn:
    """The agent is to hear of background work that may have died, as it does of tools."""
    known = {tool.id for tool in turn.tools}
    return replace(turn, tools=(*turn.tools, *(each for each in work if each.id not in known)))


def outlined(turn: Turn) -> Turn:
    """Enough to name it to its agent, and little to store."""
    lead = replace(turn.lead, quoted=None, context=(), metadata=None, attachments=(), update=None)
    lead = replace(lead, text=lead.text[:_LONGEST_OUTLINE])
    return replace(turn, messages=(lead,), tools=(), approvals=(), decisions=())


def born_cut(turn: Turn, resumes: int) -> Turn:
    """A turn that checks on lost work is recovered from its first call."""
    return replace(turn, cause=Cause.CRASH, resumes=resumes)
