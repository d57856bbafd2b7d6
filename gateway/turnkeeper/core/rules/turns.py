"""A turn from its opening to its end, when nothing cuts it short."""

from collections.abc import Sequence
from zlib import crc32

from msgspec.structs import replace

from turnkeeper.core.events import (
    Answered,
    Failed,
    KeepCheckpoint,
    Progressed,
    Ready,
    Relabel,
    Remember,
    SessionBound,
    Unavailable,
    Used,
)
from turnkeeper.core.record import phases
from turnkeeper.core.record.files import Attachment, FileState
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Command, Message
from turnkeeper.core.record.phases import Trigger
from turnkeeper.core.record.replies import Button
from turnkeeper.core.record.session import Checkpointed, HistoryEntry, Turn
from turnkeeper.core.record.timeline import Happening, Label, Outcome
from turnkeeper.core.rules import backdrop, cancels, choices, outbox, shelf, steps
from turnkeeper.core.rules.draft import JOURNALLED_REPEATS, Draft
from turnkeeper.core.text import prompts, quoting
from turnkeeper.core.text.parts import make_parts
from turnkeeper.core.text.prompts import is_blank

MAX_ERROR_RETRIES = 2
MAX_AGENT_BACKOFF = 10
# A blip of a second or two is not worth a notice.
_QUIET_DEFERRALS = 2
_QUIET_WAIT = 5
_QUIET_DEFERRALS_OF_A_BOT = 6  # Twenty seconds or more, which its restart may take.
_LATE_AFTER = 600

PARK_REASONS = {
    "parked_attempts": "every attempt was cut short",
    "parked_resumes": "it was resumed too often",
    "parked_old": "it had been idle for longer than max_age",
    "parked_ask": 'it was interrupted, and the policy is "ask"',
    "parked_unreachable": "the agent stayed unavailable for max_age",
}


def as_speech(message: Message) -> Message:
    """What follows `/new` is the first message of the conversation that it starts."""
    if message.command is Command.NEW:
        return replace(message, command=None, text=message.argument)
    return message


def open_turn(
    draft: Draft, messages: Sequence[Message], *, not_before: float = 0, again: bool = False
) -> None:
    if again:
        messages = [(it.choice and choices.pressed(draft, it)) or as_speech(it) for it in messages]
    else:
        messages = backdrop.bring_up(draft, messages)
        messages = choices.by_number(draft, messages) if draft.backdrop.offers else messages
        for choice in [each for each in messages if each.pressed is not None]:
            draft.journal([choice.key], Happening.CHOSE, detail=choice.text)
    first, lead, policy = messages[0], messages[-1], draft.policy
    age = draft.now - (first.sent_at or first.received_at)
    own = lead.agent if lead.agent in policy.agents else None
    draft.turn = phases.opened(
        derive_id(lead.key, draft.now),
        own or policy.agent_for(draft.world.route),
        messages,
        "attach" if own and not again else "continue" if lead.agent else "new",
        follows_cut=draft.last_turn_cut,
        follows_outage=not again and shelf.waited_through_outage(draft, lead),
        is_late=age > _LATE_AFTER and not (first.agent or first.update),
        not_before=not_before,
        retried_at=draft.now if again else None,
    )
    draft.last_turn_cut = False


def is_stale(turn: Turn, draft: Draft) -> bool:
    return turn.active_at is not None and draft.now - turn.active_at >= draft.policy.max_age


def mark(draft: Draft, event: Ready) -> None:
    turn = draft.turn
    if event.amended != turn.amended:
        return
    if event.messages and len(event.messages) != len(turn.messages):
        return  # More of an album has come since, and is yet to be fetched.
    if event.messages:
        turn = phases.with_messages(turn, event.messages)
    active_at = draft.now if turn.active_at is None else turn.active_at + event.waited
    draft.turn = phases.active(turn, active_at)
    if turn.cause is None and turn.deferrals and is_stale(draft.turn, draft):
        park(draft, "parked_unreachable")
        return
    if _has_expired(turn, draft.now):
        fail(draft, "expired", "the platform's deadline for it had passed")
        return
    update = turn.lead.update
    if update and not draft.policy.has_bots and (update.is_quiet or update.expires_at):
        fail(draft, "expired", "it was for a bot, whose place another kind of agent has taken")
        return
    draft.turn = phases.marked(draft.turn, is_unlisted=turn.deferrals >= JOURNALLED_REPEATS)
    draft.journal_turn(
        Happening.DISPATCHED, attempt=turn.attempt + 1, reason=turn.agent, cause=turn.cause
    )
    if turn.call == 0:
        label(draft, Label.IN_FLIGHT)
    if event.messages and (gone := gone_values(draft.turn.attachments)):
        tell_once(draft, "files_gone", (), **gone)


