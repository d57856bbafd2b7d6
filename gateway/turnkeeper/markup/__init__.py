"""An agent's Markdown, rendered in a platform's dialect and split to fit its messages.

`parser` reads Markdown into styled `runs`. `splitter` chooses the cuts, and hands each slice of
the runs to a dialect, which writes it as a message that stands on its own. The names here are
public, for an adapter that brings its own dialect.
"""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from turnkeeper.core.policy import Dialect, OwnDialect
from turnkeeper.core.record.replies import Piece
from turnkeeper.core.text.splitting import split_text
from turnkeeper.markup.runs import Run, Style, Written, blocks, lines, with_urls_shown
from turnkeeper.markup.splitter import Splitter

__all__ = ["Run", "Style", "Written", "blocks", "lines", "render", "with_urls_shown"]

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def render(
    markdown: str, dialect: Dialect | OwnDialect, limit: int, measure: Callable[[str], int]
) -> list[Piece]:
    """The messages that show `markdown`: none blank, each well formed and within `limit`.

    Any text is accepted, half-written Markdown included, in time linear in its length.
    """
    markdown = _LONE_SURROGATE.sub("\ufffd", markdown)  # No encoding can carry one.
    if dialect == "plain":
        return [Piece(text) for text in split_text(markdown, limit, measure) if text.strip()]

    # A gateway loads no library for a dialect that it does not speak.
    from turnkeeper.markup.parser import parse

    is_own = callable(dialect)  # Of its platform nothing is known, so a bare @handle may ping.
    write: Any = dialect if is_own else import_module(f"{__name__}.dialects.{dialect}").write
    handles_ping = is_own or dialect == "telegram"
    splitter = Splitter(write, limit, measure, handles_ping, has_pings=dialect != "html")
    return splitter.split(parse(markdown, splitter.can_link)) or splitter.split([Run(markdown)])
