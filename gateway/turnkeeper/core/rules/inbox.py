"""Reading the inbox: which waiting messages make the next turn, and when."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from turnkeeper.core.record import phases
from turnkeeper.core.record.files import gone
from turnkeeper.core.record.message import Errand, Message
from turnkeeper.core.record.session import Turn
from turnkeeper.core.rules import commands, outbox, sight, turns
from turnkeeper.core.rules.draft import Draft
from turnkeeper.core.text.prompts import gone_files

GATHERING = 1
"""How long a turn waits for the next piece of an album or a paste. Platforms mark no end."""
WIDEST_GAP = 3


def read(draft: Draft) -> None:
    waiting = _after_commands(draft)
    turn = draft.turn if draft.has_turn else None
    if turn and turn.call == 0 and (pieces := _pieces_after(turn.lead, waiting)):
        draft.consume(pieces)
        draft.turn = phases.gathered(turn, pieces, _whole_at(pieces[-1]))
        waiting = waiting[len(pieces) :]
    if not waiting or len(draft.outbox) >= outbox.BACKLOG_THAT_HOLDS_TURNS:
        return
    if turn and draft.policy.when_busy == "interrupt" and _is_speech(waiting[-1]):
        # The newer message often amends the older one, so the agent should still see that.
        turns.remember(draft, "")
        turns.stop(draft, "a newer message replaced it")
        waiting[-1] = _with_files_of(draft, turn, waiting[-1])
    if not draft.has_turn:
        _open_next(draft, waiting)


def _after_commands(draft: Draft) -> list[Message]:
    """Act on all that does not wait, and return what does."""
    inbox, lists = draft.inbox, draft.policy.lists
    # A backlog is read at every step, so the usual one is recognised at a glance.
    if not [m for m in inbox if m.command or m.refusal or m.errand] and all(
        lists(user, None) for user in {message.user for message in inbox}
    ):
        return list(inbox)
    waiting: list[Message] = []
    for message in inbox:
        commands.act_or_queue(draft, message, waiting)
    return waiting


def _with_files_of(draft: Draft, turn: Turn, message: Message) -> Message:
    files = (*turn.attachments, *message.attachments)
    excess = max(len(files) - draft.policy.max_attachments, 0)
    if excess:
        left_out = gone_files(gone(file, "there were too many files") for file in files[:excess])
        outbox.notify(draft, [message], "files_gone", files=left_out)
    return replace(message, attachments=files[excess:])


def _open_next(draft: Draft, waiting: Sequence[Message]) -> None:
    first, *rest = waiting
    if first.command and sight.is_unsure(draft, first):
        return
    if first.command or first.errand is Errand.RERUN:
        commands.retry(draft, first)
        if not draft.has_turn:
            read(draft)
        return
    if draft.policy.when_busy != "queue" and _is_speech(first):
        taken = [first, *takewhile(_is_speech, rest)]
    else:
        taken = [first, *_pieces_after(first, rest)]
    draft.consume(taken)
    turns.open_turn(draft, taken, not_before=_whole_at(taken[-1]))
    if first.ends_work:
        draft.work = tuple(each for each in draft.work if each.id != first.ends_work)


def _is_speech(message: Message) -> bool:
    """Only what users say is merged with more of the same, or interrupts a turn."""
    return not (message.command or message.by_operator or message.agent)


def _pieces_after(message: Message, waiting: Sequence[Message]) -> list[Message]:
    pieces = []
    for piece in waiting:
        if not (
            (message.goes_on or (message.album and message.album == piece.album))
            and _is_speech(piece)
            and piece.user == message.user
            and piece.received_at - message.received_at <= WIDEST_GAP
        ):
            break
        pieces.append(message := piece)
    return pieces


def _whole_at(last: Message) -> float:
    return last.received_at + GATHERING if last.album or last.goes_on else 0
