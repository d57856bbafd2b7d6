"""Discord's Markdown."""

import re

from turnkeeper.markup.dialects.markers import (
    Markers,
    code_span,
    fenced,
    link_target,
    markdown_markers,
    set_apart,
)
from turnkeeper.markup.runs import Style

_SPECIAL = re.compile(r"[\\*_~`|\[\]<>]|&(?=#?\w+;)|!\Z")
# In a link's label Discord shows backslashes, and still applies markup. snake_case is none.
_NO_LABEL = re.compile(r"[\\*~`|\[\]<]|&(?=#?\w+;)|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_BLOCK_START = re.compile(r"\A\s*(?:(?=[#+=-])|\d+(?=[.)](?:\s|\Z)))")


def _inline(text: str, style: Style) -> str:
    if style.code and (span := code_span(text)):
        return span
    if style.url in (text, f"mailto:{text}"):
        return f"<{style.url}>"
    escaped = _SPECIAL.sub(r"\\\g<0>", text)
    if not style.url:
        return escaped
    if style.is_mail or _NO_LABEL.search(text):  # Only a web link can have a label.
        return f"{escaped} (<{style.url}>)"
    # The angle brackets keep it from being previewed.
    return f"[{text}](<{link_target(style.url)}>)"


write = Markers(
    emphasis=markdown_markers,
    inline=_inline,
    inside_word=lambda markers, text: set_apart(markers, text) if markers else text,
    line=lambda line: _BLOCK_START.sub(r"\g<0>\\", line),
    quote="> ",
    code_block=fenced,
).write
