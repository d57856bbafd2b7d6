"""From the scripts' replies to the port's types. The header of each script gives the shape."""

from binascii import a2b_base64
from typing import Any

from turnkeeper.ports.store import (
    Acceptance,
    Accepted,
    Claim,
    Committed,
    Fenced,
    Glimpse,
    Lease,
    Mail,
    MessageRecord,
    Scan,
    StepRecord,
    Tally,
)
from turnkeeper.store.redis import packing

_ACCEPTANCES = {acceptance.encode(): acceptance for acceptance in Acceptance}


def accepted(reply: Any) -> Accepted:
    results, claims, mail = reply
    return Accepted(
        tuple(_ACCEPTANCES[result] for result in results),
        tuple(map(claim, claims)),
        tuple((session.decode(), _mail(each)) for session, each in mail),
    )


def committed(reply: Any) -> Committed:
    if not reply:
        raise Fenced("The session has moved on.")
    released, mail = reply
    return Committed(bool(released), tuple(map(_mail, mail)))


def lease(reply: Any) -> tuple[Lease, int]:
    now, peers, lost_at, writes = _unless_ended(reply)
    return Lease(now / 1e6, peers, time(lost_at)), writes


def scan(reply: Any) -> Scan:
    claims, unread, owned, next_due = _unless_ended(reply)
    sessions = tuple(session.decode() for session in unread)
    return Scan(tuple(map(claim, claims)), sessions, owned, time(next_due))


def message(reply: Any) -> MessageRecord:
    key, stored, later, label, duplicates, packed = reply
    body, *entries = packing.message(stored, later, packed)
    return MessageRecord(
        key=key.decode(),
        body=body,
        entries=tuple(entries),
        label=text(label),
        duplicates=int(duplicates),
    )


def glimpse(reply: Any) -> Glimpse:
    record, inbox = reply
    return Glimpse(None if record is None else a2b_base64(record), tuple(map(_mail, inbox)))


def tally(reply: Any) -> Tally:
    count, oldest = reply
    return Tally(count, time(oldest))


def pairs(reply: Any) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in reply}


def text(reply: bytes | None) -> str | None:
    return None if reply is None else reply.decode()


def steps(message: str, reply: Any) -> list[StepRecord]:
    heads, bodies = (dict(zip(it[::2], map(a2b_base64, it[1::2]), strict=True)) for it in reply)
    return [StepRecord(message, key.decode(), head, bodies.get(key)) for key, head in heads.items()]


def claim(reply: Any) -> Claim:
    session, token, revision, record, held, inbox, seen, abandoned, doubted_until, *rest = reply
    history = rest[0] if rest else None
    return Claim(
        session=session.decode(),
        token=token.decode(),
        revision=int(revision),
        record=None if record is None else a2b_base64(record),
        held=tuple(key.decode() for key in held),
        inbox=tuple(map(_mail, inbox)),
        seen=int(seen),
        abandoned=bool(abandoned),
        doubted_until=int(doubted_until or 0) / 1e6,
        history=None if history is None else packing.history(history),
    )


def _mail(reply: Any) -> Mail:
    number, key, body = reply
    return Mail(number, key.decode(), a2b_base64(body))


def time(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1e6


def _unless_ended(reply: Any) -> Any:
    if not reply:
        raise Fenced("The lease has been ended.")
    return reply
