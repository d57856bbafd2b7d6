"""Delivery: replies wait in the session record until the platform has taken every part.

A reply that is given up earns an apology, which is owed until the chat has taken it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.events import SendResult, Sent
from turnkeeper.core.record import phases
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Message, Refusal
from turnkeeper.core.record.replies import Button, Part, Reply, ReplyKind
from turnkeeper.core.record.session import Delivery, Owed, Preview, Shown
from turnkeeper.core.record.timeline import Happening, Outcome
from turnkeeper.core.rules import choices, shelf, sight
from turnkeeper.core.rules.draft import JOURNALLED_REPEATS, Draft
from turnkeeper.core.text.notices import IN_PASSING, word
from turnkeeper.core.text.parts import is_repeatable, make_parts, plainer

PATIENCE = 24 * 3600
MAX_BACKOFF = 30
_FEWEST_TRIES = 20
"""A gateway that was off for a day must not give up at the first failure after its boot."""
UNANSWERED_WAITS = (1, 5, 45, 240)
"""Each send with no response may have shown, so they are few, and outlast a short outage."""
_APOLOGY_WAITS = (30, 120, 600, 3600, 6 * 3600, 17 * 3600)
_TRIES_AT_DELETING = 8
BACKLOG_THAT_HOLDS_TURNS = 20
"""No turn opens behind this many unsent replies, which bounds what turns can add."""
MAX_BACKLOG = 200
"""Past this, notices are kept only in the timeline. Just commands and refusals can get here."""


def add_answer(
    draft: Draft, parts: tuple[Part, ...], about: tuple[str, ...], language: str | None = None
) -> None:
    draft.journal(about, Happening.COMPLETED, reply=Reply("answer", parts))
    draft.outbox = (*draft.outbox, _delivery(draft, "answer", parts, about, language))


def add_aside(draft: Draft, parts: tuple[Part, ...], about: tuple[str, ...]) -> None:
    """The agent's words ahead of its answer. They may be all, so their loss earns an apology."""
    draft.journal(about, Happening.SAID, reply=Reply("notice", parts))
    aside = _delivery(draft, "notice", parts, about, draft.turn.lead.language)
    draft.outbox = (*draft.outbox, replace(aside, role="last_word"))


def notify(draft: Draft, about: Sequence[Message], notice: str, /, **values: object) -> None:
    if not (draft.policy.traits.few_notices and notice in IN_PASSING):
        offer(draft, about, worded(draft, about[-1], notice, **values))


def worded(draft: Draft, to: Message, notice: str, /, **values: object) -> str:
    return word(draft.policy.in_language(to.language).notices, notice, **values)


def tell_refusal(draft: Draft, message: Message, refusal: Refusal) -> None:
    """Its `text` holds whatever only the way in could know: a pairing code, a wait or a size."""
    if refusal is Refusal.NOT_ALLOWED:
        return
    policy, known = draft.policy, message.text
    limits = {Refusal.TOO_LONG: policy.max_text, Refusal.TOO_MANY_FILES: policy.max_attachments}
    limit = limits.get(refusal, known)
    text = worded(draft, message, refusal.value, limit=limit, code=known, wait=known)
    offer(draft, [message], text, is_last=refusal is not Refusal.UNPAIRED)


def offer(
    draft: Draft,
    about: Sequence[Message],
    text: str,
    code: str = "",
    buttons: tuple[Button, ...] = (),
    *,
    is_last: bool = False,
) -> None:
    """Queue a notice that commands can refer to by `code`, or that is its message's last word."""
    if not (about := [each for each in about if not (each.update and each.update.is_quiet)]):
        return
    keys = tuple([message.key for message in about])
    notice = _notice(draft, keys, about[-1].reply_target, text, about[-1].language, buttons)
    draft.outbox = (*draft.outbox, replace(notice, code=code, role="last_word" if is_last else ""))
    if len(draft.outbox) > MAX_BACKLOG:
        draft.outbox, dropped = draft.outbox[:-1], draft.outbox[-1]
        _make_up_for(draft, dropped, draft.now)


