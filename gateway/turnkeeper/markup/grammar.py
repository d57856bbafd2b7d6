"""markdown-it, set up so that it drops no text and takes linear time on any input."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from turnkeeper.core.text.splitting import split_text

_DEEPEST = 16
"""Deeper quotes and lists stay text. At its own limit, markdown-it would discard them."""
_LONGEST_INLINE = 10_000
"""Some inline rules are quadratic, so a longer paragraph is read in parts."""
_AFTER_SCHEME = re.compile(r'://[^\s<>"`|\\*\[\]]+')


def block_tokens(markdown: str) -> list[Token]:
    """The block structure. Tokens of type "inline" are left for `inline_tokens`."""
    return _BLOCKS.parse(markdown)


def inline_tokens(content: str) -> Iterator[list[Token]]:
    for part in split_text(content, _LONGEST_INLINE):
        yield _INLINES.parseInline(part)[0].children or []


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return (silent or state.level < _DEEPEST) and rules_block.list_block(state, start, end, silent)


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A quote ends with its last marked line. Looking further for lazy ones is quadratic."""
    found = rules_block.blockquote(state, start, end, True)
    if silent or not found:
        return found
    if state.level >= _DEEPEST:
        return False
    stop = start + 1
    while _continues(state, stop, end) and getLine(state, stop).startswith(">"):
        stop += 1
    line_max, state.lineMax = state.lineMax, stop
    rules_block.blockquote(state, start, stop, False)
    state.lineMax = line_max
    return True


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One token with the rows as written. The stock rule trims long rows and pads short ones."""
    found = rules_block.table(state, start, end, True)
    if silent or not found:
        return found
    stop = start + 2
    while _continues(state, stop, end) and "|" in getLine(state, stop):
        if any(rule(state, stop, end, True) for rule in _BLOCKS.block.ruler.getRules("blockquote")):
            break
        stop += 1
    state.push("table", "table", 0).meta["rows"] = [
        _cells(getLine(state, line)) for line in range(start, stop)
    ]
    state.line = stop
    return True


def _bare_url(state: StateInline, silent: bool) -> bool:
    """Passes a URL through as text, or its /_next_/ would be read as emphasis."""
    if silent or not state.pending.endswith(("http", "https")):
        return False
    if not (match := _AFTER_SCHEME.match(state.src, state.pos, state.posMax)):
        return False
    rest = match[0].rstrip(".,:;!?')_~")
    state.pending += rest
    state.pos += len(rest)
    return True


def _continues(state: StateBlock, line: int, end: int) -> bool:
    return line < end and state.sCount[line] >= state.blkIndent


def _cells(row: str) -> list[str]:
    cells = [cell.strip() for cell in escapedSplit(row.strip().removeprefix("|"))]
    return cells if cells[-1] else cells[:-1]


class _Markdown(MarkdownIt):
    """Hands every URL over as it was written: `inline` decides which are live."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


# Link definitions stay text: an unused one, such as the footnote "[^1]: Ibid.", would vanish.
_BLOCKS = _Markdown("js-default").disable(["inline", "reference"])
_BLOCKS.block.ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
_BLOCKS.block.ruler.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
_BLOCKS.block.ruler.at("table", _table, {"alt": ["paragraph"]})
_INLINES = _Markdown("js-default", {"maxNesting": 8})
_INLINES.inline.ruler.after("text", "bare_url", _bare_url)

# Rules are compiled on first use, which two threads must not do at once.
_BLOCKS.parse("a")
_INLINES.parseInline("a")
