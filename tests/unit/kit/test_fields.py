"""A poll's JSON, of which one bad value must not cost the rest."""

import pytest

from turnkeeper_adapters.kit import lenient_json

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
