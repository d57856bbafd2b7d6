"""A turn as the `messages` of a chat completion.

Many chat templates refuse anything but one leading system message, followed by user and assistant
messages in strict alternation, from a user's to a user's.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeAlias

from turnkeeper import HistoryEntry, TurnRequest
from turnkeeper_adapters.agents.prompts import IMAGES, data_url, is_picture_or_pdf, text_block
from turnkeeper_adapters.agents.showing import Piece, files_of, joined, paragraphs, pieces_of

Message: TypeAlias = dict[str, Any]

_NO_QUESTION = "[The assistant spoke first.]"
_NO_ANSWER = "[No answer was given.]"


def system_messages(*texts: str | None) -> list[Message]:
    content = paragraphs(*texts)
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
    ahead, own = (pieces_of(files, is_picture_or_pdf) for files in files_of(request))
    pieces = [*joined(*ahead, request.context_in_words(), request.text), *own]
    content = pieces[0] if len(pieces) == 1 else list(map(_part, pieces))
    return {"role": "user", "content": content}


def _part(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, str):
        return text_block(piece)
    url = data_url(piece)
    if piece.media_type in IMAGES:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": piece.name, "file_data": url}}
