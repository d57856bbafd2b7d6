"""What a message holds: its words and its files."""

from collections.abc import Iterator

from turnkeeper import RemoteFile, well_formed
from turnkeeper_adapters.kit import Json, child, children, field, number, string

# The name and type of each kind of file, for when Telegram gives none.
_FILES = {
    "document": ("document", "application/octet-stream"),
    "animation": ("animation.mp4", "video/mp4"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "voice": ("voice.ogg", "audio/ogg"),
    "voice_note": ("voice.ogg", "audio/ogg"),
}

# What has neither words nor a useful file, and the fields that describe it. A venue comes with a
# location too, so it stands first.
_DESCRIBED = {
    "sticker": ("emoji",),
    "venue": ("title", "address"),
    "location": ("latitude", "longitude"),
    "contact": ("first_name", "last_name", "phone_number"),
    "poll": ("question",),
    "dice": ("emoji", "value"),
    "checklist": ("title",),
    "game": ("title",),
    "invoice": ("title",),
    "giveaway": ("prize_description",),
    "giveaway_winners": ("prize_description",),
    "story": (),
    "paid_media": (),
}


def text_of(message: Json) -> str:
    return (
        string(message, "text")
        or string(message, "caption")
        or "\n".join(line for block in _blocks(message) for line in _lines(block) if line)
        or _description(message)
    )


def files_of(message: Json) -> tuple[RemoteFile, ...]:
    return tuple(file for holder in (message, *_blocks(message)) if (file := _file(holder)))


def _file(holder: Json) -> RemoteFile | None:
    """The one file of a message or block. An animation is listed twice, as a document too."""
    if sizes := [size for size in children(holder, "photo") if string(size, "file_id")]:
        return _remote(max(sizes, key=_pixels), "photo.jpg", "image/jpeg")
    for kind, (name, media_type) in _FILES.items():
        if string(file := child(holder, kind), "file_id"):
            return _remote(file, name, media_type)
    return None


def _pixels(size: Json) -> int:
    return (number(size, "width") or 0) * (number(size, "height") or 0)


def _remote(file: Json, name: str, media_type: str) -> RemoteFile:
    return RemoteFile(
        name=string(file, "file_name") or name,
        media_type=string(file, "mime_type") or media_type,
        ref=string(file, "file_id"),
        size=number(file, "file_size"),
    )


def _description(message: Json) -> str:
    for kind, keys in _DESCRIBED.items():
        if (thing := field(message, kind, dict)) is not None:
            values = [thing.get(key) for key in keys]
            details = ", ".join(str(v) for v in values if isinstance(v, str | int | float))
            label = kind.replace("_", " ")
            return well_formed(f"[{label}: {details}]" if details else f"[{label}]")
    return ""


def _blocks(message: Json) -> Iterator[Json]:
    """Every block and list item of a rich message, in reading order."""

    def inside(parent: Json) -> Iterator[Json]:
        for block in children(parent, "blocks") + children(parent, "items"):
            yield block
            yield from inside(block)

    return inside(child(message, "rich_message"))


def _lines(block: Json) -> Iterator[str]:
    for key in ("summary", "text", "expression", "caption", "credit"):
        yield _plain(block.get(key))
    for row in field(block, "cells", list) or ():
        if isinstance(row, list):
            yield " | ".join(map(_plain, row))


def _plain(rich_text: object) -> str:
    if isinstance(rich_text, str):
        return well_formed(rich_text)
    if isinstance(rich_text, list):
        return "".join(map(_plain, rich_text))
    if isinstance(rich_text, dict):
        return "".join(
            _plain(rich_text.get(key)) for key in ("text", "alternative_text", "expression")
        )
    return ""
