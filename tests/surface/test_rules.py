"""Which changes the snapshot lets through."""

from typing import Literal, Protocol

import pytest
from msgspec import defstruct
from pydantic import Field, create_model

from tests.surface import names, schemas
from tests.surface.snapshot import breaks


def released(text: str, times=1, *, loud=False): ...


def widened(text: str | bytes, times=1, *, loud=False): ...


def with_an_option(text, times=1, pause=0, *, loud=False): ...


def with_less_required(text="", times=1, loud=False): ...


def with_more_required(text, times=1, *, loud=False, voice): ...


def renamed(words, times=1, *, loud=False): ...


def reordered(text, loud=False, times=1): ...


def with_another_default(text, times=2, *, loud=False): ...


def without_an_option(text, times=1): ...


async def awaited(text, times=1, *, loud=False): ...


class Speaks(Protocol):
    def say(self, text): ...


class SpeaksAndListens(Speaks, Protocol):
    def listen(self): ...


class SpeaksLoudly(Protocol):
    def say(self, text, loud=False): ...


POINT = defstruct("Point", ["x"])


@pytest.mark.parametrize(
    ("before", "now", "is_break"),
    [
        (released, widened, False),
        (released, with_an_option, False),
        (released, with_less_required, False),
        (released, with_more_required, True),
        (released, renamed, True),
        (released, reordered, True),
        (released, with_another_default, True),
        (released, without_an_option, True),
        (released, awaited, True),
        (Speaks, SpeaksAndListens, True),
        (Speaks, SpeaksLoudly, True),
        (POINT, defstruct("Point", ["x", ("y", int, 0)]), False),
        (POINT, defstruct("Point", ["x", "y"]), True),
    ],
)
def test_a_signature(before, now, is_break):
    found = breaks(set(names.describe("it", before)), set(names.describe("it", now)))
    assert bool(found) == is_break, found


def table(**changes):
    keys = {"size": (int, Field(default=1, le=10)), "mode": (Literal["a", "b"], "a")} | changes
    model = create_model("Table", **{key: field for key, field in keys.items() if field})
    schema = model.model_json_schema()
    return set(schemas.taken("table", schema, schema))


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ({"extra": (int, 0)}, False),
        ({"extra": (create_model("Inner", key=(int, ...)) | None, None)}, False),
        ({"extra": (int, ...)}, True),
        ({"size": None}, True),
        ({"size": (int, Field(default=1, le=20))}, False),
        ({"size": (int, 1)}, False),
        ({"size": (int, Field(default=1, le=5))}, True),
        ({"size": (int, Field(default=1, ge=1, le=10))}, True),
        ({"mode": (Literal["a", "b", "c"], "a")}, False),
        ({"mode": (Literal["a"], "a")}, True),
    ],
)
def test_a_config_table(change, is_break):
    found = breaks(table(), table(**change))
    assert bool(found) == is_break, found
