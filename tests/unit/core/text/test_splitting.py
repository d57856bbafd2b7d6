from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from turnkeeper.core.text.splitting import split_text


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


FAMILY, FLAG = "👩‍👩‍👧", "🇳🇿"


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["word", " ", "\n", "é", FAMILY, FLAG])), st.integers(20, 60))
def test_splitting_loses_nothing_keeps_to_the_limit_and_cuts_no_emoji(units, limit):
    text = "".join(units)
    pieces = split_text(text, limit, utf16)

    assert "".join(pieces) == text
    assert all(0 < utf16(piece) <= limit for piece in pieces)
    for whole in (FAMILY, FLAG):
        assert sum(piece.count(whole) for piece in pieces) == units.count(whole)
