"""Values as text that no version of Python or of a library changes."""

import json
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath


def shown(value):
    return json.dumps(_plain(value), sort_keys=True, ensure_ascii=False)


def _plain(value):
    match value:
        case Enum():
            return value.value if isinstance(value, str) else value.name
        case float() if value.is_integer():
            return int(value)
        case None | int() | float() | str():
            return value
        case PurePath():
            return value.as_posix()
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case set() | frozenset():
            return sorted(map(_plain, value))
        case list() | tuple():
            return list(map(_plain, value))
        case _:
            return f"<{getattr(value, '__name__', type(value).__name__)}>"
