"""Delivery: replies wait in the session record until the platform has taken every part.

A preview shows an answer as it is written. It is sent as a bare placeholder, and filled only once
its id is stored. So however a turn ends, whoever owns the session then can turn it into the answer
or delete it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.events import SendResult, Sent
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.replies import Button, Part, Reply, ReplyKind
from turnkeeper.core.record.session import Delivery, Preview
from turnkeeper.core.record.timeline import Happening, Outcome
from turnkeeper.core.rules.draft import JOURNALLED_REPEATS, Draft
from turnkeeper.core.text.notices import word
from turnkeeper.core.text.parts import is_repeatable, make_parts, plainer

PATIENCE = 24 * 3600
MAX_BACKOFF = 30
_FEWEST_TRIES = 20
"""A gateway that was off for a day must not give up at the first failure after its boot."""
MAX_UNANSWERED = 3
_TRIES_AT_DELETING = 8
BACKLOG_THAT_HOLDS_TURNS = 20
"""No turn opens behind this many unsent replies, which bounds what turns can add."""
MAX_BACKLOG = 200
"""Past this, notices are kept only in the timeline. Just commands and refusals can get here."""


def add_answer(draft: Draft, parts: tuple[Part, ...], about: tuple[str, ...]) -> None:
    draft.journal(about, Happening.COMPLETED, reply=Reply("answer", parts))
    enqueue(draft, "answer", parts, about)


def notify(
    draft: Draft,
    about: Sequence[Message],
    notice: str,
    buttons: tuple[Button, ...] = (),
    /,
    **values: object,
) -> None:
    keys = tuple([message.key for message in about])
    text = word(draft.policy.notices, notice, **values)
    _notify(draft, keys, about[-1].reply_target, text, buttons)


def _notify(
    draft: Draft,
    about: tuple[str, ...],
    reply_to: str | None,
    text: str,
    buttons: tuple[Button, ...] = (),
) -> None:
    seed = derive_id(about[-1], text, draft.now, len(draft.effects))
    *first, last = make_parts(draft.policy, seed, text, None, (), reply_to)
    parts = (*first, replace(last, buttons=buttons))
    draft.journal(about, Happening.NOTIFIED, reply=Reply("notice", parts))
    if len(draft.outbox) < MAX_BACKLOG:
        enqueue(draft, "notice", parts, about)


def enqueue(draft: Draft, kind: ReplyKind, parts: tuple[Part, ...], about: tuple[str, ...]) -> None:
    delivery = Delivery(kind=kind, parts=parts, about=about, queued_at=draft.now)
    draft.outbox = (*draft.outbox, delivery)


def delete_later(draft: Draft, message_id: str, about: tuple[str, ...]) -> None:
    enqueue(draft, "preview", (Part(derive_id(message_id), "", replaces=message_id),), about)


def bounce(draft: Draft, key: str, reason: str) -> None:
    """Take a platform's late word that an answer did not arrive."""
    outbox = draft.outbox
    marked = tuple(
        replace(each, lost=reason) if each.kind == "answer" and key in each.about else each
        for each in outbox
    )
    if marked == outbox:
        draft.close([key], Outcome.UNDELIVERABLE, reason)
    draft.outbox = marked


def mark_next_send(draft: Draft) -> None:
    head = draft.outbox[0]
    if draft.world.may_send and not head.sending and head.not_before <= draft.now:
        _set_head(draft, replace(head, sending=True, first_sent_at=head.first_sent_at or draft.now))


def inherit_send(draft: Draft) -> None:
    """Deal with a send that an earlier owner marked, and never saw the end of."""
    outbox = draft.outbox
    if outbox and outbox[0].sending:
        reason = "the gateway stopped during the send"
        _try_again(draft, Sent(outbox[0].parts[0].id, SendResult.NO_RESPONSE, reason, 0))


def on_sent(draft: Draft, event: Sent) -> None:
    outbox = draft.outbox
    if not outbox or not outbox[0].sending or outbox[0].parts[0].id != event.part_id:
        return
    head = outbox[0]
    if head.kind == "preview":
        _on_preview_sent(draft, event)
    elif event.result is SendResult.ACCEPTED:
        draft.journal(head.about, Happening.SENT, reason=head.kind)
        _next_part(draft, head.lost)
    elif event.result is SendResult.REJECTED:
        _degrade(draft, event.reason)
    elif event.result is SendResult.CHAT_CLOSED:
        _give_up(draft, event.reason)
    elif draft.now - head.first_sent_at >= PATIENCE and head.failures >= _FEWEST_TRIES:
        _give_up(draft, f"still failing after 24 hours: {event.reason}")
    else:
        _try_again(draft, event)


