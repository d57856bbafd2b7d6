"""What does not wait behind a turn: commands, errands and refusals."""

from collections.abc import Sequence

from turnkeeper.core.events import ClearHistory, Relabel, Reopen
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Command, Errand, Message, Refusal
from turnkeeper.core.record.timeline import Happening, Label, Outcome
from turnkeeper.core.rules import approvals, outbox, turns
from turnkeeper.core.rules.draft import Draft
from turnkeeper.core.text.notices import rough_duration


def act(draft: Draft, message: Message, waiting: list[Message]) -> bool:
    """Deal with a message now, if it is of that kind. `waiting` is what is queued before it."""
    if message.refusal or not draft.policy.allows(message):
        _refuse(draft, message, message.refusal or Refusal.NOT_ALLOWED)
    elif message.errand:
        return _run_errand(draft, message)
    elif message.command in (Command.STOP, Command.NEW):
        _stop(draft, message, waiting)
        waiting.clear()
    elif message.command in (Command.APPROVE, Command.DENY):
        notice, values = approvals.answer(draft, message)
        _handle(draft, message, notice, **values)
    elif message.command is Command.STATUS:
        _report(draft, message, len(waiting))
    elif message.command is Command.HELP:
        _handle(draft, message, "help")
    elif message.command is Command.RETRY and not _to_retry(draft, message):
        _handle(draft, message, "nothing_to_retry")
    else:
        return False
    return True


def _run_errand(draft: Draft, message: Message) -> bool:
    if message.errand is Errand.BOUNCE and message.about:
        outbox.bounce(draft, message.about, message.text)
        _close(draft, message)
    elif message.carried and message.carried[-1].key in draft.session().open_keys:
        _close(draft, message)  # Somebody else's retry got there first.
    elif message.errand is Errand.SEND and len(draft.outbox) < outbox.MAX_BACKLOG:
        _send(draft, message)
    else:
        return False
    return True


def _to_retry(draft: Draft, request: Message) -> list[Message]:
    shelf = request.carried or draft.shelf
    if request.is_press and shelf and request.argument != turns.retry_code(shelf):
        return []
    return [message for message in shelf if draft.policy.allows(message)]


def retry(draft: Draft, request: Message) -> None:
    """Open a new turn on old messages, for `/retry` or for the operator."""
    messages = _to_retry(draft, request)
    if request.command:
        _handle(draft, request, "retrying" if messages else "nothing_to_retry")
    else:
        _close(draft, request)
    if not messages:
        return
    keys = {message.key for message in messages}
    draft.shelf = tuple(each for each in draft.shelf if each.key not in keys)
    draft.effects += map(Reopen, messages)
    turns.open_turn(draft, messages, again=True)
    draft.journal_turn(Happening.RETRIED)


def _send(draft: Draft, errand: Message) -> None:
    key = errand.about or errand.key
    if errand.about:
        _close(draft, errand)
        draft.journal([key], Happening.RETRIED)
    else:
        draft.consume([errand])
    outbox.add_answer(draft, errand.parts, (key,))
    draft.effects.append(Relabel(key, Label.DELIVERING))


def _stop(draft: Draft, command: Message, waiting: Sequence[Message]) -> None:
    reason = f"/{command.command}"
    notice = "stopped" if waiting or draft.has_turn else "nothing_to_stop"
    if draft.work:
        notice = "stopped_with_work"
    if draft.has_turn:
        turns.stop(draft, reason)
    draft.work = ()
    draft.consume(waiting)
    draft.close([message.key for message in waiting], Outcome.STOPPED, reason)
    if command.command is Command.NEW:
        notice = "new"
        draft.session_id = derive_id(command.key, draft.now)
        draft.bindings, draft.shelf, draft.last_turn_cut = {}, (), False
        draft.effects.append(ClearHistory())
    _handle(draft, command, notice)


def _report(draft: Draft, command: Message, queued: int) -> None:
    if draft.has_turn:
        age = rough_duration(draft.now - draft.turn.lead.received_at)
        _handle(draft, command, "status_busy", age=age, queued=queued)
    else:
        _handle(draft, command, "status_idle", queued=queued)


def _handle(draft: Draft, command: Message, notice: str, /, **values: object) -> None:
    outbox.notify(draft, [command], notice, (), **values)
    _close(draft, command)


def _close(draft: Draft, message: Message) -> None:
    draft.consume([message])
    draft.close([message.key], Outcome.HANDLED, message.errand or f"/{message.command}")


def _refuse(draft: Draft, message: Message, refusal: Refusal) -> None:
    draft.consume([message])
    if refusal is Refusal.UNREADABLE:
        outbox.notify(draft, [message], "unreadable")
        draft.close([message.key], Outcome.FAILED, "its stored record could not be read")
        return
    if refusal is not Refusal.NOT_ALLOWED:
        policy = draft.policy
        limit = policy.max_text if refusal is Refusal.TOO_LONG else policy.max_attachments
        outbox.notify(draft, [message], refusal.value, limit=limit, code=message.text)
    draft.close([message.key], Outcome.REFUSED, refusal)