def _notice(
    draft: Draft,
    about: tuple[str, ...],
    reply_to: str | None,
    text: str,
    language: str | None,
    buttons: tuple[Button, ...] = (),
) -> Delivery:
    seed = derive_id(about[-1], text, draft.now, len(draft.effects))
    *first, last = make_parts(draft.policy, seed, text, None, (), reply_to)
    parts = (*first, replace(last, buttons=buttons))
    draft.journal(about, Happening.NOTIFIED, reply=Reply("notice", parts))
    return _delivery(draft, "notice", parts, about, language)


def _delivery(
    draft: Draft,
    kind: ReplyKind,
    parts: tuple[Part, ...],
    about: tuple[str, ...],
    language: str | None,
) -> Delivery:
    language = language if draft.policy.translations else None
    return Delivery(kind=kind, parts=parts, about=about, queued_at=draft.now, language=language)


def enqueue(draft: Draft, kind: ReplyKind, parts: tuple[Part, ...], about: tuple[str, ...]) -> None:
    draft.outbox = (*draft.outbox, _delivery(draft, kind, parts, about, None))


def bury_preview(draft: Draft) -> None:
    if draft.preview:
        draft.preview = replace(draft.preview, is_buried=True)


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
        # An apology sent now would bounce too, and that nobody would hear of.
        _owe_apology(draft, (key,), None, None)
    draft.outbox = marked


def withdraw(draft: Draft, key: str) -> tuple[str, ...]:
    """Drop what is left of a message's answer, and say so. Returns the keys that it was for."""
    answer = next((it for it in draft.outbox if it.kind == "answer" and key in it.about), None)
    if answer is None:
        return ()
    draft.outbox = tuple([each for each in draft.outbox if each is not answer])
    if preview := answer.parts[0].replaces:
        delete_later(draft, preview, answer.about)
    text = draft.policy.in_language(answer.language).notices["stopped_by_operator"]
    notice = _notice(draft, answer.about, answer.parts[0].reply_to, text, answer.language)
    draft.outbox = (*draft.outbox, notice)
    return answer.about


def mark_next_send(draft: Draft) -> None:
    if draft.outbox[0].kind == "preview" and not draft.outbox[0].sending:
        draft.outbox = tuple(sorted(draft.outbox, key=lambda each: each.kind == "preview"))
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
        bury_preview(draft)
        if head.code and len(head.parts) == 1 and not head.lost:
            _mark_shown(draft, head.code, sight.shown_by(draft, head, event.message_id))
        _next_part(draft, head.lost)
    elif event.result is SendResult.CHAT_CLOSED:
        _give_up(draft, event.reason, None)
    elif event.result is SendResult.REJECTED or head.parts[0].replaces:
        _degrade(draft, event.reason)
    elif draft.now - head.first_sent_at >= PATIENCE and head.failures >= _FEWEST_TRIES:
        _give_up(draft, f"still failing after 24 hours: {event.reason}", draft.now)
    else:
        _try_again(draft, event)


def _mark_shown(draft: Draft, code: str, shown: Shown) -> None:
    shelf.mark_shown(draft, code, shown)
    if draft.has_turn:
        draft.turn = phases.shown(draft.turn, code, shown)


def _on_preview_sent(draft: Draft, event: Sent) -> None:
    """Everything else goes ahead of a preview, but half an answer is worth deleting."""
    head = draft.outbox[0]
    deleting = head.parts[0].replaces is not None
    unknown = event.result in (SendResult.NO_RESPONSE, SendResult.SERVER_ERROR)
    if (unknown or (deleting and event.result is SendResult.LATER)) and head.failures < (
        _TRIES_AT_DELETING if deleting else 1
    ):
        _try_again(draft, event)
        return
    _finish(draft, "", None)
    if event.message_id and not deleting:
        draft.preview = Preview(event.message_id, head.about)


