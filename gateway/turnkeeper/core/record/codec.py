"""The stored format: JSON, with a format version on every session record and message."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from turnkeeper.core.record.calls import Made
from turnkeeper.core.record.message import FORMAT, Message, choice_in
from turnkeeper.core.record.session import HistoryEntry, Session, Shelved, Shown
from turnkeeper.core.record.steps import Step, StepHead
from turnkeeper.core.record.timeline import Entry

T = TypeVar("T")


class Damaged(Exception):
    """The bytes are not a record of any known format."""


class NewerFormat(Exception):
    """A later release wrote the record. It must be left as it is."""


class _Versioned(msgspec.Struct):
    format: int


def _plain(value: object) -> str:
    """A step's result may be the request's own text, which is of a subclass."""
    if isinstance(value, str):
        return str(value)
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
_SESSION = msgspec.json.Decoder(Session)
_MESSAGE = msgspec.json.Decoder(Message)
_ENTRY = msgspec.json.Decoder(Entry)
_EXCHANGE = msgspec.json.Decoder(tuple[HistoryEntry, ...])
_STEP = msgspec.json.Decoder(Step)
_HEAD = msgspec.json.Decoder(StepHead)
_CALL = msgspec.json.Decoder(Made)
_VERSIONED = msgspec.json.Decoder(_Versioned)


def encode(record: object) -> bytes:
    """Stamped with the writer's format, since an older release would drop what it cannot read."""
    if isinstance(record, Session | Message) and record.format != FORMAT:
        record = msgspec.structs.replace(record, format=FORMAT)
    return _ENCODER.encode(record)


def decode_session(data: bytes) -> Session:
    _check_format(data)
    session = _decode(_SESSION, data)
    if (session.turn and not session.turn.messages) or not all(
        delivery.parts and delivery.about for delivery in session.outbox
    ):
        raise Damaged("a turn without messages, or a reply without parts")
    if not all(each.messages for each in session.shelved):
        raise Damaged("a shelved turn without messages")
    if session.shelf:
        at = session.shelf[-1].received_at
        shelved = Shelved(messages=session.shelf, at=at, shown=Shown(at))
        session = msgspec.structs.replace(session, shelved=(shelved,), shelf=())
    return session


def decode_message(data: bytes) -> Message:
    _check_format(data)
    message = _decode(_MESSAGE, data)
    # During an upgrade, an older replica may take in the press of a newer one's button.
    if message.format == 1 and (choice := choice_in(message)):
        return msgspec.structs.replace(message, choice=choice)
    return message


def decode_exchange(data: bytes) -> tuple[HistoryEntry, ...]:
    """One turn of history."""
    return _decode(_EXCHANGE, data)


def decode_step(key: str, head: bytes, body: bytes | None) -> tuple[int, Step]:
    """With its number. One whose body is spent or damaged counts as started, which is safe."""
    known = next(iter(decode_heads([head])), StepHead(number=0, at=0, attempt=0, name=""))
    try:
        return known.number, _decode(_STEP, body or b"")
    except Damaged:
        return known.number, Step(key, name=known.name, done=False, kind=known.kind)


def decode_call(body: bytes) -> Made | None:
    with suppress(Damaged):
        return _decode(_CALL, body)
    return None


def decode_heads(heads: Iterable[bytes]) -> list[StepHead]:
    """Those that can be read, in the order in which their steps were first stored."""
    readable = []
    for data in heads:
        with suppress(Damaged):
            readable.append(_decode(_HEAD, data))
    return sorted(readable, key=lambda head: head.number)


def _check_format(data: bytes) -> None:
    found = _decode(_VERSIONED, data).format
    if found > FORMAT:
        raise NewerFormat(f"format {found}; this release reads up to {FORMAT}")


def _decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(type(error).__name__) from None


def decode_timeline(entries: Iterable[bytes]) -> list[Entry]:
    """The entries that this release can read."""
    readable = []
    for data in entries:
        with suppress(Damaged):
            readable.append(_decode(_ENTRY, data))
    return readable
