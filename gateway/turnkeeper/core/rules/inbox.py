"""Reading the inbox: which waiting messages make the next turn, and when."""

from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter

from msgspec.structs import replace

from turnkeeper.core.policy import Policy
from turnkeeper.core.record import phases
from turnkeeper.core.record.files import gone
from turnkeeper.core.record.message import Errand, Message
from turnkeeper.core.record.session import Turn
from turnkeeper.core.rules import amendments, commands, outbox, sight, turns
from turnkeeper.core.rules.draft import Draft

GATHERING = 1
"""How long a turn waits for the next piece of an album, a paste or a forward. No end is marked."""
WIDEST_GAP = 3


def read(draft: Draft) -> None:
    _take_next(draft)
    # Their messages may just have left the inbox.
    if draft.inbox and amendments.are_waiting(draft):
        amendments.apply(draft)


def _take_next(draft: Draft) -> None:
    waiting = _after_commands(draft)
    turn = draft.turn if draft.has_turn else None
    if turn and turn.call == 0 and (pieces := _pieces_after(turn.lead, waiting)):
        draft.consume(pieces)
        draft.turn = phases.gathered(turn, pieces, _whole_at(draft.policy, pieces[-1]))
        waiting = waiting[len(pieces) :]
    if not waiting or len(draft.outbox) >= outbox.BACKLOG_THAT_HOLDS_TURNS:
        return
    if turn and draft.policy.when_busy == "interrupt" and waiting[-1].is_speech:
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
    if not [m for m in inbox if m.command or m.refusal or m.errand or m.choice] and all(
        lists(user, None) for user in {message.user for message in inbox}
    ):
        return list(inbox)
    waiting: list[Message] = []
    for message in amendments.apply(draft) if amendments.are_waiting(draft) else inbox:
        commands.act_or_queue(draft, message, waiting)
    return waiting


def _with_files_of(draft: Draft, turn: Turn, message: Message) -> Message:
    files = (*turn.attachments, *message.attachments)
    excess = max(len(files) - draft.policy.max_attachments, 0)
    if excess:
        left_out = [gone(file, "there were too many files") for file in files[:excess]]
        outbox.notify(draft, [message], "files_gone", **turns.gone_values(left_out))
    # The history has the words of its quoted material. Files must stay known as somebody else's.
    keys = {file.quote for file in files[excess:]} - {""}
    quotes = [replace(it, text="") for m in turn.messages for it in m.context if it.key in keys]
    return replace(message, attachments=files[excess:], context=(*quotes, *message.context))


def _open_next(draft: Draft, waiting: Sequence[Message]) -> None:
    first, *rest = waiting
    if first.command and sight.is_unsure(draft, first):
        return
    if first.command or first.errand is Errand.RERUN:
        commands.retry(draft, first)
        if not draft.has_turn:
            read(draft)
        return
    if draft.policy.when_busy != "queue" and first.is_speech:
        taken = [first, *takewhile(attrgetter("is_speech"), rest)]
    else:
        taken = [first, *_pieces_after(first, rest)]
    draft.consume(taken)
    turns.open_turn(draft, taken, not_before=_whole_at(draft.policy, taken[-1]))
    if first.ends_work:
        draft.work = tuple(each for each in draft.work if each.id != first.ends_work)


def _pieces_after(message: Message, waiting: Sequence[Message]) -> list[Message]:
    pieces = []
    for piece in waiting:
        if not (
            _belong_together(message, piece)
            and piece.is_speech
            and piece.user == message.user
            and piece.received_at - message.received_at <= WIDEST_GAP
        ):
            break
        pieces.append(message := piece)
    return pieces


def _belong_together(message: Message, piece: Message) -> bool:
    if message.is_forward or piece.is_forward:
        # After an outage, things that were sent hours apart come at once.
        gap = (piece.sent_at or 0) - (message.sent_at or piece.sent_at or 0)
        return message.is_speech and gap <= WIDEST_GAP
    return message.goes_on or bool(message.album and message.album == piece.album)


def starts_at_once(message: Message, policy: Policy) -> bool:
    """Whether, in an idle session, nothing about the message itself comes before its call."""
    is_plain = message.is_speech and not (message.refusal or message.choice or message.attachments)
    return is_plain and not _whole_at(policy, message)


def _whole_at(policy: Policy, last: Message) -> float:
    if last.album or last.goes_on or (last.is_forward and not last.text):
        return last.received_at + GATHERING
    wait = policy.traits.comment_wait
    if wait and last.is_speech and not (last.attachments or last.is_press or last.update):
        return last.received_at + wait
    return 0
