"""Standard Markdown, for Slack's markdown block. It starts with a tag that mrkdwn cannot hold."""

import re

from turnkeeper.markup.dialects.markers import (
    Markers,
    code_span,
    fenced,
    link_target,
    markdown_markers,
    set_apart,
)
from turnkeeper.markup.runs import PLAIN, Run, Style, Written, text_of, utf16_units

_TAG = "<markdown>"
_LONGEST_BARE = 3000
"""Past some 4000 characters, Slack cuts a message without blocks in two."""
_SPECIAL = re.compile(r"[\\*_~`|\[\]]|&(?=#?\w+;)|!\Z")
_BLOCK_START = re.compile(r"\A(?:(?=[#+=>:-])|\d+(?=[.)](?:\s|\Z)))")


def _inline(text: str, style: Style) -> str:
    if style.code and (span := code_span(text)):
        return span
    if style.url == text:
        return f"<{text}>"
    # Slack reads references in angle brackets too, and documents only the entity against that.
    text = _SPECIAL.sub(r"\\\g<0>", text).replace("<", "&lt;")
    return f"[{text}]({link_target(style.url)})" if style.url else text


def _line(line: str) -> str:
    """Markdown would drop an indent, or take it for code."""
    words = line.lstrip(" \t")
    indent = "\u00a0" * (len(line) - len(words)) if words else ""
    return indent + (words if indent else _BLOCK_START.sub(r"\g<0>\\", words))


_markers = Markers(
    emphasis=markdown_markers,
    inline=_inline,
    inside_word=set_apart,
    line=_line,
    quote="> ",
    code_block=fenced,
)


def write(runs: list[Run]) -> Written:
    if all(run.style == PLAIN for run in runs) and len(text := text_of(runs)) <= _LONGEST_BARE:
        return Written(None, utf16_units(text))
    rich, size, _ = _markers.write(runs)
    return Written(f"{_TAG}{rich}", size)
