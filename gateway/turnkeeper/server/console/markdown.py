"""Markdown as a tree of elements, so that the page never reads any text as HTML.

An element is `[tag, attributes, *children]`, and a string is text.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from markdown_it.token import Token

from turnkeeper.core.text.splitting import piece_end
from turnkeeper.markup.grammar import block_tokens
from turnkeeper.markup.inline import InlineReader
from turnkeeper.markup.runs import Run, Style

Element: TypeAlias = list[Any]

LONGEST = 100_000
"""What follows so many characters stays as it was written."""
_ALIGNMENTS = {(True, True): "centre", (False, True): "right"}
_LANGUAGE = re.compile(r"\s*([\w+#.-]{1,20})\s*")
_READER = InlineReader(can_link=lambda _: True)
"""It makes links of http, https and mailto alone, and of images."""


def elements(markdown: str) -> list[Element]:
    end = piece_end(markdown, 0, LONGEST)
    blocks: list[Element] = []
    inside = [blocks]
    for token in block_tokens(markdown[:end]):
        if token.hidden:  # The paragraph of an item in a tight list.
            continue
        if token.nesting > 0:
            element: Element = [token.tag, dict(token.attrs)]
            inside[-1].append(element)
            inside.append(element)
        elif token.nesting < 0:
            inside.pop()
        else:
            inside[-1].extend(_leaves(token))
    if rest := markdown[end:]:
        blocks.append(["p", {"class": "said"}, rest])
    return blocks


def _leaves(token: Token) -> Iterator[Any]:
    match token.type:
        case "inline":
            yield from _inline(token.content)
        case "table":
            yield _table(*token.meta["rows"])
        case "hr":
            yield ["hr", {}]
        case _:
            language = _LANGUAGE.fullmatch(token.info)
            if token.info.strip() and not language:
                yield ["p", {}, token.info]
            code = token.content.removesuffix("\n")
            yield ["pre", {"language": language[1] if language else ""}, code]


def _inline(content: str) -> list[Element | str]:
    return list(map(_styled, _READER.read(content, Style())))


def _styled(run: Run) -> Element | str:
    style = run.style
    node: Element | str = run.text
    tags = {"code": style.code, "s": style.strike, "em": style.italic, "strong": style.bold}
    for tag, applies in tags.items():
        if applies:
            node = [tag, {}, node]
    return ["a", {"href": style.url}, node] if style.url else node


def _table(header: list[str], rulers: list[str], *body: list[str]) -> Element:
    sides = [_ALIGNMENTS.get((it.startswith(":"), it.endswith(":"))) for it in rulers]
    columns = {place: {"class": side} for place, side in enumerate(sides) if side}

    def row(tag: str, cells: list[str]) -> Element:
        return ["tr", {}, *([tag, columns.get(n, {}), *_inline(it)] for n, it in enumerate(cells))]

    rows = (row("td", cells) for cells in body)
    return ["table", {}, ["thead", {}, row("th", header)], ["tbody", {}, *rows]]
