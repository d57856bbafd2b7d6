"""Plain text, written so that Discord's Markdown shows it as it is."""

import re

from turnkeeper_adapters.kit import utf16_length

_ANYWHERE = "\\*_~`|<["
_AT_LINE_START = "#>-."
# Discord takes a link whole, and would show backslashes within one.
_MARKUP = re.compile(
    r"https?://[^\s<]+[^\s<.,:;\"')\]]"
    rf"|(?P<lead>^ *(?=[#>-])|^ *\d+(?=\.\s)|(?=[{re.escape(_ANYWHERE)}]))(?P<mark>.)",
    re.MULTILINE,
)


def escape(text: str) -> str:
    return _MARKUP.sub(lambda m: f"{m['lead']}\\{m['mark']}" if m["mark"] else m[0], text)


def measure(text: str) -> int:
    """The most that `escape` can make of a text, wherever it is cut."""
    return utf16_length(text) + sum(map(text.count, _ANYWHERE + _AT_LINE_START))
