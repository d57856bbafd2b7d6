"""What the agents that speak to a model share in wording a prompt and its answer. No I/O."""

import json
import re
from base64 import b64encode
from typing import Any

from msgspec.structs import asdict

from turnkeeper import File, TurnRequest

FROM_GATEWAY = "[From the Turnkeeper gateway, not from the user.]"
MAY_HAVE_TAKEN_EFFECT = (
    f"{FROM_GATEWAY} This call was cut midway, and was not run again. It may have taken effect:"
    " do not repeat it unless you can see that it did not, and tell the user if you cannot tell."
)
DENIED = f"{FROM_GATEWAY} This call was not approved, so it was not run."

IMAGES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
"""Models refuse a whole request for one image of another type."""
_TEXT_SUBTYPES = frozenset({"javascript", "json", "ndjson", "sh", "sql", "toml", "xml", "yaml"})
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_ABOUT = ("platform", "chat_kind", "message_id", "sent_at", "pressed")


def bare_media_type(file: File) -> str:
    return file.media_type.partition(";")[0].strip().lower()


def is_text(media_type: str) -> bool:
    kind, _, subtype = media_type.partition("/")
    return kind == "text" or subtype.rpartition("+")[2].removeprefix("x-") in _TEXT_SUBTYPES


def is_picture_or_pdf(media_type: str) -> bool:
    return media_type in IMAGES or media_type == "application/pdf"


def one_line(text: str, longest: int) -> str:
    """A user's value, fit to stand among the gateway's or the operator's words."""
    return " ".join(_CONTROLS.sub(" ", text).split())[:longest]


def about(request: TurnRequest) -> dict[str, Any]:
    """Who wrote and where, as JSON, for a protocol that has a place for it beside the prompt."""
    facts = {name: getattr(request, name) for name in _ABOUT}
    return {"sender": asdict(request.sender), **facts}


def worded(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{b64encode(file.data).decode()}"


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
