"""Reading HTTP within limits, and classifying its failures, for adapters on either side."""

import codecs
import hmac
import json
import math
import re
from asyncio import timeout
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from turnkeeper.core.record.message import Refusal
from turnkeeper.ports.callers import CALLER, SMALL_BODY, Caller
from turnkeeper.ports.settings import Limits

NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
"""Failures that come before any byte of a request is sent."""
TRANSPORT_ERRORS = (aiohttp.ClientError, TimeoutError)
"""Every failure of a request. Their text may hold the URL, so report only their type."""

UNKNOWN_BODY_DEADLINE = 10
_MOST_VALUES = 1_000_000
_LARGE_JSON = 1024**2
_BODY_DEADLINE = 120
_ENCODER = msgspec.json.Encoder()
_CONTAINERS = (dict, list)
_SURROGATE = re.compile("[\ud800-\udfff]")

codecs.lookup("utf-16")  # For `well_formed`. Left to its first use, it needs a free descriptor.


class BadInput(Exception):
    """Input that cannot be taken. From `serve`, it becomes `{"error": …}` with this status."""

    retry_after: float | None = None
    """With a status of 429, the seconds to wait, where they are known."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.reason = reason
        self.status = status


def refusal_error(refusal: Refusal, limits: Limits) -> BadInput:
    """A refusal, as a caller over HTTP is told of it."""
    answers = {
        Refusal.BLANK: ('the message is blank: give it "text" or "attachments"', 400),
        Refusal.NOT_ALLOWED: ("this user is not in the adapter's allow list", 403),
        Refusal.TOO_LONG: (f"the text is longer than the limit of {limits.text} characters", 413),
        Refusal.TOO_MANY_FILES: (f"there are more than {limits.attachments} attachments", 413),
        Refusal.FILE_TOO_LARGE: (f"an attachment is larger than {limits.attachment} bytes", 413),
        Refusal.NO_ROOM_FOR_FILES: ("there is no room for more files just now", 429),
        Refusal.INBOX_FULL: ("this chat's inbox is full", 429),
        Refusal.TOO_FAST: ("this user is past the adapter's rate", 429),
    }
    return BadInput(*answers.get(refusal, (f"the message was refused: {refusal}", 400)))


async def read_body(
    source: web.BaseRequest | aiohttp.ClientResponse,
    max_bytes: int,
    *,
    verify: Callable[[bytes], Awaitable[None]] | None = None,
) -> bytes:
    """The whole body. One past `max_bytes` is refused as soon as that is known.

    A request takes room in `limits.memory`, so check its caller first. Where only the body can
    tell, pass `verify`, which raises `BadInput`: until then the limits for unknown callers hold.
    """
    caller = CALLER.get() if isinstance(source, web.BaseRequest) else None
    if verify:
        if caller:
            caller.doubt(max_bytes if _is_compressed(source) else 0)
        body = await _read(source, max_bytes, UNKNOWN_BODY_DEADLINE, None)
        await verify(body)
    if caller:
        caller.prove()
    if not verify:
        body = await _read(source, max_bytes, _BODY_DEADLINE, caller)
    if caller and len(body) > SMALL_BODY:
        await caller.make_room(len(body))
    return body


async def _read(
    source: web.BaseRequest | aiohttp.ClientResponse,
    max_bytes: int,
    deadline: float,
    caller: Caller | None,
) -> bytes:
    content = source.content
    if content.is_eof():
        body = content.read_nowait()
        if len(body) > max_bytes:
            raise _too_large(max_bytes)
        return body
    declared = source.content_length or 0
    if declared > max_bytes:
        raise _too_large(max_bytes)
    # A body in chunks, or a compressed one, tells its size only by its end.
    expected = max(SMALL_BODY, 0 if _is_compressed(source) else declared)
    if caller and expected > SMALL_BODY:
        await caller.make_room(expected)
    with BytesIO() as gathered:  # It gives up its bytes without a copy.
        async with timeout(deadline):
            while chunk := await content.readany():
                gathered.write(chunk)
                if gathered.tell() > max_bytes:
                    raise _too_large(max_bytes)
                if caller and gathered.tell() > expected:
                    await caller.make_room(expected := max_bytes)
        return gathered.getvalue()


def _is_compressed(source: web.BaseRequest | aiohttp.ClientResponse) -> bool:
    return "Content-Encoding" in source.headers


def _too_large(max_bytes: int) -> BadInput:
    return BadInput(f"the body is larger than the limit of {max_bytes} bytes", 413)


def parse_json(data: bytes | str, max_depth: int) -> Any:
    """Parse JSON in UTF-8, -16 or -32, with or without a BOM.

    Strings may still hold halves of surrogate pairs: pass text through `well_formed`.
    """
    try:
        value = _loads(data)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except UnicodeDecodeError as error:
        raise BadInput(f"the body is not UTF-8: see byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise BadInput(
            f"the body is not JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        ) from None
    except ValueError:
        raise BadInput("the JSON holds a number with too many digits") from None
    brackets = sum(map(data.count, "[{") if isinstance(data, str) else map(data.count, b"[{"))
    if brackets > max_depth and _nested_deeper(value, max_depth):
        raise _too_deep(max_depth)
    return value


def _loads(data: bytes | str) -> Any:
    if len(data) > _LARGE_JSON:
        # `json` takes more forms, but first copies it all as text, at up to four bytes for each.
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(data)
    return json.loads(data)


def _too_deep(max_depth: int) -> BadInput:
    return BadInput(f"the JSON is nested deeper than the limit of {max_depth}")


def parse_request(body: bytes, max_depth: int) -> Any:
    """`parse_json` for a caller's request, which has no need of a million values.

    Parsing holds the GIL, for a second with that many.
    """
    if len(body) > _MOST_VALUES and sum(map(body.count, b",[{")) > _MOST_VALUES:
        raise BadInput(f"the JSON has more than {_MOST_VALUES} commas and brackets", 413)
    return parse_json(body, max_depth)


def _nested_deeper(value: object, max_depth: int) -> bool:
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(max_depth):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
    return bool(level)


def well_formed(text: str) -> str:
    """`text` with each half of a cut emoji replaced, so that it can be written as UTF-8."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def has_bearer(request: web.BaseRequest, secret: str) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    offered = token.strip().encode(errors="surrogateescape")
    return (
        bool(secret)
        and scheme.lower() == "bearer"
        and hmac.compare_digest(offered, secret.encode())
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or as a date."""
    value = headers.get("Retry-After", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
        except (TypeError, ValueError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    body = bytearray()
    _ENCODER.encode_into(value, body)
    body += b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
