"""`parse_json` reads JSON as people's tools write it, and says why where it cannot."""

import json
import tracemalloc

import pytest

from turnkeeper import BadInput, parse_json

TEXTS = [
    '{"a": 1, "a": 2}',
    "[1e999, NaN, -0.0, 1.0, 1E2, 123456789012345678901234567890, -9223372036854775809]",
    "[-0.0, 1.0, 1E2, 123456789012345678901234567890, -9223372036854775809]",
    '["\\ud83d\\ude00", "\\u0000", "é"]',
    "[18446744073709551616, 0.1234567890123456789, 5e-324]",
    '["\\ud83d", "\\ud83d\\ude00", "\\u0000", "é"]',
    ' "[[[[[[" ',
]


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("padding", [0, 1024**2])
def test_it_reads_what_the_standard_library_reads(text, encoding, padding):
    text += " " * padding
    assert repr(parse_json(text.encode(encoding) if encoding else text, 2)) == repr(
        json.loads(text)
    )


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16"])
def test_the_limit_is_on_depth_and_not_on_brackets(encoding):
    def parse(text):
        return parse_json(text.encode(encoding) if encoding else text, 2)

    assert parse('[[], {}, {"a": 1}]') == [[], {}, {"a": 1}]
    with pytest.raises(BadInput, match="limit of 2"):
        parse('[{"a": []}]')


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b'{"a":\n}', "not JSON: Expecting value at line 2, column 1"),
        ('"caf\u00e9"'.encode("cp1252"), "not UTF-8: see byte 4"),
        (b"1" * 5000, "a number with too many digits"),
        (b"[" * 100_000, "nested deeper than the limit of 2"),
    ],
    ids=["syntax", "encoding", "digits", "depth"],
)
def test_a_refusal_names_the_cause(body, reason):
    with pytest.raises(BadInput, match=reason):
        parse_json(body, 2)


def test_a_large_body_is_copied_once_whatever_its_characters():
    body = json.dumps({"text": "🙂", "data": "A" * 2_000_000}, ensure_ascii=False).encode()
    tracemalloc.start()
    try:
        parse_json(body, 2)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * len(body)
    finally:
        tracemalloc.stop()
