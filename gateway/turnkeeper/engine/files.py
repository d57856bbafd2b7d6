"""Moving attachment bytes between platforms, the store and agents."""

import asyncio
from collections.abc import Sequence

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from turnkeeper.core.admission import describe
from turnkeeper.core.record.files import Attachment, File, FileState, RemoteFile, gone
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.context import Context
from turnkeeper.engine.replica.tasks import error_fields, persistently
from turnkeeper.engine.trouble import RETRIED_WITHIN
from turnkeeper.ports.chat import PlatformError, Rejected, TryLater, Unconfirmed
from turnkeeper.ports.store import Store

_NO_ROOM = "there is no room left to store it"
_DOWNLOAD_DEADLINE = 180
_OUTAGE_PATIENCE = 600
_TRIES_AFTER_ERRORS = 3


async def put(store: Store, file: File, owner: str, max_size: int) -> Attachment:
    """Store a file's bytes with the message `owner`."""
    described = await asyncio.to_thread(describe, file, owner, max_size)
    return await put_described(store, described, file)


async def put_described(
    store: Store, attachment: Attachment, file: File | RemoteFile
) -> Attachment:
    if isinstance(file, RemoteFile) or attachment.state is not FileState.STORED:
        return attachment
    fits = await store.put_file(attachment.owner, attachment.digest, file.data)
    return attachment if fits else gone(attachment, _NO_ROOM)


async def keep(store: Store, file: File, owner: str, max_size: int) -> Attachment:
    return await persistently(put, store, file, owner, max_size)


async def load(
    store: Store, attachments: Sequence[Attachment]
) -> tuple[tuple[Attachment, ...], tuple[File, ...]]:
    """The attachments as they now stand, and the files of those that are still stored."""
    checked, files = [], []
    for each in attachments:
        if each.state is FileState.STORED:
            data = await persistently(store.get_file, each.owner, each.digest)
            if data is None:
                each = gone(each, "it is no longer stored")
            else:
                files.append(File(each.name, each.media_type, data))
        checked.append(each)
    return tuple(checked), tuple(files)


async def fetch(
    context: Context, channel: Channel, gate: asyncio.Semaphore, attachment: Attachment
) -> Attachment:
    """Bring a file that is still on its platform into the store, or find that it is gone."""
    if attachment.state is not FileState.PENDING:
        return attachment
    max_size = channel.policy.max_attachment_size
    retrying = AsyncRetrying(
        retry=retry_if_exception_type((TryLater, Unconfirmed)),
        stop=_out_of_patience,
        wait=wait_exponential(multiplier=0.5, max=15),
        reraise=True,
    )
    try:
        data: bytes = await retrying(_download, context, channel, gate, attachment)
    except PlatformError as error:
        return gone(attachment, context.redact(error.reason))
    except Exception as error:  # noqa: BLE001 - a faulty adapter costs one file
        context.log.error("download crashed", adapter=channel.name, **error_fields(error))
        return gone(attachment, "the download failed")
    file = File(attachment.name, attachment.media_type, data)
    return await keep(context.store, file, attachment.owner, max_size)


def _out_of_patience(state: RetryCallState) -> bool:
    if state.outcome and isinstance(state.outcome.exception(), TryLater):
        return (state.seconds_since_start or 0) > _OUTAGE_PATIENCE
    return state.attempt_number >= _TRIES_AFTER_ERRORS


async def _download(
    context: Context, channel: Channel, gate: asyncio.Semaphore, attachment: Attachment
) -> bytes:
    if channel.downloads is None:
        raise Rejected("this adapter cannot download files")
    try:
        async with gate, asyncio.timeout(_DOWNLOAD_DEADLINE):
            max_size = channel.policy.max_attachment_size
            data = await channel.downloads.download(attachment.ref, max_size)
    except TryLater as error:
        channel.downloading.is_out(attachment.owner, context.redact(error.reason), RETRIED_WITHIN)
        raise
    except TimeoutError:
        raise Unconfirmed("the download took too long") from None
    channel.downloading.worked(attachment.owner)
    return data
