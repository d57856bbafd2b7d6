"""Cutting text into pieces that fit a platform."""

import unicodedata
from collections.abc import Callable, Iterator

_BREAKS = ("\n\n", "\n", ". ", " ")
_JOINER = "\u200d"
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_LONGEST_CLUSTER = 32


def split_text(text: str, limit: int, measure: Callable[[str], int] = len) -> list[str]:
    """Pieces that add up to `text`, each within `limit`, cut at the best break near its end."""
    return [text[start:end] for start, end in spans(text, limit, measure)]


def spans(text: str, limit: int, measure: Callable[[str], int]) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        end = _furthest_fit(text, start, limit, measure)
        if end < len(text):
            end = _best_break(text, start, end)
        yield start, end
        start = end


def _furthest_fit(text: str, start: int, limit: int, measure: Callable[[str], int]) -> int:
    low, high = start + 1, min(start + limit, len(text))
    if measure(text[start:high]) <= limit:
        return max(low, high)
    while low < high:
        middle = (low + high + 1) // 2
        if measure(text[start:middle]) <= limit:
            low = middle
        else:
            high = middle - 1
    return low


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