def _try_again(draft: Draft, event: Sent) -> None:
    head = draft.outbox[0]
    is_unanswered = event.result is SendResult.NO_RESPONSE
    wait = event.retry_after
    if wait is None or (wait == 0 and head.failures):
        wait = draft.backoff(head.failures, MAX_BACKOFF)
    again = replace(
        head,
        sending=False,
        failures=head.failures + 1,
        unanswered=head.unanswered + is_unanswered,
        maybe_shown=head.maybe_shown or event.result is not SendResult.LATER,
    )
    if is_unanswered and head.kind != "preview" and not is_repeatable(head.parts[0], draft.policy):
        waits = _APOLOGY_WAITS if head.role == "apology" else UNANSWERED_WAITS
        pause = waits[head.unanswered] if head.unanswered < len(waits) else None
        if head.role == "apology":
            _set_head(draft, again)
            _finish(draft, event.reason, pause and draft.now + pause)
            return
        if pause is None:
            reason = f"{again.unanswered} sends got no response: {event.reason}"
            draft.journal(head.about, Happening.SEND_FAILED, reason=reason, action="give up")
            _next_part(draft, reason)
            return
        wait = wait and pause  # After a crash, the first repeat need not wait.
    if head.failures < JOURNALLED_REPEATS:
        draft.journal(head.about, Happening.SEND_FAILED, reason=event.reason, action="retry")
    _set_head(draft, replace(again, not_before=draft.now + min(wait, PATIENCE)))


def _degrade(draft: Draft, reason: str) -> None:
    head = draft.outbox[0]
    refused = head.parts[0]
    policy = draft.policy.in_language(head.language)
    simpler = plainer(refused, policy)
    action = "degrade" if simpler else "give up"
    draft.journal(head.about, Happening.SEND_FAILED, reason=reason, action=action)
    if refused.replaces:
        delete_later(draft, refused.replaces, head.about)
        head = replace(head, maybe_shown=False)  # Whatever the edit showed is being deleted.
    if simpler:
        lost_buttons = refused.buttons and not simpler.buttons
        listed = choices.in_place_of(draft, refused, policy) if lost_buttons else ()
        parts = (simpler, *listed, *head.parts[1:])
        _set_head(draft, replace(head, parts=parts, sending=False, failures=head.failures + 1))
    else:
        _next_part(draft, reason)


def _give_up(draft: Draft, reason: str, apologise_at: float | None) -> None:
    draft.journal(draft.outbox[0].about, Happening.SEND_FAILED, reason=reason, action="give up")
    is_apology = draft.outbox[0].role == "apology"
    _finish(draft, reason, None if is_apology else apologise_at)


def _next_part(draft: Draft, lost: str) -> None:
    head = draft.outbox[0]
    if len(head.parts) == 1:
        _finish(draft, lost, None if head.role == "apology" else draft.now)
        return
    remainder = Delivery(
        kind=head.kind,
        parts=head.parts[1:],
        about=head.about,
        queued_at=head.queued_at,
        lost=lost,
        code=head.code,
        role=head.role,
        language=head.language,
    )
    _set_head(draft, remainder)


def _finish(draft: Draft, lost: str, apologise_at: float | None) -> None:
    head, draft.outbox = draft.outbox[0], draft.outbox[1:]
    if lost:
        _make_up_for(draft, head, apologise_at)
    if head.kind == "answer":
        outcome = Outcome.UNDELIVERABLE if lost else Outcome.ANSWERED
        draft.close(head.about, outcome, lost or "the platform took the answer")


def _make_up_for(draft: Draft, lost: Delivery, due_at: float | None) -> None:
    if lost.role == "apology":
        draft.owed = Owed(replace(lost, sending=False, failures=0, lost=""), draft.now, due_at)
    elif lost.kind == "answer" or lost.role == "last_word":
        # Its offer of `/retry` may have been seen after all.
        shelf.mark_shown(draft, lost.code, Shown(lost.queued_at))
        _owe_apology(draft, lost.about, due_at, lost.language)


def _owe_apology(
    draft: Draft, about: tuple[str, ...], due_at: float | None, language: str | None
) -> None:
    """One apology that is yet to be sent stands for all that is lost meanwhile."""
    text = draft.policy.in_language(language).notices["undeliverable"]
    apology = _notice(draft, about, None, text, language)
    if not any(each.role == "apology" for each in draft.outbox):
        draft.owed = Owed(replace(apology, role="apology"), draft.now, due_at)


def offer_apology(draft: Draft) -> None:
    """Queue what is owed once it is due, or somebody has written and so shown the chat to work."""
    owed = draft.owed
    assert owed
    has_written = any(
        each.received_at > owed.since and not (each.by_operator or each.agent)
        for each in draft.inbox
    )
    if has_written or (owed.due_at is not None and owed.due_at <= draft.now):
        draft.outbox, draft.owed = (*draft.outbox, owed.apology), None


def _set_head(draft: Draft, head: Delivery) -> None:
    draft.outbox = (head, *draft.outbox[1:])
