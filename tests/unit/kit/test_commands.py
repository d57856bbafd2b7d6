import pytest

from turnkeeper_adapters.kit import starts_with_command


@pytest.mark.parametrize("text", ["/stop", "/STOP", "/new order for two", "/help\nme"])
def test_a_command_is_told_by_its_whole_name_at_the_start(text):
    assert starts_with_command(text)


@pytest.mark.parametrize(
    "text", ["", "/", "stop", "/stopped", "/stop!", " /stop", "/ stop", "/cook"]
)
def test_other_words_are_no_command(text):
    assert not starts_with_command(text, "/!")


def test_another_mark_counts_only_where_it_is_named():
    assert starts_with_command("!stop", "/!")
    assert not starts_with_command("!stop")
