"""Sending one part: a text, a text with buttons, or a file."""

import re

from turnkeeper import Button, File, Outgoing, Rejected
from turnkeeper_adapters.chat.whatsapp import literal
from turnkeeper_adapters.chat.whatsapp.api import CloudApi
from turnkeeper_adapters.chat.whatsapp.people import address
from turnkeeper_adapters.kit import MB, Json, utf16_length, utf16_prefix

_MAX_BUTTONS = 3
_MAX_TITLE = 20
_MAX_TEXT_WITH_BUTTONS = 1024
_MAX_UPLOAD = 100 * MB

# What is shown or played in the chat, and up to what size. Anything else goes as a document.
_INLINE = {
    **dict.fromkeys(("image/jpeg", "image/png"), ("image", 5 * MB)),
    **dict.fromkeys(("video/mp4", "video/3gpp"), ("video", 16 * MB)),
    **dict.fromkeys(
        ("audio/aac", "audio/amr", "audio/mp4", "audio/mpeg", "audio/ogg"), ("audio", 16 * MB)
    ),
}
_TEXTUAL = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|toml|javascript)")
_MEDIA_TYPE = re.compile(r"[a-z]+/[a-z0-9.+-]+")


async def send(api: CloudApi, part: Outgoing) -> str | None:
    message = {
        "recipient_type": "individual",
        **address(part.route.chat),
        "biz_opaque_callback_data": part.receipt or part.id,
    }
    if part.reply_to:
        message["context"] = {"message_id": part.reply_to}
    text = literal.escape(part.text) if part.rich is None else part.rich
    if part.files:
        kind, content = await _media(api, part.files[0], text)
    elif 0 < len(part.buttons) <= _MAX_BUTTONS and utf16_length(text) <= _MAX_TEXT_WITH_BUTTONS:
        action = {"buttons": list(map(_button, part.buttons))}
        kind, content = "interactive", {"type": "button", "body": {"text": text}, "action": action}
    else:
        kind, content = "text", {"body": text, "preview_url": False}
    return await api.send({**message, "type": kind, kind: content})


def _button(button: Button) -> Json:
    title = utf16_prefix(button.label, _MAX_TITLE)
    return {"type": "reply", "reply": {"id": button.command, "title": title}}


async def _media(api: CloudApi, file: File, caption: str) -> tuple[str, Json]:
    """The only text that comes beside a file is the label of a repeat."""
    if len(file.data) > _MAX_UPLOAD:
        raise Rejected(f"the file is over the {_MAX_UPLOAD // MB} MB that WhatsApp takes")
    media_type = _upload_type(file)
    kind, limit = _INLINE.get(media_type, ("document", _MAX_UPLOAD))
    if len(file.data) > limit or (caption and kind == "audio"):  # Audio takes no caption.
        kind = "document"
    content = {"id": await api.upload(file.data, media_type)}
    if kind == "document":
        content["filename"] = file.name or "file"
    if caption:
        content["caption"] = caption
    return kind, content


def _upload_type(file: File) -> str:
    """WhatsApp takes few types, and of all kinds of text only the plain one."""
    media_type = file.media_type.partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        return "application/octet-stream"
    return "text/plain" if _TEXTUAL.fullmatch(media_type) else media_type
