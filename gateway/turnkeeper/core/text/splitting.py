"""Cutting text into pieces that fit a platform."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable

_BREAKS = ("\n\n", "\n", ". ", " ")
_JOINER = "\u200d"
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_LONGEST_CLUSTER = 32


def split_text(text: str, limit: int, measure: Callable[[str], int] = len) -> list[str]:
    """Pieces that add up to `text`, each within `limit`, cut at the best break near its end."""
    pieces, start = [], 0
    while start < len(text):
        end = piece_end(text, start, limit, measure)
        pieces.append(text[start:end])
        start = end
    return pieces


def piece_end(text: str, start: int, limit: int, measure: Callable[[str], int] = len) -> int:
    """Where the piece that begins at `start` ends. It takes at least one character."""

    def fits(end: int) -> bool:
        return measure(text[start:end]) <= limit

    end = min(start + max(limit, 1), len(text))
    if not fits(end):
        end -= bisect_left(range(end, start + 1, -1), True, key=fits)
    return _best_break(text, start, end) if end < len(text) else end


def _best_break(text: str, start: int, end: int) -> int:
    # Only the second half is searched, so that no piece is a scrap.
    for separator in _BREAKS:
        found = text.rfind(separator, (start + end) // 2, end)
        if found >= 0:
            return found + len(separator)
    for cut in range(end, max(start, end - _LONGEST_CLUSTER), -1):
        if not _joined(text, cut):
            return cut
    return end


def _joined(text: str, cut: int) -> bool:
    """Whether a cut would fall inside one emoji or one accented letter."""
    after = text[cut]
    if after in _FLAG_LETTERS:
        before = text[max(cut - _LONGEST_CLUSTER, 0) : cut]
        run = len(before) - len(before.rstrip(_FLAG_LETTERS))
        return run % 2 == 1
    return (
        _JOINER in (text[cut - 1], after)
        or unicodedata.category(after) in ("Mn", "Me", "Mc")
        or "\U0001f3fb" <= after <= "\U0001f3ff"
        or "\U000e0020" <= after <= "\U000e007f"
    )
