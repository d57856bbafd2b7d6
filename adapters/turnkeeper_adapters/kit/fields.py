"""Reading a platform's JSON, of any shape, so that one bad value spoils nothing around it."""

import codecs
import json
import re
from contextlib import suppress
from datetime import datetime
from time import time
from typing import Any, TypeVar

from turnkeeper import well_formed

Json = dict[str, Any]
_T = TypeVar("_T")

_UP_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+"?)*+([\[\]{}]|\Z)')
_LONGEST_NUMBER = 100
_TOO_DEEP = '"[nested too deeply]"'
_EARLIEST_TIME = 1e9
_FURTHEST_AHEAD = 86400

# Left to their first use, they need a free descriptor then.
codecs.lookup("utf-16-le")
codecs.lookup("utf-8-sig")


def lenient_json(body: bytes, max_depth: int) -> Json:
    """The object in a body, or an empty one if there is none.

    A poll carries many people's messages, and comes back the same until it is confirmed. So what
    the parser would refuse is cut out, where it would otherwise block them all.
    """
    document = _pruned(body.decode("utf-8-sig", "replace"), max_depth)
    try:
        value = json.loads(document, parse_int=_whole_number)
    except json.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}


def _whole_number(digits: str) -> int | None:
    return int(digits) if len(digits) <= _LONGEST_NUMBER else None


def _pruned(document: str, max_depth: int) -> str:
    kept: list[str] = []
    depth = resume = 0
    for match in _UP_TO_BRACKET.finditer(document):
        if match[1] in ("[", "{"):
            depth += 1
            if depth == max_depth + 1:
                kept += document[resume : match.start(1)], _TOO_DEEP
        elif match[1]:
            if depth == max_depth + 1:
                resume = match.end()
            depth -= 1
    return "".join(kept) + document[resume:]


def field(parent: object, key: str, kind: type[_T]) -> _T | None:
    """A field's value, or None if it is missing or of another type."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if type(value) is kind else None


def number(parent: object, key: str) -> int | None:
    return field(parent, key, int)


def string(parent: object, key: str) -> str:
    return well_formed(field(parent, key, str) or "")


def child(parent: object, key: str) -> Json:
    return field(parent, key, dict) or {}


def children(parent: object, key: str) -> list[Json]:
    return [item for item in field(parent, key, list) or () if isinstance(item, dict)]


def moment(count: float | None, per_second: int = 1) -> float | None:
    """A platform's time as `Inbound.sent_at` takes it. None if before 2001, or over a day ahead."""
    earliest, latest = _EARLIEST_TIME * per_second, (time() + _FURTHEST_AHEAD) * per_second
    return count / per_second if count is not None and earliest <= count <= latest else None


def iso_moment(text: str) -> float | None:
    """Like `moment`, from ISO 8601. None for any other text."""
    with suppress(ValueError, OverflowError, OSError):
        return moment(datetime.fromisoformat(text).timestamp())
    return None


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def utf16_prefix(text: str, units: int) -> str:
    """As much of a text as fits, with no half of an emoji at its end."""
    return text.encode("utf-16-le", "surrogatepass")[: 2 * units].decode("utf-16-le", "ignore")
