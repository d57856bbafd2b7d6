"""Text reads the same to a CommonMark parser, as in the phone apps, and by the web app's rules."""

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.fakes.mattermost.driver import as_shown
from tests.fakes.mattermost.world import mentions_in
from turnkeeper.markup import render
from turnkeeper_adapters.chat.mattermost.markup import escape, measure, write

PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
BITS = [
    *"\\`*_~|[]()<>&#!+-=.:@a1 \n",
    "@all",
    "&#64;",
    "&lt;",
    "    ",
    "```",
    "**",
    "https://a.b/",
]
texts = st.lists(st.sampled_from(BITS), max_size=12).map("".join)
steady = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def visible(text):
    return "".join(text.replace("\u2060", "").replace("%40", "@").split())


def written(markdown):
    [piece] = render(markdown, write, 4000, measure)
    return piece.rich or escape(piece.text)


@steady
@given(texts.filter(lambda text: "://" not in text))
def test_plain_text_stays_text(text):
    blocks = PARSER.parse(escape(text))
    inline = [token for block in blocks for token in block.children or ()]
    assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
    assert {token.type for token in inline} <= {"text", "softbreak", "hardbreak"}
    assert visible("".join(token.content for token in inline)) == visible(text)
    assert visible(as_shown(escape(text))) == visible(text)


@steady
@given(texts)
@example("@all a.@all a**@all** @https://a.b/&#64;all")
def test_nothing_pings_and_nothing_outgrows_its_measure(text):
    assert len(escape(text)) <= measure(text)
    pieces = [piece.rich or escape(piece.text) for piece in render(text, write, 4000, measure)]
    assert not [name for message in (escape(text), *pieces) for name in mentions_in(message)]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**Note:** *a* ~~b~~ `c`", "**Note:** *a* ~~b~~ `c`"),
        ("un**believ**able", "un\u200b**\u200bbeliev\u200b**\u200bable"),
        ("`@property` and `` a`b ``", "`@property` and `` a`b ``"),
        ("````py\n```\n@x\n````", "````py\n```\n@x\n````"),
        ("> one\n> **two**\n\nthree", "> one\n> **two**\n\nthree"),
        ("1. a\n   - b", "1\\. a\n\u00a0\u00a0\u00a0• b"),
        (r"C:\Users 1 < 2", r"C:\Users 1 &lt; 2"),
        ("https://a.org/x_(y)", r"[https://a.org/x\_(y)](https://a.org/x_%28y%29)"),
        ("![a](https://a.org/a.png)", "[a](https://a.org/a.png)"),
        (r"\![a](https://a.org/a.png)", "!\u200b[a](https://a.org/a.png)"),
    ],
)
def test_an_answer_keeps_its_styles_and_loads_no_link(markdown, expected):
    assert written(markdown) == expected


def test_an_address_in_a_notice_stays_whole():
    assert escape("see https://a.org/x_y?a=1&b=2 *") == r"see https://a.org/x_y?a=1&b=2 \*"
