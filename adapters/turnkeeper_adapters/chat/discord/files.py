"""Files that people attach. Their addresses expire, and the message gives out new ones."""

from turnkeeper import Rejected, RemoteFile
from turnkeeper_adapters.chat.discord.api import Api, snowflake
from turnkeeper_adapters.kit import Json, child, children, number, string


def remote_files(message: Json, channel_id: str) -> tuple[RemoteFile, ...]:
    return tuple(
        RemoteFile(
            name=string(file, "filename") or "file",
            media_type=string(file, "content_type").partition(";")[0] or "application/octet-stream",
            ref=" ".join([channel_id, snowflake(message), snowflake(file), string(file, "url")]),
            size=number(file, "size"),
        )
        for file in _attachments(message)
    )


async def download(api: Api, ref: str, max_bytes: int) -> bytes:
    channel_id, message_id, file_id, url = ref.split(" ", 3)
    try:
        return await api.download(url, max_bytes)
    except Rejected:
        renewed = await _current_url(api, f"/channels/{channel_id}/messages/{message_id}", file_id)
        if renewed in ("", url):
            raise
    return await api.download(renewed, max_bytes)


async def _current_url(api: Api, message_path: str, file_id: str) -> str:
    try:
        message = await api.call("GET", message_path)
    except Rejected:
        return ""
    return next((string(f, "url") for f in _attachments(message) if snowflake(f) == file_id), "")


def _attachments(message: object) -> list[Json]:
    forwarded = [child(snapshot, "message") for snapshot in children(message, "message_snapshots")]
    return [file for holder in (message, *forwarded) for file in children(holder, "attachments")]