def list_call(draft: Draft, *, is_presumed: bool) -> None:
    """The agent has taken a call that the timeline had left out, as one more of a long wait."""
    turn = draft.turn
    draft.journal(turn.keys, Happening.DISPATCHED, attempt=turn.attempt, reason=turn.agent)
    draft.turn = phases.listed(turn, is_presumed=is_presumed)


def gone_values(files: Sequence[Attachment]) -> dict[str, str]:
    """For the notice, if any is gone. `names` lacks the reasons, which are in English."""
    names = ", ".join(prompts.quoted(it.name) for it in files if it.state is FileState.GONE)
    return {"files": prompts.gone_files(files), "names": names} if names else {}


def _has_expired(turn: Turn, now: float) -> bool:
    """Work that is under way may finish."""
    update = turn.lead.update
    return bool(update and update.expires_at and update.expires_at <= now and not turn.attachable)


def label(draft: Draft, state: Label) -> None:
    # Only the lead is counted, so that a count of messages is a count of turns.
    *others, lead = draft.turn.keys
    for key in others:
        draft.effects.append(Relabel(key, None))
    draft.effects.append(Relabel(lead, state))


def tell_once(draft: Draft, notice: str, also: Sequence[Message] = (), /, **values: object) -> None:
    if notice not in draft.turn.told:
        draft.turn = phases.told(draft.turn, notice)
        outbox.notify(draft, (*also, *draft.turn.messages), notice, **values)


def on_progress(draft: Draft, event: Progressed) -> None:
    draft.turn = phases.progressed(
        draft.turn,
        draft.now,
        committed=event.committed,
        tools=event.tools,
        handle=event.handle,
    )


def charge(draft: Draft, event: Used) -> None:
    tokens = event.tokens
    reason = "the agent used {:,} tokens in and {:,} out".format(*tokens)
    draft.journal([event.key], Happening.USED, reason=reason, attempt=event.attempt, tokens=tokens)
    draft.effects.append(event)
    if draft.has_turn and draft.turn.id == event.turn_id:
        draft.turn = phases.charged(draft.turn, tokens)


def bind(draft: Draft, event: SessionBound) -> None:
    draft.bindings = {**draft.bindings, draft.turn.agent: event.value}
    if event.lost:
        draft.journal_turn(Happening.REBOUND, reason="the agent had lost its session")
        tell_once(draft, "memory_lost")


def complete(draft: Draft, event: Answered) -> None:
    text = "" if is_blank(event.text) else event.text
    remember(draft, "\n\n".join(filter(None, (*event.said, text))))
    if event.checkpoint is not None:
        draft.checkpoint = Checkpointed(draft.turn.agent, crc32(event.checkpoint))
        draft.effects.append(KeepCheckpoint(event.checkpoint))
    if text or event.files or event.choices:
        turn = draft.turn
        parts = make_parts(
            draft.turn_policy, turn.id, text, event.pieces, event.files, turn.lead.reply_target
        )
        parts = choices.offered(draft, turn.id, parts, event.choices)
        outbox.add_answer(draft, parts, turn.keys, turn.lead.language)
        label(draft, Label.DELIVERING)
    elif event.by_itself:
        draft.close(draft.turn.keys, Outcome.ANSWERED, "the platform took what the bot sent")
    else:
        what = "add nothing to what it had said" if event.said else "say nothing"
        draft.close(draft.turn.keys, Outcome.SILENT, f"the agent chose to {what}")
    end(draft, Trigger.COMPLETE)


