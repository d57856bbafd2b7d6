"""A turn as the `messages` of a chat completion.

Many chat templates refuse anything but one leading system message, followed by user and assistant
messages in strict alternation, from a user's to a user's.
"""

from base64 import b64encode
from collections.abc import Sequence
from itertools import groupby
from json import detect_encoding
from typing import Any, TypeAlias

from turnkeeper import File, HistoryEntry, TurnRequest
from turnkeeper_adapters.agents.prompts import (
    IMAGES,
    bare_media_type,
    in_reply_to,
    is_text,
    text_block,
    unshown,
)

Message: TypeAlias = dict[str, Any]

_NO_QUESTION = "[The assistant spoke first.]"
_NO_ANSWER = "[No answer was given.]"


def system_messages(*texts: str | None) -> list[Message]:
    content = "\n\n".join(filter(None, texts))
    return [{"role": "system", "content": content}] if content else []


def history_messages(history: Sequence[HistoryEntry]) -> list[Message]:
    messages: list[Message] = [
        {"role": role, "content": "\n\n".join(entry.text for entry in entries)}
        for role, entries in groupby(history, lambda entry: entry.role)
    ]
    if history and history[0].role == "assistant":
        messages.insert(0, {"role": "user", "content": _NO_QUESTION})
    if history and history[-1].role == "user":
        messages.append({"role": "assistant", "content": _NO_ANSWER})
    return messages


def user_message(request: TurnRequest) -> Message:
    text = str(request.text)
    if request.quoted:
        text = f"{in_reply_to(request.quoted)}\n\n{text}"
    if not request.attachments:
        return {"role": "user", "content": text}
    return {"role": "user", "content": [text_block(text), *map(_file_part, request.attachments)]}


def _file_part(file: File) -> dict[str, Any]:
    media_type = bare_media_type(file)
    if media_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": _data_url(media_type, file.data)}}
    if media_type == "application/pdf":
        document = {"filename": file.name, "file_data": _data_url(media_type, file.data)}
        return {"type": "file", "file": document}
    if is_text(media_type):
        content = file.data.decode(detect_encoding(file.data), "replace")
        return text_block(f"[Attached file: {file.name}]\n{content}\n[End of {file.name}]")
    return text_block(unshown(file))


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"
