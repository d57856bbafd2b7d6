"""Telegram's text with entities, as the JSON object {"text", "entities"}."""

import json
from collections.abc import Iterator

from turnkeeper.markup.pings import silenced
from turnkeeper.markup.runs import Run, Written, blocks, text_of, utf16_units, with_urls_shown

_Entity = dict[str, str | int]
_MOST_ENTITIES = 100


def write(runs: list[Run]) -> Written:
    # A text_link cannot hold an address, but Telegram links one that it can see.
    runs = silenced(with_urls_shown(runs, only_mail=True))
    text = text_of(runs)
    entities = list(_entities(runs))
    rich = json.dumps({"text": text, "entities": entities}, ensure_ascii=False)
    return Written(rich if entities else None, utf16_units(text), len(entities) / _MOST_ENTITIES)


def _entities(runs: list[Run]) -> Iterator[_Entity]:
    offset = 0
    for quoted, _, block in blocks(runs):
        if quoted:
            yield _entity("blockquote", offset, utf16_units(text_of(block)))
        for run in block:
            length = utf16_units(run.text)
            if not run.text.isspace():
                yield from _styles(run, offset, length)
            offset += length


def _styles(run: Run, offset: int, length: int) -> Iterator[_Entity]:
    style = run.style
    if style.fence is not None:
        yield _entity("pre", offset, length, language=style.fence)
    if style.url and not style.is_mail:
        yield _entity("text_link", offset, length, url=style.url)
    kinds = ("bold", "italic", "strikethrough", "code")
    for kind, wanted in zip(
        kinds, (style.bold, style.italic, style.strike, style.code), strict=True
    ):
        if wanted:
            yield _entity(kind, offset, length)


def _entity(kind: str, offset: int, length: int, **more: str) -> _Entity:
    given = {name: value for name, value in more.items() if value}
    return {"type": kind, "offset": offset, "length": length, **given}
