"""An answer's Markdown, as the elements that the page is given."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnkeeper.server.console.markdown import LONGEST, elements

PIECES = [*"#*_`|->[]()!<\n ", "```", "1. ", "|-|\n", "javascript:x", "http://a.b", "<img src=x>"]


def walk(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from walk(node[2:])


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("## A *b*", ["h2", {}, "A ", ["em", {}, "b"]]),
        ("3. a\n   - b", ["ol", {"start": 3}, ["li", {}, "a", ["ul", {}, ["li", {}, "b"]]]]),
        ("```py\nnever <closed>", ["pre", {"language": "py"}, "never <closed>"]),
        ("<b onclick=x>List<T>", ["p", {}, "<b onclick=x>List<T>"]),
        ("![cat](http://a.b/c.png)", ["p", {}, ["a", {"href": "http://a.b/c.png"}, "cat"]]),
        ("[a](javascript:x)", ["p", {}, "a (", ["code", {}, "javascript:x"], ")"]),
        ("[a](/v1/chats)", ["p", {}, "a (", ["code", {}, "/v1/chats"], ")"]),
    ],
)
def test_a_block_becomes_its_element(markdown, expected):
    assert elements(markdown) == [expected]


def test_a_row_keeps_its_alignment_and_the_cells_that_its_header_lacks():
    rows = [node for node in walk(elements("|a|b|\n|:-:|-:|\n|1|2|3|")) if node[0] == "tr"]
    centre, right = {"class": "centre"}, {"class": "right"}
    assert rows[1][2:] == [["td", centre, "1"], ["td", right, "2"], ["td", {}, "3"]]


def test_the_end_of_a_huge_answer_is_kept_as_written():
    markdown = f"{'word ' * (LONGEST // 5 - 1)}\n\n**the** end"
    assert elements(markdown)[-1] == ["p", {"class": "said"}, "**the** end"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_nothing_loads_or_runs(markdown):
    for tag, attributes, *_ in walk(elements(markdown)):
        assert tag not in ("img", "script")
        assert attributes.keys() <= {"href", "class", "start", "language"}
        assert attributes.get("href", "http://").startswith("http://")
