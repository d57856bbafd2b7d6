"""What the sender of a command could see when they sent it.

Platforms deliver late, twice and out of order, and our own words can be held up. So the platform's
order decides where it has one, then its clock, and only then ours.
"""

from turnkeeper.core.record.message import Message
from turnkeeper.core.record.session import Delivery, Shown
from turnkeeper.core.rules.draft import Draft

_CONFIRMATION_LAG = 1
"""How long a part may be on show before the platform's word of that reaches us."""


def shown_by(draft: Draft, confirmed: Delivery, message_id: str | None) -> Shown:
    began = max(confirmed.first_sent_at, confirmed.not_before)
    place = draft.policy.traits.place_of(message_id) if message_id else None
    return Shown(max(began, draft.now - _CONFIRMATION_LAG), place)


def could_see(draft: Draft, command: Message, shown: Shown | None) -> bool:
    if shown is None:
        return False
    if command.place is not None and shown.place is not None:
        return command.place > shown.place
    sent_by = command.received_at
    if command.sent_at is not None:
        # A whole number is from a platform that rounds down to seconds.
        sent_at = command.sent_at + (command.sent_at % 1 == 0)
        sent_by = min(sent_by, sent_at + draft.world.clock_lead)
    return sent_by >= shown.at


def is_unsure(draft: Draft, command: Message) -> bool:
    """Whether it may be a reply to what is being sent, which only the end of that send tells."""
    head = draft.outbox[0] if draft.outbox else None
    return bool(head and head.sending and head.code and not command.code)


def came_after(message: Message, command: Message) -> bool:
    """Whether a message that we got before the command was sent after it."""
    if message.place is not None and command.place is not None:
        return message.place > command.place
    if message.sent_at is not None and command.sent_at is not None:
        return message.sent_at > command.sent_at
    return False
