from itertools import combinations_with_replacement

import pytest

from turnkeeper_adapters.agents.openai.thinking import ThinkingFilter


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("<think>a </thin b</think>\n\nHello ", "Hello "),
        ("\n<thought>a</thought> [THINK]b[/THINK]Hi", "Hi"),
        ("<think></think>Write <think>a</think>", "Write <think>a</think>"),
        ("<think>never ends</thin", ""),
        ("  <table>", "  <table>"),
        ("<thin", "<thin"),
        ("[1] is a note", "[1] is a note"),
    ],
)
def test_the_answer_is_the_same_wherever_the_content_is_cut(content, answer):
    for first, second in combinations_with_replacement(range(len(content) + 1), 2):
        thinking = ThinkingFilter()
        pieces = (content[:first], content[first:second], content[second:])
        assert "".join(map(thinking.feed, pieces)) + thinking.end() == answer
