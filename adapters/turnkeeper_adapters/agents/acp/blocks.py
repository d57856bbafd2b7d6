"""A turn as the content blocks of a prompt, and the files on disk that they link to."""

import json
import re
import shutil
import time
from base64 import b64encode
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Raw

from turnkeeper import AgentError, File, TurnRequest
from turnkeeper_adapters.agents.acp.capabilities import Capabilities
from turnkeeper_adapters.agents.acp.replay import marker, turn_key
from turnkeeper_adapters.agents.acp.wire import Json
from turnkeeper_adapters.agents.prompts import (
    FROM_GATEWAY,
    IMAGES,
    about,
    bare_media_type,
    text_block,
)
from turnkeeper_adapters.agents.showing import Shown, files_of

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
) -> Json:
    """The parameters of `session/prompt`, but for the session. It writes files, and so blocks.

    With `seed` the session has none of our history, and with `remind` it may lack the request that
    a continuation is about.
    """
    ahead, own = files_of(request)
    shown = _files(request.turn_id, [*ahead, *own], can, files)
    blocks = _set_apart(_seed(request) if seed else None, request.note)
    blocks += chain.from_iterable(shown[: len(ahead)])
    blocks += _set_apart(request.context_in_words())
    if remind and request.original_text:
        blocks += _set_apart(
            f"{FROM_GATEWAY} The user's request, in full:\n{request.original_text}"
        )
    blocks += [text_block(str(request.text)), *chain.from_iterable(shown[len(ahead) :])]
    # Last, so that a history that has the marker has the whole prompt.
    blocks.append(text_block(f"\n\n{marker(request.turn_id, len(shown))}"))
    meta: Json = {"turnkeeper": about(request)}
    if request.traceparent:
        meta["traceparent"] = request.traceparent
    return {"prompt": Raw(msgspec.json.encode(blocks)), "_meta": meta}


def _set_apart(*texts: str | None) -> list[Json]:
    """Some agents join blocks with nothing between them, so ours bring their own line breaks."""
    return [text_block(f"{text}\n\n") for text in texts if text]


def _seed(request: TurnRequest) -> str | None:
    lines: list[str] = []
    room = _LONGEST_SEED
    for entry in reversed(request.history):
        if room > 0:
            lines.insert(0, f"{entry.role}: {json.dumps(entry.text[:room], ensure_ascii=False)}")
        room -= len(entry.text)
    opening = f"{FROM_GATEWAY} This conversation began earlier. These turns are finished:"
    return "\n".join([opening, *lines]) if lines else None


def _files(
    turn_id: str, shown: list[Shown], can: Capabilities, files: LinkedFiles
) -> list[list[Json]]:
    """The blocks of each."""
    inline = [_labelled(each, block) for each in shown if (block := _inline(each, can))]
    if len(inline) == len(shown):
        return inline
    # All or none: qwen-code drops the inline images of a prompt that also has a file.
    numbered = enumerate(shown, 1)
    return [_on_disk(files.write(turn_id, at, each.file), each, can) for at, each in numbered]


def _labelled(shown: Shown, block: Json) -> list[Json]:
    return [block] if shown.is_own else [*_set_apart(shown.label), block]


def _inline(shown: Shown, can: Capabilities) -> Json | None:
    media_type = bare_media_type(shown.file)
    kind = media_type.partition("/")[0]
    is_heard = can.audio and kind == "audio" and not shown.is_transcribed
    if (can.image and media_type in IMAGES) or is_heard:
        return {"type": kind, "mimeType": media_type, "data": b64encode(shown.file.data).decode()}
    return None


def _on_disk(path: Path, shown: Shown, can: Capabilities) -> list[Json]:
    file, text = shown.file, _short_text(shown.file.data)
    # An agent hands a link's content to its model, which may refuse a recording, and would take
    # somebody else's text for the user's. So those have only their path beside them.
    if shown.is_transcribed or (text and not shown.is_own):
        words = shown.only_named if shown.is_transcribed else shown.inlined()
        return _set_apart(f"\n{words}\n[That file is at {path}]")
    place = {"uri": path.as_uri(), "mimeType": file.media_type}
    if can.embedded and text:
        return [{"type": "resource", "resource": {**place, "text": text}}]
    link = {"type": "resource_link", **place, "name": path.name, "size": len(file.data)}
    return _labelled(shown, link)


def _short_text(data: bytes) -> str | None:
    if len(data) > _LARGEST_EMBEDDED or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
