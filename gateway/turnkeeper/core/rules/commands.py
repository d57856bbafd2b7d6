"""What does not wait behind a turn: commands, errands and refusals."""

from turnkeeper.core.events import ClearHistory, Relabel, Reopen
from turnkeeper.core.record import phases
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Command, Errand, Message, Refusal
from turnkeeper.core.record.timeline import Happening, Label, Outcome
from turnkeeper.core.rules import approvals, backdrop, choices, outbox, shelf, sight, stops, turns
from turnkeeper.core.rules.draft import Draft
from turnkeeper.core.text.notices import rough_duration
from turnkeeper.core.text.prompts import is_blank


def act_or_queue(draft: Draft, message: Message, waiting: list[Message]) -> None:
    """Deal with a message now, if it is of that kind, or add it to those that wait for a turn."""
    if message.refusal or not draft.policy.allows(message):
        _refuse(draft, message, message.refusal or Refusal.NOT_ALLOWED)
    elif message.command in (Command.STOP, Command.NEW):
        _stop(draft, message, waiting)
    elif message.command in (Command.APPROVE, Command.DENY):
        if not sight.is_unsure(draft, message):
            notice, values = approvals.answer(draft, message)
            _handle(draft, message, notice, **values)
    elif message.command is Command.STATUS:
        _report(draft, message, len(waiting))
    elif message.choice:
        _press(draft, message, waiting)
    elif message.command is Command.HELP:
        _help(draft, message)
    elif message.command is Command.RETRY and _is_in_vain(draft, message):
        retry(draft, message)
    elif not (message.errand and _run_errand(draft, message, waiting)):
        waiting.append(message)


def _help(draft: Draft, command: Message) -> None:
    greeting = draft.policy.in_language(command.language).notices.get("greeting")
    if command.greets and greeting:
        outbox.offer(draft, [command], greeting)
        _close(draft, command)
    else:
        _handle(draft, command, "help")


def _press(draft: Draft, press: Message, waiting: list[Message]) -> None:
    if chosen := choices.pressed(draft, press):
        waiting.append(chosen)
        return
    draft.consume([press])
    outbox.offer(draft, [press], outbox.worded(draft, press, "button_expired"), is_last=True)
    draft.close([press.key], Outcome.REFUSED, "its button is no longer kept")


def _run_errand(draft: Draft, message: Message, waiting: list[Message]) -> bool:
    if message.errand is Errand.BOUNCE and message.about:
        outbox.bounce(draft, message.about, message.text)
        _close(draft, message)
    elif message.errand is Errand.STOP and message.about:
        stops.stop(draft, message.about, waiting)
        _close(draft, message)
    elif message.errand is Errand.REFUND:
        _refund(draft, message)
    elif any(each.key in draft.session().open_keys for each in message.carried):
        _close(draft, message)  # Somebody else's retry got there first.
    elif message.errand is Errand.DISMISS:
        stops.dismiss(draft, [each.key for each in message.carried], waiting)
        _close(draft, message)
    elif message.errand is Errand.SEND and len(draft.outbox) < outbox.MAX_BACKLOG:
        _send(draft, message)
    else:
        return False
    return True


def _refund(draft: Draft, errand: Message) -> None:
    turn_id, crashes = errand.text.split()
    if draft.has_turn and draft.turn.id == turn_id and draft.turn.crashes > int(crashes):
        draft.turn = phases.refunded(draft.turn)
        reason = "its gateway was only cut off from the store, so no attempt is spent"
        draft.journal(draft.turn.keys, Happening.REFUNDED, reason=reason)
    _close(draft, errand)


def _is_in_vain(draft: Draft, request: Message) -> bool:
    return not sight.is_unsure(draft, request) and not shelf.wanted_by(draft, request)


def retry(draft: Draft, request: Message) -> None:
    """Open a new turn on old messages, for `/retry` or for the operator."""
    messages = shelf.wanted_by(draft, request)
    if not request.command:
        _close(draft, request)
    elif messages:
        _handle(draft, request, "retrying")
    else:
        named = [each for each in draft.shelved if request.code in ("", each.code)]
        is_seen = all(sight.could_see(draft, request, each.shown) for each in named)
        _handle(draft, request, "nothing_to_retry" if is_seen else "crossed")
    if not messages:
        return
    inherited = shelf.steps_of(draft, messages[-1])
    shelf.take(draft, {message.key for message in messages})
    draft.effects += map(Reopen, messages)
    turns.open_turn(draft, messages, again=True)
    draft.turn = phases.with_steps(draft.turn, *inherited)
    draft.journal_turn(Happening.RETRIED)


