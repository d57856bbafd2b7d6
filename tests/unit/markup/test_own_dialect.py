"""A dialect that an adapter brings, made from the public names alone."""

import subprocess
import sys

from turnkeeper import Traits
from turnkeeper.markup import Written, render


def bbcode(runs):
    rich = "".join(f"[b]{text}[/b]" if style.bold else text for text, style in runs)
    return Written(rich, len(rich))


def test_each_piece_is_written_whole_and_within_the_limit():
    pieces = render("**" + "word " * 30 + "end**", Traits(dialect=bbcode).dialect, 40, len)
    assert " ".join(piece.text for piece in pieces) == "word " * 30 + "end"
    assert all(piece.rich == f"[b]{piece.text}[/b]" and len(piece.rich) <= 40 for piece in pieces)


def test_mentions_are_broken_before_the_dialect_sees_them_and_all_through_the_plain_text():
    [piece] = render("**@channel** @ann `@bob`", bbcode, 100, len)
    assert piece.rich == "[b]@\u2060channel[/b] @\u2060ann @bob"
    assert piece.text == "@\u2060channel @\u2060ann @\u2060bob"


def test_the_names_cost_no_parser_and_using_them_loads_no_other_dialect():
    code = (
        "import sys; from turnkeeper.markup import *;"
        "assert 'markdown_it' not in sys.modules;"
        "assert render('**a**', lambda runs: Written('A', 1), 9, len)[0].rich == 'A';"
        "assert not [name for name in sys.modules if 'dialects' in name or 'telegram' in name]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
