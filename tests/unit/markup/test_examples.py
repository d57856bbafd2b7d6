import json
import subprocess
import sys

import pytest

from tests.unit.markup.readers import DIALECTS, INVISIBLE, read, utf16
from turnkeeper.core.record.replies import Piece
from turnkeeper.markup import render

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)

ANSWER = """# Plan

🎉 **Bold**, *it*, ~~old~~, `a<b` & [docs](https://e.com/?a=1&b=2)

> Quoted

```py
x = 1
```"""


def one(markdown, dialect="matrix"):
    (piece,) = render(markdown, dialect, 4000, utf16)
    return piece


@every_dialect
def test_the_plain_text_keeps_urls_and_drops_markers(dialect):
    assert one(ANSWER, dialect).text == (
        "Plan\n\n🎉 Bold, it, old, a<b & docs (https://e.com/?a=1&b=2)\n\n> Quoted\n\nx = 1"
    )


def test_slack_gets_mrkdwn():
    assert one(ANSWER, "slack").rich == (
        "*Plan*\n\n🎉 *Bold*, _it_, ~old~, `a&lt;b` &amp; <https://e.com/?a=1&amp;b=2|docs>\n\n"
        "&gt; Quoted\n\n```\nx = 1\n```"
    )


def test_slacks_markdown_block_gets_markdown_without_images_or_references():
    markdown = ANSWER.replace("# Plan", "**Plan**")
    assert one(ANSWER, "slack_markdown").rich == f"<markdown>{markdown}"
    tricky = "![a](https://e.com/a.png) \\![b](https://e.com) <#C1>\n\n- c\n  - d"
    assert one(tricky, "slack_markdown").rich == (
        "<markdown>[a](https://e.com/a.png) \\![b](https://e.com) &lt;#C1>\n\n"
        "• c\n\u00a0\u00a0\u00a0• d"
    )


def test_discord_gets_its_markdown():
    unpreviewed = ANSWER.replace("(https", "(<https").replace("b=2)", "b=2>)")
    assert one(ANSWER, "discord").rich == unpreviewed.replace("# Plan", "**Plan**")


@pytest.mark.parametrize(
    ("label", "rich"),
    [
        ("my_file.py", "[my_file.py](<https://e.com/>)"),
        ("`my_file.py`", "[my_file.py](<https://e.com/>)"),
        ("a > b!", "[a > b!](<https://e.com/>)"),
        (r"\_\_init\_\_.py", r"\_\_init\_\_.py (<https://e.com/>)"),
        (r"a\[0\]", r"a\[0\] (<https://e.com/>)"),
    ],
)
def test_a_discord_label_has_no_backslash_since_discord_would_show_it(label, rich):
    assert one(f"[{label}](https://e.com/)", "discord").rich == rich


def test_whatsapp_gets_its_markup():
    assert one(ANSWER, "whatsapp").rich == (
        "*Plan*\n\n🎉 *Bold*, _it_, ~old~, `a<b` & docs (https://e.com/?a=1&b=2)\n\n"
        "> Quoted\n\n```\nx = 1\n```"
    )


def test_matrix_gets_html():
    assert one(ANSWER, "matrix").rich == (
        "<p><strong>Plan</strong></p><p>🎉 <strong>Bold</strong>, <em>it</em>, <del>old</del>, "
        '<code>a&lt;b</code> &amp; <a href="https://e.com/?a=1&amp;b=2">docs</a></p>'
        '<blockquote><p>Quoted</p></blockquote><pre><code class="language-py">x = 1</code></pre>'
    )


def test_telegram_gets_entities_in_utf16_units():
    assert json.loads(one(ANSWER, "telegram").rich) == {
        "text": "Plan\n\n🎉 Bold, it, old, a<b & docs\n\nQuoted\n\nx = 1",
        "entities": [
            {"type": "bold", "offset": 0, "length": 4},
            {"type": "bold", "offset": 9, "length": 4},
            {"type": "italic", "offset": 15, "length": 2},
            {"type": "strikethrough", "offset": 19, "length": 3},
            {"type": "code", "offset": 24, "length": 3},
            {"type": "text_link", "offset": 30, "length": 4, "url": "https://e.com/?a=1&b=2"},
            {"type": "blockquote", "offset": 36, "length": 6},
            {"type": "pre", "offset": 44, "length": 5, "language": "py"},
        ],
    }


def test_telegram_gets_at_most_100_entities_a_message():
    pieces = render("**a** b " * 250, "telegram", 4096, utf16)

    counts = [len(json.loads(piece.rich)["entities"]) for piece in pieces]
    assert sum(counts) == 250
    assert max(counts) <= 100
    assert len(pieces) <= 5


def test_plain_splits_the_source_untouched():
    assert render("**one** two", "plain", 8, len) == [Piece("**one** "), Piece("two")]


