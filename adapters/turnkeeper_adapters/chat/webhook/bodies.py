"""The JSON that comes in, and the JSON that goes out."""

import json
import math
from base64 import b64decode, b64encode
from binascii import a2b_base64
from contextlib import suppress
from time import time
from typing import Any

from msgspec.json import encode

from turnkeeper import (
    BadInput,
    Cited,
    File,
    Inbound,
    Limits,
    Outgoing,
    Refusal,
    parse_json,
    parse_request,
    refusal_error,
    well_formed,
)
from turnkeeper_adapters.kit import child, field, moment, string

_LONGEST_ID = 512
_LONGEST_NAME = 255
_LONGEST_WAIT = 3600
_MOST_QUOTES = 50


def read_message(data: bytes, limits: Limits, began: float) -> tuple[Inbound, list[str]]:
    """The message, and the reason for each optional part that could not be passed on.

    `waited` counts back from when the request `began`, since its body may have been slow.
    """
    body = parse_request(data, limits.json_depth)
    if not isinstance(body, dict):
        raise BadInput("the body must be a JSON object")
    message_id, chat = _id(body, "id"), _id(body, "chat")
    if message_id is None or chat is None:
        raise BadInput(f'"{"id" if message_id is None else "chat"}" is required')
    sender, left_out = child(body, "sender"), list[str]()
    message = Inbound(
        id=message_id,
        chat=chat,
        user=_id(body, "user") or chat,
        thread=_id(body, "thread"),
        text=_text(body, "text"),
        attachments=_files(body, limits),
        is_press=body.get("is_press") is True,
        sent_at=_sent_at(body, began),
        user_name=string(sender, "name")[:_LONGEST_NAME] or None,
        handle=string(sender, "handle").removeprefix("@") or None,
        language=string(sender, "language") or None,
        context=_context(body, limits, left_out),
        metadata=_metadata(body.get("metadata"), limits, left_out),
    )
    return message, left_out


def _metadata(value: object, limits: Limits, left_out: list[str]) -> object:
    """As strict JSON, and shallow enough to be read back from within a request to an agent."""
    if value is None:
        return None
    text = well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    depth = limits.json_depth // 2
    if len(text) <= limits.text:
        with suppress(BadInput):
            strict = encode(parse_json(text, depth))  # It writes null for NaN and the infinities.
            if len(strict) <= limits.text:
                return json.loads(strict)
    left_out.append(f'"metadata" is larger than {limits.text} bytes, or deeper than {depth} levels')
    return None


def _context(body: dict[str, Any], limits: Limits, left_out: list[str]) -> tuple[Cited, ...]:
    """An entry of no known kind is the caller's own, under a name that we happen to use."""
    found: list[Cited] = []
    for number, entry in enumerate(field(body, "context", list) or ()):
        if string(entry, "kind") in ("reply", "forward"):
            try:
                found.append(_cited(entry, limits, f"context[{number}]."))
            except BadInput as error:
                left_out.append(error.reason)
        if len(found) + len(left_out) == _MOST_QUOTES:
            if number + 1 < len(body["context"]):
                left_out.append(f'"context" has more than {_MOST_QUOTES} entries')
            break
    return tuple(found)


def _cited(entry: dict[str, Any], limits: Limits, within: str) -> Cited:
    return Cited(
        kind=entry["kind"],
        text=_text(entry, "text", within),
        author=_text(entry, "author", within),
        by_bot=entry.get("by_bot") is True,
        sent_at=_sent_at(entry, time()),
        message_id=_id(entry, "message_id") or "",
        files=_files(entry, limits, within),
    )


def _sent_at(body: dict[str, Any], began: float) -> float | None:
    """Never a reason to refuse: a caller may pass on its own record, with fields of these names."""
    match body:
        case {"sent_at": int(seconds) | float(seconds)}:
            return moment(seconds)
        case {"waited": int(seconds) | float(seconds)} if 0 <= seconds < began:
            return moment(began - seconds)
    return None


def _id(body: dict[str, Any], key: str) -> str | None:
    value = body.get(key)
    if value is None or value == "":
        return None
    text = value if isinstance(value, str) else _whole_number(value, key)
    if len(text) > _LONGEST_ID:
        raise BadInput(f'"{key}" is longer than {_LONGEST_ID} characters')
    if well_formed(text) != text:
        raise BadInput(f'"{key}" holds half of a surrogate pair')
    return text


def _whole_number(value: object, key: str) -> str:
    # Spreadsheets write 7 as 7.0. Past 2**53 a float has lost digits, and may be another's id.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise BadInput(f'"{key}" must be text or a whole number')
    return str(value)


def _text(body: dict[str, Any], key: str, within: str = "") -> str:
    value = body.get(key)
    if value is not None and not isinstance(value, str):
        raise BadInput(f'"{within}{key}" must be text')
    return well_formed(value or "")


def _files(body: dict[str, Any], limits: Limits, within: str = "") -> tuple[File, ...]:
    files = body.get("attachments") or []
    if not isinstance(files, list):
        raise BadInput(f'"{within}attachments" must be a list')
    if len(files) > limits.attachments:  # Before any of them is decoded.
        raise refusal_error(Refusal.TOO_MANY_FILES, limits)
    return tuple([_file(file, n, f"{within}attachments[{n}].") for n, file in enumerate(files)])


def _file(file: object, number: int, within: str) -> File:
    if not isinstance(file, dict) or not isinstance(file.get("data"), str):
        raise BadInput(f'"{within}data" is required, as base64 text')
    try:
        data = _decoded(file["data"])
    except ValueError:
        raise BadInput(f'"{within}data" is not base64') from None
    return File(
        _text(file, "name", within)[-_LONGEST_NAME:] or f"file-{number + 1}",
        _text(file, "media_type", within)[:_LONGEST_NAME] or "application/octet-stream",
        data,
    )


def _decoded(text: str) -> bytes:
    with suppress(ValueError):  # The usual form is read in place, since each copy is a file's size.
        return a2b_base64(text, strict_mode=True)
    # Taken as encoders write it: wrapped in lines, URL-safe, unpadded, or as a data URL.
    encoded = "".join(text.rpartition(";base64,")[2].split()).rstrip("=")
    return b64decode(encoded + "=" * (-len(encoded) % 4), altchars="-_", validate=True)


def read_wait(value: str) -> float:
    try:
        seconds = float(value)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_WAIT:
        raise BadInput(f'"wait" must be a number of seconds from 0 to {_LONGEST_WAIT}')
    return seconds


def reply_body(part: Outgoing) -> dict[str, object]:
    return {
        "id": part.id,
        "chat": part.route.chat,
        "thread": part.route.thread,
        "reply_to": part.reply_to,
        "kind": part.kind,
        "text": part.text,
        "attachments": [
            {
                "name": file.name,
                "media_type": file.media_type,
                "data": b64encode(file.data).decode(),
            }
            for file in part.files
        ],
    }
