"""Moving attachment bytes between platforms, the store and agents."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from turnkeeper.core.admission import describe, gone
from turnkeeper.core.record.files import Attachment, File, FileState
from turnkeeper.core.record.message import Message
from turnkeeper.engine.context import Channel, Context
from turnkeeper.engine.replica.tasks import error_fields, persistently
from turnkeeper.ports.chat import PlatformError, Rejected, TryLater, Unconfirmed

NO_ROOM = "there is no room left to store it"
_DOWNLOAD_DEADLINE = 180
_OUTAGE_PATIENCE = 600
_TRIES_AFTER_ERRORS = 3


async def put(context: Context, file: File, owner: str) -> Attachment:
    """Store a file's bytes with the message `owner`."""
    attachment = await asyncio.to_thread(describe, file, owner, context.limits.attachment)
    if attachment.state is FileState.STORED and not await context.store.put_file(
        owner, attachment.digest, file.data
    ):
        return gone(attachment, NO_ROOM)
    return attachment


async def keep(context: Context, file: File, owner: str) -> Attachment:
    return await persistently(put, context, file, owner)


async def load(context: Context, attachments: Sequence[Attachment]) -> tuple[File, ...]:
    """The files that are still in the store."""
    files = []
    for attachment in attachments:
        if (data := await _stored_bytes(context, attachment)) is not None:
            files.append(File(attachment.name, attachment.media_type, data))
    return tuple(files)


async def _stored_bytes(context: Context, attachment: Attachment) -> bytes | None:
    if attachment.state is not FileState.STORED:
        return None
    return await persistently(context.store.get_file, attachment.owner, attachment.digest)


async def secure(context: Context, channel: Channel, message: Message) -> Message:
    """The message, with each attachment either in the store or known to be gone."""
    secured = [await _secure(context, channel, attachment) for attachment in message.attachments]
    return replace(message, attachments=tuple(secured))


async def _secure(context: Context, channel: Channel, attachment: Attachment) -> Attachment:
    if attachment.state is FileState.GONE:
        return attachment
    if attachment.state is FileState.STORED:
        if await _stored_bytes(context, attachment) is None:
            return gone(attachment, "it is no longer stored")
        return attachment
    retrying = AsyncRetrying(
        retry=retry_if_exception_type((TryLater, Unconfirmed)),
        stop=_out_of_patience,
        wait=wait_exponential(multiplier=0.5, max=15),
        reraise=True,
    )
    try:
        data: bytes = await retrying(_download, context, channel, attachment.ref)
    except PlatformError as error:
        return gone(attachment, context.redact(error.reason))
    except Exception as error:  # noqa: BLE001 - a faulty adapter costs one file
        context.log.error("download crashed", adapter=channel.name, **error_fields(error))
        return gone(attachment, "the download failed")
    return await keep(context, File(attachment.name, attachment.media_type, data), attachment.owner)


def _out_of_patience(state: RetryCallState) -> bool:
    if state.outcome and isinstance(state.outcome.exception(), TryLater):
        return (state.seconds_since_start or 0) > _OUTAGE_PATIENCE
    return state.attempt_number >= _TRIES_AFTER_ERRORS


async def _download(context: Context, channel: Channel, ref: str) -> bytes:
    if channel.downloads is None:
        raise Rejected("this adapter cannot download files")
    try:
        async with context.download_gate, asyncio.timeout(_DOWNLOAD_DEADLINE):
            return await channel.downloads.download(ref, context.limits.attachment)
    except TimeoutError:
        raise Unconfirmed("the download took too long") from None
