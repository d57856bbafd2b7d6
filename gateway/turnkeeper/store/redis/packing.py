"""The forms in which Redis keeps what lasts longest: closed messages, and history.

Everything else is base64, which is how bytes pass through Lua's JSON and what format 1 reads.
"""

import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from contextlib import suppress

from msgspec import DecodeError, json, msgpack

RESTED = 1.0
"""Seconds from its closing until a message is packed. Its last notices are sent by then."""
ALONE = 600.0
"""Seconds since a replica of format 1 was last seen. It could not read a packed message."""

# Part of the stored format: a change would make every packed message unreadable.
_USUAL_WORDS = (
    b'"thread":"sent_at":"place":"user_name":"handle":"language":"in_group":true,"rich":"'
    b'"event":"interrupted","cause":"crash"},"event":"recovered","action":"replay"}'
    b'"event":"notified","reply":{"kind":"notice""outcome":"refused"}not_addressed'
    b'"event":"used","reason":"the agent used  tokens in and  out","attempt":1,"tokens":['
    b'{"format":2,"key":"","id":"","route":{"adapter":"","chat":""},"user":"","received_at":1'
    b',"text":"{"at":1,"event":"received"}{"at":1,"event":"dispatched","reason":"default",'
    b'"attempt":1}{"at":1,"event":"completed","reply":{"kind":"answer","parts":[{"id":"",'
    b'"text":"","reply_to":""}]}}{"at":1,"event":"sent","reason":"answer"}{"at":1,'
    b'"event":"closed","reason":"the platform took the answer","outcome":"answered"}'
)
_RAW_DEFLATE = -13
_MEMORY_LEVEL = 5
_PARTS = msgpack.Decoder(list[bytes])


def wanted() -> bytes:
    """For find_unpacked.lua. So few bytes are packed at once that the event loop can do it."""
    return json.encode({"count": 100, "bytes": 128 * 1024, "rested": RESTED, "alone": ALONE})


def pack(body: bytes, entries: Sequence[bytes]) -> bytes:
    """From their stored form."""
    packer = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=_MEMORY_LEVEL, zdict=_USUAL_WORDS)
    return packer.compress(msgpack.encode(list(map(a2b_base64, (body, *entries))))) + packer.flush()


def message(body: bytes, entries: Sequence[bytes], packed: bytes | None) -> list[bytes]:
    """Its body, and then all its entries. What is damaged reads as a body that is empty."""
    first = [a2b_base64(body)]
    if packed:
        with suppress(zlib.error, DecodeError):
            first = _PARTS.decode(zlib.decompressobj(_RAW_DEFLATE, _USUAL_WORDS).decompress(packed))
    return [*first, *map(a2b_base64, entries)]


def history_as_stored(entry: bytes) -> str:
    """A JSON list stays as it is, since no base64 starts with a bracket."""
    if entry.startswith(b"["):
        with suppress(UnicodeDecodeError):
            return entry.decode()
    return b2a_base64(entry, newline=False).decode()


def history(stored: Sequence[bytes]) -> tuple[bytes, ...]:
    return tuple([each if each.startswith(b"[") else a2b_base64(each) for each in stored])
