"""One part as an activity. It holds a text or a card, since Teams splits one that has both."""

from base64 import b64encode
from html import escape

from turnkeeper import Outgoing, Rejected
from turnkeeper_adapters.chat.teams.activities import PRESSED, place_of
from turnkeeper_adapters.kit import MB, Json, utf16_length

_PICTURES = ("image/png", "image/jpeg", "image/gif")
_CARD = "application/vnd.microsoft.card."
FILE_CARD = "application/vnd.microsoft.teams.card.file."


def measure(text: str) -> int:
    return utf16_length(_literal(text))


def _literal(text: str) -> str:
    return escape(text, quote=False).replace("\n", "<br>").replace("  ", "\xa0 ")


def text(words: str) -> Json:
    """As HTML, which can be escaped. Teams's Markdown and its plain text both read tags."""
    return {"type": "message", "textFormat": "xml", "text": _literal(words)}


def attached(content_type: str, **fields: object) -> Json:
    return {"type": "message", "attachments": [{"contentType": content_type, **fields}]}


def activity(part: Outgoing) -> Json:
    if part.files:
        return _file(part)
    if part.buttons:
        return {**attached(f"{_CARD}adaptive", content=_card(part)), "summary": part.text[:100]}
    message = text(part.text)
    if part.rich is not None:
        message["text"] = part.rich.replace("del>", "strike>")
    # A private chat or a thread shows by itself what is answered.
    if place_of(part.reply_to or "") and not (_is_private(part) or part.route.thread):
        message["text"] = f'<quoted messageId="{part.reply_to}"/>{message["text"]}'
        message["entities"] = [{"type": "quotedReply", "quotedReply": {"messageId": part.reply_to}}]
    return message


def _is_private(part: Outgoing) -> bool:
    return not part.route.chat.startswith("19:")


def _card(part: Outgoing) -> Json:
    """A TextRun takes no Markdown. It would still expand {{DATE(…)}}, which a joiner breaks."""
    lines = part.text.replace("{{", "{\u2060{").split("\n")
    runs = [{"type": "TextRun", "text": line or "\xa0"} for line in lines]
    return {
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "RichTextBlock", "spacing": "None", "inlines": [run]} for run in runs],
        "actions": [
            {"type": "Action.Submit", "title": it.label, "data": {PRESSED: it.command}}
            for it in part.buttons
        ],
    }


def _file(part: Outgoing) -> Json:
    """The only text that comes beside a file is the label of a repeat."""
    file = part.files[0]
    if file.media_type in _PICTURES and len(file.data) <= MB:
        url = f"data:{file.media_type};base64,{b64encode(file.data).decode()}"
        return text(part.text) | attached(file.media_type, name=file.name, contentUrl=url)
    if not (_is_private(part) and file.data):
        raise Rejected("Teams takes a file only in a private chat, and no empty one")
    offer = {
        "description": part.text,
        "sizeInBytes": len(file.data),
        "acceptContext": {"receipt": part.receipt},
        "declineContext": {},
    }
    return attached(f"{FILE_CARD}consent", name=file.name, content=offer)
