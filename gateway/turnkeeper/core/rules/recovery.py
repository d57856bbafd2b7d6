"""What to do with a turn that was cut short: one table, whoever asks and whatever the cause."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from turnkeeper.core.events import Claimed, Evidence, Unavailable
from turnkeeper.core.policy import Policy
from turnkeeper.core.record import phases
from turnkeeper.core.record.message import Refusal
from turnkeeper.core.record.session import Cause, Mode, Turn
from turnkeeper.core.record.timeline import Happening, Label, Outcome
from turnkeeper.core.rules import commands, outbox, turns
from turnkeeper.core.rules.draft import JOURNALLED_REPEATS, Draft
from turnkeeper.core.text import prompts

MAX_RESUMES = 10
"""Clean restarts spend no attempt, yet an agent can restart its own gateway for ever."""
ATTACHED_FOR_GOOD = 30
"""Seconds after which a call that has attached reports `Outlived`."""


class Action(StrEnum):
    STOP = "stop"
    REFUSE = "refuse"
    PARK = "park"
    EXAMINE = "examine"
    ASK_LATER = "ask_later"
    ATTACH = "attach"
    CONTINUE = "continue"
    REPLAY = "replay"


class Facts(Struct, frozen=True, kw_only=True):
    stop_waiting: bool = False
    allowed: bool = True
    out_of_attempts: bool = False
    out_of_resumes: bool = False
    stale: bool = False
    unreached: bool = False
    must_ask: bool = False
    has_text: bool = True
    evidence: Evidence | None = None
    """None until the agent has been asked."""


class Row(Struct, frozen=True):
    fits: Callable[[Facts], bool]
    action: Action
    notice: str = ""


_MODES: dict[Action, Mode] = {
    Action.ATTACH: "attach",
    Action.CONTINUE: "continue",
    Action.REPLAY: "replay",
}
_KEPT = (Evidence.HAS_PROMPT, Evidence.HAS_TEXT_ONLY)

TABLE = (
    Row(lambda it: it.stop_waiting, Action.STOP),
    Row(lambda it: not it.allowed, Action.REFUSE),
    Row(lambda it: it.out_of_attempts, Action.PARK, "parked_attempts"),
    Row(lambda it: it.out_of_resumes, Action.PARK, "parked_resumes"),
    Row(lambda it: it.evidence is None, Action.EXAMINE),
    Row(lambda it: it.evidence is Evidence.RUNNING, Action.ATTACH),
    Row(lambda it: it.stale and it.unreached, Action.PARK, "parked_unreachable"),
    Row(lambda it: it.stale, Action.PARK, "parked_old"),
    Row(lambda it: it.must_ask, Action.PARK, "parked_ask"),
    Row(lambda it: it.evidence is Evidence.UNREACHABLE, Action.ASK_LATER),
    Row(lambda it: not it.has_text, Action.CONTINUE),
    Row(lambda it: it.evidence in _KEPT, Action.CONTINUE),
    Row(lambda it: True, Action.REPLAY),
)


def decide(facts: Facts) -> Row:
    return next(row for row in TABLE if row.fits(facts))


def is_last_attempt(turn: Turn, policy: Policy) -> bool:
    """Whether the turn has been through a crash, and one more would park it."""
    return turn.crashes > 0 and turn.crashes + 1 >= policy.max_attempts


def unasked(turn: Turn) -> Evidence:
    """Of an agent that cannot be asked. Trying to attach is then the way to find out."""
    return Evidence.RUNNING if turn.attachable else Evidence.CANNOT_TELL


def on_claim(draft: Draft, event: Claimed) -> None:
    if (active_at := draft.turn.active_at) and event.waited and not draft.turn.deferrals:
        draft.turn = phases.active(draft.turn, min(active_at + event.waited, draft.now))
    if draft.turn.is_marked:
        interrupt(draft, Cause.CRASH if event.abandoned else Cause.HANDOVER)
    _refuse_some(draft)
    if draft.turn.agent not in draft.policy.agents:
        _rebind(draft)
    turn = draft.turn
    if draft.now < event.doubted_until and turn.crashes >= draft.policy.max_attempts:
        draft.turn = phases.paused(turn, event.doubted_until)  # A refund would save it.
    else:
        recover(draft, None)


def interrupt(draft: Draft, cause: Cause, reason: str = "") -> None:
    turn = draft.turn
    draft.journal(
        turn.keys, Happening.INTERRUPTED, cause=cause, attempt=turn.attempt, reason=reason
    )
    # A supervisor that has just signalled the agent may be about to signal us.
    pause = draft.backoff(turn.crashes, turns.MAX_AGENT_BACKOFF) if cause is Cause.AGENT_DIED else 0
    draft.turn = phases.interrupted(turn, cause, draft.now + pause)
    outbox.bury_preview(draft)


def detach(draft: Draft) -> None:
    turn = draft.turn
    reason = "the agent no longer has the work"
    draft.journal(turn.keys, Happening.INTERRUPTED, attempt=turn.attempt, reason=reason)
    draft.turn = phases.detached(turn)


def _refuse_some(draft: Draft) -> None:
    """In a merged turn, one sender's loss of access is not the others'."""
    messages = draft.turn.messages
    allowed = tuple(filter(draft.policy.allows, messages))
    if allowed and allowed != messages:
        refused = [message.key for message in messages if message not in allowed]
        draft.close(refused, Outcome.REFUSED, Refusal.NOT_ALLOWED)
        draft.turn = phases.with_messages(draft.turn, allowed)
        turns.label(draft, Label.IN_FLIGHT if draft.turn.call else Label.QUEUED)


def _rebind(draft: Draft) -> None:
    agent = draft.policy.agent_for(draft.world.route)
    reason = f"the agent {draft.turn.agent} is no longer configured; {agent} takes over"
    draft.journal(draft.turn.keys, Happening.REBOUND, reason=reason)
    draft.bindings = {k: v for k, v in draft.bindings.items() if k != draft.turn.agent}
    draft.turn = phases.rebound(draft.turn, agent)


def recover(draft: Draft, evidence: Evidence | None) -> None:
    turn = draft.turn
    if evidence is Evidence.CANNOT_TELL and turn.committed:
        evidence = Evidence.HAS_PROMPT
    row = decide(_facts(draft, evidence))
    if row.action is Action.EXAMINE:
        return
    if turn.deferrals < JOURNALLED_REPEATS or row.action not in (Action.ASK_LATER, turn.mode):
        draft.journal(turn.keys, Happening.RECOVERED, cause=turn.cause, action=row.action)
    match row.action:
        case Action.STOP:
            pass  # The command itself ends the turn, later in this step.
        case Action.REFUSE:
            turns.refuse(draft, Refusal.NOT_ALLOWED)
        case Action.PARK:
            turns.park(draft, row.notice)
        case Action.ASK_LATER:
            turns.defer(draft, Unavailable(turn.id, turn.call, "the agent could not be asked"))
        case _:
            draft.turn = phases.resumed(turn, _MODES[row.action])
            if turn.resumes and draft.policy.announce and row.action is not Action.ATTACH:
                turns.tell_once(draft, "resumed")


def _facts(draft: Draft, evidence: Evidence | None) -> Facts:
    turn, policy = draft.turn, draft.policy
    return Facts(
        stop_waiting=any(commands.stops_turn(draft, message) for message in draft.inbox),
        allowed=all(map(policy.allows, turn.messages)),
        out_of_attempts=turn.crashes >= policy.max_attempts,
        out_of_resumes=turn.resumes > MAX_RESUMES,
        stale=turns.is_stale(turn, draft),
        unreached=turn.deferrals > 0,
        must_ask=not policy.resume and turn.cause is not Cause.AGENT_ERROR,
        has_text=bool(turn.lead.update or prompts.captured_text(turn)),
        evidence=evidence,
    )