def _send(draft: Draft, errand: Message) -> None:
    key = errand.about or errand.key
    others = [each.key for each in errand.carried]
    if errand.about:
        _close(draft, errand)
        draft.journal([*others, key], Happening.RETRIED)
    else:
        draft.consume([errand])
        backdrop.note_send(draft, errand)
    outbox.add_answer(draft, errand.parts, (*others, key))
    draft.effects += [Relabel(other, None) for other in others]
    draft.effects.append(Relabel(key, Label.DELIVERING))


def stops_turn(draft: Draft, message: Message) -> bool:
    if message.errand is Errand.STOP:
        return message.about in draft.turn.keys
    return (
        message.command in (Command.STOP, Command.NEW)
        and draft.policy.allows(message)
        and draft.session_id != _session_id(message)
        and not sight.came_after(draft.turn.lead, message)
    )


def _session_id(new: Message) -> str:
    return derive_id(new.key, new.received_at)


def _stop(draft: Draft, command: Message, waiting: list[Message]) -> None:
    is_new = command.command is Command.NEW
    has_more = is_new and (command.brings_material or not is_blank(command.argument))
    # With more to say, it stays in the inbox until its turn opens, and must act only once.
    if draft.session_id != _session_id(command):
        is_overtaken = draft.has_turn and not stops_turn(draft, command)
        notice = _stop_earlier(draft, command, waiting)
        if is_new:
            # Two that wait together would each start afresh at every step.
            is_overtaken |= draft.session_id in map(_session_id, waiting)
            notice = "crossed" if is_overtaken else _start_afresh(draft, command)
        if not has_more or is_overtaken:
            _handle(draft, command, notice)
            return
        if not draft.policy.traits.few_notices:  # The answer to the rest will show it.
            outbox.notify(draft, [command], notice)
    waiting.insert(0, turns.as_speech(command))


def _stop_earlier(draft: Draft, command: Message, waiting: list[Message]) -> str:
    """End what was sent before the command, and return the notice that says how that went."""
    reason, had_turn = f"/{command.command}", draft.has_turn
    if had_turn and not stops_turn(draft, command):
        return "crossed"
    earlier = [each for each in waiting if not sight.came_after(each, command)]
    waiting[:] = [each for each in waiting if sight.came_after(each, command)]
    notice = "stopped" if earlier or had_turn else "crossed" if waiting else "nothing_to_stop"
    if draft.work:
        notice = "stopped_with_work"
    if had_turn:
        turns.stop(draft, reason)
    draft.work = ()
    draft.consume(earlier)
    draft.close([message.key for message in earlier], Outcome.STOPPED, reason)
    return notice


def _start_afresh(draft: Draft, command: Message) -> str:
    draft.session_id = _session_id(command)
    draft.bindings, draft.shelved, draft.last_turn_cut = {}, (), False
    draft.unfinished, draft.checkpoint = (), None
    backdrop.clear(draft, command)
    draft.effects.append(ClearHistory())
    return "new"


def _report(draft: Draft, command: Message, queued: int) -> None:
    if draft.has_turn:
        age = rough_duration(draft.now - draft.turn.lead.received_at)
        _handle(draft, command, "status_busy", age=age, queued=queued)
    else:
        _handle(draft, command, "status_idle", queued=queued)


def _handle(draft: Draft, command: Message, notice: str, /, **values: object) -> None:
    outbox.notify(draft, [command], notice, **values)
    has_rest = command.had_files or not is_blank(command.argument[len(command.code) :])
    if has_rest and command.command is not Command.NEW:
        outbox.notify(draft, [command], "command_only", command=command.command)
    _close(draft, command)


def _close(draft: Draft, message: Message) -> None:
    draft.consume([message])
    name = "start" if message.greets else message.command
    draft.close([message.key], Outcome.HANDLED, message.errand or f"/{name}")


def _refuse(draft: Draft, message: Message, refusal: Refusal) -> None:
    draft.consume([message])
    outbox.tell_refusal(draft, message, refusal)
    if refusal is Refusal.UNREADABLE:
        draft.close([message.key], Outcome.FAILED, "its stored record could not be read")
    else:
        draft.close([message.key], Outcome.REFUSED, refusal)
