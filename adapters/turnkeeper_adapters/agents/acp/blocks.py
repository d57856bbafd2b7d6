"""A turn as the content blocks of a prompt, and the files on disk that they link to."""

import json
import re
import shutil
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import msgspec

from turnkeeper import AgentError, File, TurnRequest
from turnkeeper_adapters.agents.acp.capabilities import Capabilities
from turnkeeper_adapters.agents.acp.replay import marker, turn_key
from turnkeeper_adapters.agents.acp.wire import Json
from turnkeeper_adapters.agents.prompts import (
    FROM_GATEWAY,
    IMAGES,
    bare_media_type,
    in_reply_to,
    text_block,
)

_LARGEST_EMBEDDED = 100 * 1024
_LONGEST_SEED = 100_000
# At four bytes to a character, this still fits a file system's 255.
_LONGEST_NAME = 60


class LinkedFiles:
    """Attachments on disk, where the agent's tools can read them. Every method blocks.

    A path depends only on the turn and the file, so a link in a history survives a restart.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, turn_id: str, position: int, file: File) -> Path:
        name = re.sub(r"[^\w.-]+", "_", file.name)[-_LONGEST_NAME:]
        path = self._folder / turn_key(turn_id) / f"{position}-{name}"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_bytes(file.data)
        except OSError as error:
            raise AgentError(f"cannot write an attachment in state_dir: {error.strerror}") from None
        return path

    def has(self, turn_id: str) -> bool:
        return (self._folder / turn_key(turn_id)).is_dir()

    def remove_older_than(self, seconds: float) -> None:
        for turn in self._folder.glob("*"):
            with suppress(OSError):  # The next round tries again.
                if time.time() - turn.stat().st_mtime > seconds:
                    shutil.rmtree(turn)


def encode_prompt(
    request: TurnRequest, can: Capabilities, files: LinkedFiles, *, seed: bool, remind: bool
) -> msgspec.Raw:
    """It writes files, and so blocks.

    With `seed` the session has none of our history, and with `remind` it may lack the request that
    a continuation is about.
    """
    context = [_seed(request) if seed else None, request.note]
    if request.quoted:
        context.append(in_reply_to(request.quoted))
    if remind and request.original_text:
        context.append(f"{FROM_GATEWAY} The user's request, in full:\n{request.original_text}")
    # Some agents join blocks with nothing between them, so ours bring their own line breaks.
    blocks = [text_block(f"{text}\n\n") for text in context if text]
    blocks += [text_block(str(request.text)), *_attachments(request, can, files)]
    # Last, so that a history that has the marker has the whole prompt.
    blocks.append(text_block(f"\n\n{marker(request.turn_id, len(request.attachments))}"))
    return msgspec.Raw(msgspec.json.encode(blocks))


def _seed(request: TurnRequest) -> str | None:
    lines: list[str] = []
    room = _LONGEST_SEED
    for entry in reversed(request.history):
        if room > 0:
            lines.insert(0, f"{entry.role}: {json.dumps(entry.text[:room], ensure_ascii=False)}")
        room -= len(entry.text)
    opening = f"{FROM_GATEWAY} This conversation began earlier. These turns are finished:"
    return "\n".join([opening, *lines]) if lines else None


def _attachments(request: TurnRequest, can: Capabilities, files: LinkedFiles) -> list[Json]:
    inline = [block for file in request.attachments if (block := _inline(file, can))]
    if len(inline) == len(request.attachments):
        return inline
    # All or none: qwen-code drops the inline images of a prompt that also has a file.
    numbered = enumerate(request.attachments, 1)
    return [_on_disk(files.write(request.turn_id, at, file), file, can) for at, file in numbered]


def _inline(file: File, can: Capabilities) -> Json | None:
    media_type = bare_media_type(file)
    kind = media_type.partition("/")[0]
    if (can.image and media_type in IMAGES) or (can.audio and kind == "audio"):
        return {"type": kind, "mimeType": media_type, "data": b64encode(file.data).decode()}
    return None


def _on_disk(path: Path, file: File, can: Capabilities) -> Json:
    about = {"uri": path.as_uri(), "mimeType": file.media_type}
    if can.embedded and (text := _short_text(file.data)):
        return {"type": "resource", "resource": {**about, "text": text}}
    return {"type": "resource_link", **about, "name": path.name, "size": len(file.data)}


def _short_text(data: bytes) -> str | None:
    if len(data) > _LARGEST_EMBEDDED or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
