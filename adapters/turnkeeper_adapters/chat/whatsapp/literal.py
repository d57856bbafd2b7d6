"""Plain text for a markup that has no escapes: an invisible character stands by each marker."""

import re

from turnkeeper_adapters.kit import utf16_length

_JOINER = "\u2060"
_STYLES, _LINE_STARTS = "*_~`", ">-"
# A link or a snake_case name is left whole, so that it still works when it is copied.
_MARKUP = re.compile(
    rf"https?://\S+|(?<=[^\W_])_(?=[^\W_])|(?P<style>[{_STYLES}])(?!\ufe0f)|"
    rf"^(?P<line>[{_LINE_STARTS}])(?= )",
    re.MULTILINE,
)


def escape(text: str) -> str:
    return _MARKUP.sub(_guarded, text)


def escaped_length(text: str) -> int:
    """Counts every character that could be a marker, so that the lengths of pieces add up."""
    styles, starts = sum(map(text.count, _STYLES)), sum(map(text.count, _LINE_STARTS))
    return utf16_length(text) + 2 * styles + starts


def _guarded(match: re.Match[str]) -> str:
    if match["style"]:
        return _JOINER + match[0] + _JOINER
    return _JOINER + match[0] if match["line"] else match[0]
