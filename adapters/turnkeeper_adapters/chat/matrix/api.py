"""Calls to the homeserver, and what each way of failing means."""

import re
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from urllib.parse import quote

import msgspec
from yarl import URL

from turnkeeper import ChatHost, File, PlatformError, Rejected, TryLater, Unconfirmed, retry_after
from turnkeeper_adapters.kit import (
    CALL_DEADLINE,
    MB,
    TRANSFER_DEADLINE,
    Json,
    Response,
    Rest,
    lenient_json,
    number,
    string,
)

_MAX_RESPONSE = 64 * MB  # One sync covers every room.
_MAX_DEPTH = 64
_MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]{0,260})/([\w-]{1,255})", re.ASCII)
_EVENT_ID = re.compile(r"\$[\w+/=-]+(:[\w.:\[\]-]+)?", re.ASCII)
_ERRCODE = re.compile(r"[A-Z][A-Z0-9_.]{1,63}")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)

# These are about the account or the server, so what was refused may pass once that is fixed.
_NEW_TOKEN = "log the bot in again and set the new token"
_QUOTA, _MORE_QUOTA = "M_USER_LIMIT_EXCEEDED", "ask its administrator to raise the account's quota"
_FIXES = {
    "M_UNKNOWN_TOKEN": _NEW_TOKEN,
    "M_MISSING_TOKEN": "check that no proxy drops the Authorization header",
    "M_UNRECOGNIZED": "check that base_url is the homeserver's address, with no /_matrix",
    "M_CONSENT_NOT_GIVEN": "accept the homeserver's terms as the bot",
    "M_USER_DEACTIVATED": "use another account",
    "M_USER_LOCKED": "ask its administrator to unlock the account",
    "M_USER_SUSPENDED": "ask its administrator to lift the suspension",
    "M_GUEST_ACCESS_FORBIDDEN": "use a registered account",
    "M_RESOURCE_LIMIT_EXCEEDED": "ask its administrator",
    _QUOTA: _MORE_QUOTA,
}
_DOWNLOAD_FIXES = {
    **_FIXES,
    "M_UNRECOGNIZED": "upgrade it to one with authenticated media (Matrix 1.11)",
    "M_NOT_YET_UPLOADED": "its sender has not finished uploading the file",
}


class OverQuota(TryLater):
    """The account has used up something that the homeserver allows it."""


class BadRequest(Rejected):
    """The homeserver itself, and no proxy, finds fault with a parameter."""


class Forbidden(Rejected):
    """The bot is not in the room, or may not do this there."""


class NotFound(Rejected):
    """There is no such thing, or none that the bot may see."""


def is_event_id(text: str) -> bool:
    """Anyone can name one in a reply, and a path that a proxy refuses would block the sync."""
    return len(text) <= 255 and _EVENT_ID.fullmatch(text) is not None


def media_type_of(file: File) -> str:
    """It goes into a header, so nothing but a plain type will do."""
    essence = file.media_type.partition(";")[0].strip().lower()
    return essence if _MEDIA_TYPE.fullmatch(essence) else "application/octet-stream"


class ClientApi:
    def __init__(self, host: ChatHost, base_url: str, token: str) -> None:
        self._rest = Rest(host, "the homeserver")
        self._base_url = str(URL(base_url)).rstrip("/")
        self._credentials = {"Authorization": f"Bearer {token}"}
        self._user_id = ""

    async def whoami(self) -> str:
        self._user_id = string(await self.call("GET", "account", "whoami"), "user_id")
        if not self._user_id:
            raise PlatformError("the answer to whoami names no user; check base_url")
        return self._user_id

    async def user_id(self) -> str:
        return self._user_id or await self.whoami()

    async def call(
        self,
        method: str,
        *path: str,
        query: Mapping[str, str | int] | None = None,
        body: Json | None = None,
        deadline: float = CALL_DEADLINE,
    ) -> Json:
        """Call an endpoint of the client API once. Each item of `path` stays one segment."""
        url = self._url("client", "v3", *path).with_query(query)
        data = None if body is None else msgspec.json.encode(body)
        return await self._request(method, url, data, "application/json", deadline)

    async def upload(self, file: File) -> str:
        """Returns the file's mxc:// URI."""
        url = self._url("media", "v3", "upload")
        media_type = media_type_of(file)
        try:
            answer = await self._request("POST", url, file.data, media_type, TRANSFER_DEADLINE)
        except OverQuota:  # It may last a month, and text still passes.
            reason = f"the homeserver takes no more files from the bot ({_QUOTA})"
            raise Rejected(reason, fix=_MORE_QUOTA) from None
        if not (uri := string(answer, "content_uri")):
            raise TryLater("the answer to an upload names no file; check base_url and any proxy")
        return uri

    async def download(self, uri: str, max_bytes: int) -> bytes:
        """Always through our own homeserver, whichever server the URI names."""
        if not (match := _MXC.fullmatch(uri)):
            raise Rejected("its address is not a Matrix one" if uri else "it is encrypted")
        url = self._url("client", "v1", "media", "download", *match.groups())
        response = await self._rest.download(
            str(url),
            max_bytes,
            trusted=[self._base_url],
            credentials=self._credentials,
            judge=_judge_download,
        )
        return response.body

    def _url(self, *path: str) -> URL:
        segments = "/".join(quote(segment, safe="") for segment in path)
        return URL(f"{self._base_url}/_matrix/{segments}", encoded=True)

    async def _request(
        self, method: str, url: URL, data: bytes | None, media_type: str, deadline: float
    ) -> Json:
        options: dict[str, Any] = {"headers": self._credentials}
        if data is not None:
            headers = {**self._credentials, "Content-Type": media_type}
            options = {"headers": headers, "data": BytesIO(data) if len(data) > MB else data}
        response = await self._rest.request(
            method, url, deadline=deadline, max_bytes=_MAX_RESPONSE, **options
        )
        # Anyone in a room can shape an event, and a sync that cannot be parsed comes back forever.
        answer = lenient_json(response.body, _MAX_DEPTH)
        if response.status == 200 and (answer or response.json() == {}):
            return answer
        raise _classify(response, answer)


def _judge_download(response: Response) -> TryLater | None:
    if (code := string(response.json(), "errcode")) not in _DOWNLOAD_FIXES:
        return None
    return TryLater(f"the homeserver answered {response.status} {code}; {_DOWNLOAD_FIXES[code]}")


def _classify(response: Response, answer: Json) -> PlatformError:
    """Only the error's code is reported, since its text may quote the request."""
    status, code = response.status, string(answer, "errcode")
    if status == 429 and code != _QUOTA:
        wait, milliseconds = retry_after(response.headers), number(answer, "retry_after_ms")
        if wait is None and milliseconds is not None:
            wait = max(milliseconds, 0) / 1000
        return response.failure(wait)
    if not _ERRCODE.fullmatch(code) or status < 400:
        return response.failure()
    reason = f"the homeserver answered {status} {code}"
    if status >= 500:
        return Unconfirmed(reason, responded=True)
    if code in _FIXES or status == 401:
        kind = OverQuota if code == _QUOTA else TryLater
        return kind(f"{reason}; {_FIXES.get(code, _NEW_TOKEN)}")
    return {400: BadRequest, 403: Forbidden, 404: NotFound}.get(status, Rejected)(reason)
