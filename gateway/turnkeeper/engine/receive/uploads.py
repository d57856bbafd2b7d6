"""Files that are put ahead of their messages, and hold no room if those are never stored."""

from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from turnkeeper.core.record.files import File, FileState, RemoteFile
from turnkeeper.core.record.message import Message
from turnkeeper.engine import files
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.ports.store import StoreUnavailable


class Uploads:
    """Put the files, and store their messages, within one `async with`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._owners: list[str] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owners:
            release = self._context.store.release_files
            try:
                await release(self._owners)
            except StoreUnavailable:
                self._context.tasks.start(persistently(release, self._owners))

    async def put(self, message: Message, sources: Sequence[File | RemoteFile]) -> Message:
        """The message, with each attachment that found no room marked as gone."""
        store = self._context.store
        has_bytes = any(file.state is FileState.STORED for file in message.attachments)
        # A duplicate's bytes would be kept with the first delivery, which has no use for them.
        if not has_bytes or await store.message(message.key):
            return message
        self._owners.append(message.key)
        pairs = zip(message.attachments, sources, strict=True)
        kept = [await files.put_described(store, *pair) for pair in pairs]
        return replace(message, attachments=tuple(kept))
