"""A poll's JSON, of which one bad value must not cost the rest."""

import pytest

from turnkeeper_adapters.kit import iso_moment, lenient_json

DEEP = "[nested too deeply]"


@pytest.mark.parametrize(
    ("body", "value"),
    [
        (b'\xef\xbb\xbf{"a": "\xff"}', {"a": "\ufffd"}),
        (b'{"a": [[1]], "b": [[[1], {"c": [2]}, 3]]}', {"a": [[1]], "b": [[DEEP, DEEP, 3]]}),
        (b'{"a": "[[[[\\"[[[[\\\\", "b": [[["]"]]]}', {"a": '[[[["[[[[\\', "b": [[DEEP]]}),
        (b'{"a": -' + b"9" * 5000 + b', "b": -7, "c": 0.5}', {"a": None, "b": -7, "c": 0.5}),
        (b'{"a": ' + b"[" * 100_000, {}),
        (b'{"a": "cut \\', {}),
        (b"[1]", {}),
        (b"", {}),
    ],
    ids=range(8),
)
def test_what_a_parser_would_refuse_is_cut_out(body, value):
    assert lenient_json(body, 3) == value


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2023-11-14T22:13:20.5Z", 1_700_000_000.5),
        ("2023-11-14T23:13:20+01:00", 1_700_000_000),
        ("0001-01-01T00:00:00", None),
        ("9999-01-01T00:00:00Z", None),
        ("yesterday", None),
        ("", None),
    ],
)
def test_a_written_time_counts_only_if_it_is_one_and_is_likely(text, time):
    assert iso_moment(text) == time