def test_plain_loads_no_markup_library():
    program = (
        "import sys; from turnkeeper.markup import render; render('a', 'plain', 9, len);"
        "assert 'markdown_it' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


@every_dialect
def test_unstyled_text_has_no_rich_form(dialect):
    assert one("Hello, world.", dialect) == Piece("Hello, world.")


@every_dialect
@pytest.mark.parametrize(
    "text",
    [
        "List<T> and Vec<std::string>",
        "<div onclick=x>\nhi\n</div>",
        "a || b || c for $5 or $x^2$",
        "__init__.py has snake_case, 2 * 3 and ~one~",
        "See[^1].\n\n[^1]: Ibid.",
        "half **written [link](",
        "42.",
        "#",
        "```",
        "@everyone @here @room <!channel> <@U123> <@&42> @durov tg://user?id=1",
    ],
)
def test_text_that_only_looks_like_markup_survives(dialect, text):
    piece = one(text, dialect)

    assert piece.text.translate(INVISIBLE) == text
    assert read(dialect, piece).text.split() == text.split()
    assert not read(dialect, piece).styles


@every_dialect
@pytest.mark.parametrize(
    "text", ["`@property`", "ann@example.com", "https://e.com/@ann/_next_/__init__.py"]
)
def test_what_gets_copied_holds_no_invisible_character(dialect, text):
    assert read(dialect, one(text, dialect)).raw.strip() == text.strip("`")


@every_dialect
@pytest.mark.parametrize(
    "url", ["javascript:x", "tg://user?id=1", "https://matrix.to/#/%40a:b.c", "src/main.py"]
)
def test_other_links_are_shown_but_not_live(dialect, url):
    shown = read(dialect, one(f"[Ann]({url})", dialect))

    assert (shown.text.strip(), shown.styles) == (f"Ann ({url})", {"code"})


def test_an_image_becomes_a_link_with_its_title():
    assert one('![A cat](https://e.com/c.png "Tom")').text == 'A cat (https://e.com/c.png) "Tom"'


@every_dialect
def test_a_url_longer_than_a_message_is_kept_as_text(dialect):
    url = "https://e.com/" + "a" * 500

    pieces = render(f"[x]({url})", dialect, 200, utf16)

    assert url in "".join(piece.text for piece in pieces)


@every_dialect
@pytest.mark.parametrize(
    ("frame", "style"),
    [
        ("**{}**", "bold"),
        ("*{}*", "italic"),
        ("~~{}~~", "strikethrough"),
        ("`{}`", "code"),
        ("> {}", "blockquote"),
        ("```\n{}\n```", "pre"),
    ],
)
def test_a_style_reopens_after_a_cut_between_words(dialect, frame, style):
    pieces = render(frame.format(" ".join(["word"] * 100)), dialect, 120, utf16)

    shown = [read(dialect, piece) for piece in pieces]
    assert all(each.styles == {style} for each in shown)
    assert [word for each in shown for word in each.text.split()] == ["word"] * 100


@every_dialect
def test_a_link_reopens_after_a_cut(dialect):
    pieces = render(f"[{'word ' * 99}word](https://e.com)", dialect, 120, utf16)

    assert len(pieces) > 1
    assert all(read(dialect, piece).text.strip().endswith("(https://e.com)") for piece in pieces)


def test_a_cut_prefers_the_end_of_a_block():
    first, second = "word " * 13 + "end", "one\ntwo three\n" * 4 + "end"

    assert render(f"{first}\n\n{second}", "slack", 100, len) == [Piece(first), Piece(second)]


def test_code_keeps_its_indentation_across_a_cut():
    pieces = render("```\n" + "    call()\n" * 30, "discord", 100, len)

    assert [line for piece in pieces for line in piece.text.split("\n")] == ["    call()"] * 30


def test_lists_keep_their_nesting_and_numbers():
    assert one("1. a\n   - b\n1. c\n7. d\n\nEnd").text == "1. a\n   • b\n2. c\n7. d\n\nEnd"


@every_dialect
def test_a_narrow_table_is_aligned_in_monospace(dialect):
    piece = one("| Name | n |\n|---|--:|\n| 漢字 | 5 |\n| **b** | 10 |", dialect)

    assert piece.text == "Name |  n\n-----+---\n漢字 |  5\nb    | 10"
    assert read(dialect, piece).styles == {"pre"}


def test_a_wide_table_goes_row_by_row_with_every_cell():
    long = "x" * 70

    piece = one(f"| A | B |\n|-|-|\n| 1 | {long} |\n| 2 | y | extra |")

    assert piece.text == f"A: 1\nB: {long}\n\nA: 2\nB: y\nextra"


@pytest.mark.parametrize("opener", ["> ", "- ", "> 1. ", "[", "![", "**a *b "])
def test_deep_nesting_keeps_the_text_inside(opener):
    pieces = render(opener * 1500 + "core\n\nafter", "matrix", 4000, utf16)

    assert "".join(piece.text for piece in pieces).endswith("core\n\nafter")


@pytest.mark.parametrize("dialect", ["plain", *DIALECTS])
def test_blank_text_gives_no_piece_and_a_lone_surrogate_is_replaced(dialect):
    assert render(" \n\t", dialect, 100, utf16) == []
    assert render("a\ud83d", dialect, 100, utf16) == [Piece("a\ufffd")]
