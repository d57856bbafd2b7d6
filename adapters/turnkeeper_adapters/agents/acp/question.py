"""What a tool call would do, as the question that a person approves. No I/O.

Paths come first, every other part has a share of the room, and whatever is left out is counted.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import islice

from msgspec import Struct

from turnkeeper import well_formed
from turnkeeper_adapters.agents.acp.wire import Json, table_at, text_at

_ROOM = 2800  # The gateway cuts a question at 3,000 characters, after striking secrets from it.
_ROOM_FOR_PATHS = 1500
_ROOM_FOR_A_COUNT = 50
_LONGEST_TITLE = 200
_LONGEST_PATH = 300
_MOST_PARTS = 5
_MOST_LINES_COMPARED = 300  # difflib's time grows faster than its input.
_PATH_KEYS = ("path", "file_path", "filePath", "filepath")
# These would let a name or a line pass for another: controls, line breaks, changes of direction.
_MISLEADING = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Part(Struct, frozen=True):
    """As much of a text as could ever be shown."""

    start: str
    length: int

    @classmethod
    def of(cls, text: str) -> "_Part":
        return cls(text[:_ROOM], len(text))

    def within(self, room: int) -> str:
        if self.length <= room:
            return self.start
        shown = self.start[: max(room - _ROOM_FOR_A_COUNT, 0)]
        return f"{shown}… ({self.length - len(shown)} more characters are not shown)"


class Description(Struct, frozen=True):
    """A call is described bit by bit, and the request for permission may add nothing."""

    title: str = ""
    paths: str = ""
    given: tuple[_Part, ...] = ()
    diffs: tuple[_Part, ...] = ()
    notes: tuple[_Part, ...] = ()

    def updated(self, update: Json) -> "Description":
        content, given = _tables(update.get("content")), update.get("rawInput")
        diffs = [item for item in content if item.get("type") == "diff"]
        places = [text_at(place, "path") for place in _tables(update.get("locations"))]
        places += [text_at(given, key) for key in _PATH_KEYS]
        # What a diff names is not replaced by an update that says less.
        paths = _paths(diffs, places) if diffs or not self.diffs else ""
        notes = "\n".join(filter(None, map(_note, content)))
        return Description(
            title_of(update) or self.title,
            paths or self.paths,
            (_Part.of(_input(given)),) if given else self.given,
            _diffs(diffs) or self.diffs,
            (_Part.of(notes),) if notes else self.notes,
        )

    def question(self) -> str:
        head = "\n".join(filter(None, [self.title or "A tool without a name", self.paths]))
        parts = (*self.given, *self.diffs, *self.notes)
        return "\n".join([head, *_shared(parts, _ROOM - len(head) - len(parts))])


def title_of(tool: Json) -> str:
    title = _visible(" ".join(text_at(tool, "title").split()))
    return title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 1]}…"


def _tables(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _visible(line: str) -> str:
    return _MISLEADING.sub(lambda found: ascii(found[0])[1:-1], line)


def _path(path: str) -> str:
    path, half = _visible(path), _LONGEST_PATH // 2
    return path if len(path) <= _LONGEST_PATH else f"{path[:half]}…{path[-half:]}"


def _verb(diff: Json) -> str:
    if diff.get("oldText") is None:
        return "Write"
    return "Change" if diff.get("newText") else "Empty or delete"


def _paths(diffs: Sequence[Json], places: Sequence[str]) -> str:
    changed = {text_at(diff, "path"): _verb(diff) for diff in diffs}
    paths = [f"{verb} {_path(path)}" for path, verb in changed.items()]
    paths += [_path(path) for path in dict.fromkeys(places) if path and path not in changed]
    room = _ROOM_FOR_PATHS
    for count, path in enumerate(paths):
        if (room := room - len(path) - 1) < 0:
            return "\n".join([*paths[:count], f"… and {len(paths) - count} more files"])
    return "\n".join(paths)


def _input(given: object) -> str:
    """On one line, with a command ahead of whatever is said about it."""
    if isinstance(given, dict) and "command" in given:
        given = {"command": None, **given}
    return _visible(well_formed(json.dumps(given, ensure_ascii=False)))


def _note(item: Json) -> str:
    block = table_at(item, "content")
    text = text_at(block, "text") or text_at(block, "uri")
    return "\n".join(map(_visible, text.splitlines()))


def _diffs(diffs: Sequence[Json]) -> tuple[_Part, ...]:
    texts = ["\n".join(map(_visible, _diff_lines(diff))) for diff in diffs[:_MOST_PARTS]]
    if (others := len(diffs) - _MOST_PARTS) > 0:
        texts.append(f"(The changes to {others} more files are not shown.)")
    return tuple(map(_Part.of, texts))


def _diff_lines(diff: Json) -> Iterator[str]:
    old, new = (text_at(diff, key).splitlines() for key in ("oldText", "newText"))
    yield f"In {_path(text_at(diff, 'path'))}:"
    if max(len(old), len(new)) <= _MOST_LINES_COMPARED:
        lines = islice(unified_diff(old, new, n=0), 2, None)  # Without its two headings.
        yield from (line for line in lines if not line.startswith("@@"))
        return
    if old and new:
        yield "(Lines that only move are not shown.)"
    yield from (f"-{line}" for line in (Counter(old) - Counter(new)).elements())
    surplus = Counter(new) - Counter(old)
    for line in new:
        if surplus[line]:
            surplus[line] -= 1
            yield f"+{line}"


def _shared(parts: Sequence[_Part], room: int) -> list[str]:
    """Equal shares, in which what a short part leaves goes to the longer ones."""
    shown = {}
    for done, at in enumerate(sorted(range(len(parts)), key=lambda at: parts[at].length)):
        shown[at] = parts[at].within(room // (len(parts) - done))
        room -= len(shown[at])
    return [shown[at] for at in range(len(parts))]
