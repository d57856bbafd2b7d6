"""Files in both directions."""

from io import BytesIO

from turnkeeper import File, Rejected, TryLater, Unconfirmed
from turnkeeper_adapters.chat.slack.api import WebApi
from turnkeeper_adapters.chat.slack.errors import Refused
from turnkeeper_adapters.kit import TRANSFER_DEADLINE, child, number, string

_FILE_HOST = "https://files.slack.com"


async def download(api: WebApi, file_id: str, max_bytes: int) -> bytes:
    try:
        file = child(await api.call("files.info", {"file": file_id}), "file")
    except Refused as error:
        raise Rejected(f"Slack does not hand it over ({error.code})") from None
    url, size = string(file, "url_private"), number(file, "size")
    response = await api.rest.download(
        url, max_bytes, trusted=(_FILE_HOST, api.base_url), credentials=api.credentials, size=size
    )
    # Where the token may not read a file, Slack serves its sign-in page with a 200.
    is_page = response.headers.get("Content-Type", "").startswith("text/html")
    if is_page and len(response.body) != size:
        raise Rejected("Slack does not let the bot read it")
    return response.body


async def upload(api: WebApi, file: File) -> str:
    """Returns the file's id. Nothing shows before the file is shared."""
    params = {"filename": file.name, "length": len(file.data)}
    try:
        slot = await api.call("files.getUploadURLExternal", params)
        url, file_id = string(slot, "upload_url"), string(slot, "file_id")
        if not (url and file_id):
            raise Rejected("Slack named no place to upload to")
        # The URL is signed, and needs no token.
        response = await api.rest.request(
            "POST", url, data=BytesIO(file.data), deadline=TRANSFER_DEADLINE
        )
        if response.status != 200:
            raise response.failure()
    except Unconfirmed as error:
        raise TryLater(error.reason) from None
    return file_id