def _on_preview_sent(draft: Draft, event: Sent) -> None:
    """Previews never hold up what is behind them for long, but half an answer is worth deleting."""
    head = draft.outbox[0]
    deleting = head.parts[0].replaces is not None
    unknown = event.result in (SendResult.NO_RESPONSE, SendResult.SERVER_ERROR)
    if (unknown or (deleting and event.result is SendResult.LATER)) and head.failures < (
        _TRIES_AT_DELETING if deleting else 1
    ):
        _try_again(draft, event)
        return
    _finish(draft, "")
    if event.message_id and not deleting:
        draft.preview = Preview(event.message_id, head.about)


def _try_again(draft: Draft, event: Sent) -> None:
    head = draft.outbox[0]
    unanswered = head.unanswered + (event.result is SendResult.NO_RESPONSE)
    if unanswered >= MAX_UNANSWERED and not is_repeatable(head.parts[0], draft.policy):
        reason = f"{unanswered} sends got no response: {event.reason}"
        draft.journal(head.about, Happening.SEND_FAILED, reason=reason, action="give up")
        _next_part(draft, reason)
        return
    if head.failures < JOURNALLED_REPEATS:
        draft.journal(head.about, Happening.SEND_FAILED, reason=event.reason, action="retry")
    wait = event.retry_after
    if wait is None or (wait == 0 and head.failures):
        wait = draft.backoff(head.failures, MAX_BACKOFF)
    again = replace(
        head,
        sending=False,
        failures=head.failures + 1,
        unanswered=unanswered,
        maybe_shown=head.maybe_shown or event.result is not SendResult.LATER,
        not_before=draft.now + min(wait, PATIENCE),
    )
    _set_head(draft, again)


def _degrade(draft: Draft, reason: str) -> None:
    head = draft.outbox[0]
    refused = head.parts[0]
    simpler = plainer(refused, draft.policy)
    action = "degrade" if simpler else "give up"
    draft.journal(head.about, Happening.SEND_FAILED, reason=reason, action=action)
    if refused.replaces:
        delete_later(draft, refused.replaces, head.about)
    if simpler:
        parts = (simpler, *head.parts[1:])
        _set_head(draft, replace(head, parts=parts, sending=False, failures=head.failures + 1))
        return
    if head.kind == "answer" and not head.lost:
        _notify(draft, head.about, None, draft.policy.notices["undeliverable"])
    _next_part(draft, reason)


def _give_up(draft: Draft, reason: str) -> None:
    head = draft.outbox[0]
    draft.journal(head.about, Happening.SEND_FAILED, reason=reason, action="give up")
    _finish(draft, reason)


def _next_part(draft: Draft, lost: str) -> None:
    head = draft.outbox[0]
    if len(head.parts) == 1:
        _finish(draft, lost)
        return
    remainder = Delivery(
        kind=head.kind, parts=head.parts[1:], about=head.about, queued_at=head.queued_at, lost=lost
    )
    _set_head(draft, remainder)


def _finish(draft: Draft, lost: str) -> None:
    head, draft.outbox = draft.outbox[0], draft.outbox[1:]
    if head.kind == "answer":
        outcome = Outcome.UNDELIVERABLE if lost else Outcome.ANSWERED
        draft.close(head.about, outcome, lost or "the platform took the answer")


def _set_head(draft: Draft, head: Delivery) -> None:
    draft.outbox = (head, *draft.outbox[1:])


def start_preview(draft: Draft) -> None:
    turn = draft.turn
    if draft.preview is None and all(each.kind != "preview" for each in draft.outbox):
        text, reply_to = draft.policy.notices["preview"], turn.lead.reply_target
        part = Part(derive_id(turn.id, "preview"), text, reply_to=reply_to)
        enqueue(draft, "preview", (part,), turn.keys)


def settle_preview(draft: Draft) -> None:
    """Once its turn is over, have the preview replaced by the answer, or else deleted."""
    preview, outbox = draft.preview, draft.outbox
    if preview is None or (draft.has_turn and draft.turn.keys == preview.about):
        return
    draft.preview = None
    for place, delivery in enumerate(outbox):
        first, *rest = delivery.parts
        if delivery.kind == "answer" and delivery.about == preview.about and first.text:
            parts = (replace(first, replaces=preview.message_id), *rest)
            draft.outbox = (*outbox[:place], replace(delivery, parts=parts), *outbox[place + 1 :])
            return
    delete_later(draft, preview.message_id, preview.about)
