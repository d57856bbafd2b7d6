"""Calls to the REST API, and what each way of failing means."""

import re
from functools import partial
from typing import Any

from turnkeeper import ChatHost, PlatformError, Rejected, TryLater
from turnkeeper_adapters.kit import Json, Response, Rest, child, field, lenient_json, number, string

BAD_TOKEN = "Mattermost refused the token (401); enable the bot, or set token to a new one"
CUT_OFF = 900
"""`since` lists any 1000 of the posts that match, and then drops some that the bot may not see."""

_NO_CHANNELS = b"app.channel.get_channels.not_found.app_error"
_NO_SUCH_CALL = "api.context.404.app_error"
_NOT_MATTERMOST = "the answer is not Mattermost's; check base_url and any proxy"


class Refused(Rejected):
    def __init__(self, status: int, code: str) -> None:
        super().__init__(f"Mattermost answered {status} ({code})")
        self.status, self.code = status, code


def is_id(text: str) -> bool:
    """Such a text is fit to stand in a path."""
    return re.fullmatch("[a-z0-9]{26}", text) is not None


def tolerant(document: bytes) -> Json:
    """Anyone can nest their post's props too deeply for the parser."""
    return lenient_json(document, max_depth=50)


def time_of(post: Json, key: str = "create_at") -> int:
    """In milliseconds, by the server's clock."""
    return number(post, key) or 0


class Api:
    def __init__(self, host: ChatHost, base_url: str, token: str) -> None:
        self.root = f"{base_url.removesuffix('/api/v4')}/api/v4"
        self.headers = {"Authorization": f"Bearer {token}"}
        self._rest = Rest(host, "Mattermost")
        self._me: Json = {}

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """Call once, and return an object or a list. `options` are those of `Rest.request`."""
        url = self.root + path
        response = await self._rest.request(method, url, headers=self.headers, **options)
        if (answer := response.json()) is None:
            answer = tolerant(response.body) or None
        if response.status < 300 and isinstance(answer, dict | list):
            return answer
        if response.body.startswith(b"[") and _NO_CHANNELS in response.body:
            return []  # An empty list of channels comes as a 200 that breaks off with this error.
        raise _classify(response, string(answer, "id"))

    async def me(self, *, afresh: bool = False) -> Json:
        if afresh or not self._me:
            user = await self.call("GET", "/users/me")
            if not (is_id(string(user, "id")) and string(user, "username")):
                raise TryLater(_NOT_MATTERMOST)
            self._me = user
        return self._me

    async def channels(self) -> dict[str, Json]:
        """All that the bot is in, direct ones too, except those that are archived."""
        try:
            listed = await self.call("GET", "/users/me/channels")
        except Refused as error:
            fix = "use the token of a bot account, and check any proxy"
            raise TryLater(f"the bot may not list its channels: {error.reason}; {fix}") from None
        if not isinstance(listed, list):
            raise TryLater(_NOT_MATTERMOST)
        return {channel["id"]: channel for channel in listed if is_id(string(channel, "id"))}

    async def posts(self, path: str, deadline: float, **params: str | int) -> list[Json]:
        """Oldest first. Each has the first post of its thread as "root", if that came too."""
        listed = await self.call("GET", path, params=params, deadline=deadline)
        if (order := field(listed, "order", list)) is None:
            raise TryLater(_NOT_MATTERMOST)
        find = partial(child, child(listed, "posts"))
        posts = [find(str(each)) for each in reversed(order)]
        posts = [{**post, "root": find(string(post, "root_id"))} for post in posts]
        return sorted((post for post in posts if is_id(string(post, "id"))), key=time_of)

    async def download(self, file_id: str, max_bytes: int) -> bytes:
        url = f"{self.root}/files/{file_id}"
        file = await self._rest.download(
            url, max_bytes, trusted=[self.root], credentials=self.headers
        )
        return file.body


def _classify(response: Response, code: str) -> PlatformError:
    if response.status == 401:
        return TryLater(BAD_TOKEN)
    if response.status not in (400, 403, 404, 501) or code in ("", _NO_SUCH_CALL):
        return response.failure()
    # A plugin's refusal has words of its own there, which may quote the post.
    return Refused(response.status, code if re.fullmatch(r"[\w.]{1,99}", code) else "a plugin")
