"""What a message holds: its words, its file, or the press of a button."""

from turnkeeper import RemoteFile
from turnkeeper_adapters.kit import Json, child, children, string

_FILES = ("image", "video", "audio", "document")
# Only a document has a name. Every other file is of one of these types.
_EXTENSIONS = {
    "image/jpeg": ".jpg",
    "image/png": ".png",
    "video/mp4": ".mp4",
    "video/3gpp": ".3gp",
    "audio/aac": ".aac",
    "audio/amr": ".amr",
    "audio/mp4": ".m4a",
    "audio/mpeg": ".mp3",
    "audio/ogg": ".ogg",
}


def text_of(message: Json) -> str:
    kind = string(message, "type")
    content = child(message, kind)
    match kind:
        case "text":
            return string(content, "body")
        case "button":  # A quick reply to a template that another program sent.
            return string(content, "text")
        case "interactive":
            return command_of(message) or string(child(content, string(content, "type")), "title")
        case "sticker":
            return "[sticker]"
        case "location":
            keys = ("name", "address", "latitude", "longitude")
            return _described(kind, [_scalar(content, key) for key in keys])
        case "contacts":
            return "\n".join(map(_contact, children(message, kind)))
    return string(content, "caption") if kind in _FILES else ""


def command_of(message: Json) -> str:
    """The command of one of our buttons. Another program's buttons have ids of their own."""
    button_id = string(child(child(message, "interactive"), "button_reply"), "id")
    return button_id if button_id.startswith("/") else ""


def file_of(message: Json) -> RemoteFile | None:
    kind = string(message, "type")
    media = child(message, kind)
    if kind not in _FILES or not string(media, "id"):
        return None
    media_type = string(media, "mime_type").partition(";")[0].strip() or "application/octet-stream"
    stem = "voice" if is_voice_note(message) else kind
    name = string(media, "filename") or stem + _EXTENSIONS.get(media_type, "")
    return RemoteFile(name, media_type, ref=string(media, "id"))


def is_voice_note(message: Json) -> bool:
    return child(message, "audio").get("voice") is True


def _contact(card: Json) -> str:
    phones = [string(phone, "phone") for phone in children(card, "phones")]
    return _described("contact", [string(child(card, "name"), "formatted_name"), *phones])


def _scalar(parent: Json, key: str) -> str:
    value = parent.get(key)
    return str(value) if isinstance(value, int | float) else string(parent, key)


def _described(kind: str, details: list[str]) -> str:
    return f"[{kind}: {', '.join(filter(None, details))}]"