def remember(draft: Draft, answer: str) -> None:
    turn = draft.turn
    if turn.lead.update:
        return
    asked = prompts.captured_text(turn, names_files=True)
    if any(message.quotes for message in turn.messages):
        quotes = filter(quoting.is_remembered, quoting.for_agent(turn.messages, {}))
        asked = f"{quoting.in_words(quotes)}\n\n{asked}".lstrip("\n")
    backdrop.keep_files(draft)
    said = [HistoryEntry("user", asked), HistoryEntry("assistant", answer)]
    if entries := tuple([entry for entry in said if entry.text]):
        draft.effects.append(Remember(entries))
        if kept := draft.checkpoint:
            draft.checkpoint = replace(kept, behind=kept.behind + 1)


def on_failure(draft: Draft, event: Failed) -> None:
    turn = draft.turn
    draft.journal(turn.keys, Happening.AGENT_ERROR, reason=event.reason, detail=event.detail)
    if not event.retry or turn.errors >= MAX_ERROR_RETRIES:
        fail(draft, event.declined or "failed", event.reason)
        return
    until = draft.now + draft.backoff(turn.errors, MAX_AGENT_BACKOFF)
    draft.turn = phases.errored(turn, draft.now, until)


def defer(draft: Draft, event: Unavailable) -> None:
    """Wait for an agent that did not take the turn."""
    if draft.turn.follows_outage and draft.turn.call == 1:
        # It has been waiting for this agent since it was written, so the queue is parked together.
        draft.turn = phases.active(draft.turn, draft.turn.lead.received_at)
    turn = draft.turn
    if not turn.is_unlisted:
        draft.journal(turn.keys, Happening.DEFERRED, reason=event.reason)
    wait = max(event.retry_after or 0, draft.backoff(turn.deferrals, MAX_AGENT_BACKOFF))
    deadline = (turn.active_at or draft.now) + draft.policy.max_age
    draft.turn = phases.deferred(turn, min(draft.now + wait, deadline), taken=event.taken)
    if is_stale(turn, draft):
        park(draft, "parked_unreachable")
    elif _is_worth_a_notice(turn, wait) and not event.is_platform:
        queue = [each for each in draft.inbox if not (each.command or each.errand or each.agent)]
        tell_once(draft, "agent_unavailable", queue)


def _is_worth_a_notice(turn: Turn, wait: float) -> bool:
    if turn.lead.update:
        return turn.deferrals >= _QUIET_DEFERRALS_OF_A_BOT
    return turn.deferrals >= _QUIET_DEFERRALS or wait >= _QUIET_WAIT


def fail(draft: Draft, notice: str, reason: str) -> None:
    if former := draft.turn.former_agent:
        reason = f"the agent {former} is no longer configured; in its place, {reason}"
    _shelve(draft, notice, Outcome.FAILED, reason)
    end(draft, Trigger.FAIL)


def park(draft: Draft, notice: str) -> None:
    _shelve(draft, notice, Outcome.PARKED, PARK_REASONS[notice])
    draft.last_turn_cut = draft.turn.attempt > 0
    end(draft, Trigger.PARK)


def _shelve(draft: Draft, notice: str, outcome: Outcome, reason: str) -> None:
    turn = draft.turn
    code = shelf.put(draft, turn, notice).code
    notices = draft.turn_policy.notices
    retry = Button(notices["retry_button"], f"/retry {code}")
    buttons = () if draft.policy.has_bots else (retry,)  # Its press would go to the bot.
    outbox.offer(draft, turn.messages, notices[notice], code, buttons, is_last=True)
    draft.close(turn.keys, outcome, reason)


def stop(draft: Draft, reason: str) -> None:
    draft.close(draft.turn.keys, Outcome.STOPPED, reason)
    end(draft, Trigger.STOP)


def refuse(draft: Draft, reason: str) -> None:
    draft.close(draft.turn.keys, Outcome.REFUSED, reason)
    end(draft, Trigger.REFUSE)


def end(draft: Draft, trigger: Trigger) -> None:
    steps.leave(draft, trigger)
    cancels.leave(draft, trigger)
    draft.drop_turn(trigger)
