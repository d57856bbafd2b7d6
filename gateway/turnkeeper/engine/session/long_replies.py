"""Keeping the parts of a long answer out of the session record.

The record is written again after each part, so with all of them in it an answer would cost the
square of its length. The write that stores an answer also puts it in its message's timeline, which
cannot expire while the message is open.
"""

from msgspec.structs import replace

from turnkeeper.core.record import codec
from turnkeeper.core.record.session import Delivery, Session
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.ports.store import Store

_MOST_PARTS_INSIDE = 3


def cut(session: Session) -> Session:
    if not any(map(_is_long, session.outbox)):
        return session
    outbox = [
        replace(each, parts=each.parts[:1], parts_beside=len(each.parts) - 1)
        if _is_long(each)
        else each
        for each in session.outbox
    ]
    return replace(session, outbox=tuple(outbox))


def _is_long(delivery: Delivery) -> bool:
    return len(delivery.parts) > _MOST_PARTS_INSIDE and delivery.kind == "answer"


async def restored(store: Store, session: Session) -> Session:
    if not any(each.parts_beside for each in session.outbox):
        return session
    outbox = [await _whole(store, each) if each.parts_beside else each for each in session.outbox]
    return replace(session, outbox=tuple(outbox))


async def _whole(store: Store, delivery: Delivery) -> Delivery:
    record = await persistently(store.message, delivery.about[-1])
    entries = codec.decode_timeline(record.entries if record else ())
    answers = [each.reply.parts for each in entries if each.reply and each.reply.kind == "answer"]
    if not answers:
        return replace(delivery, parts_beside=0, lost="the rest of its stored answer is damaged")
    rest = answers[-1][-delivery.parts_beside :]
    return replace(delivery, parts=(*delivery.parts, *rest), parts_beside=0)
