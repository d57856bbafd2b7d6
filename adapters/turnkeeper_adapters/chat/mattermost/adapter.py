"""The adapter as the gateway sees it, and the half of it that sends."""

from collections.abc import Sequence
from io import BytesIO

from pydantic import Field

from turnkeeper import (
    AdapterSettings,
    BaseUrl,
    ChatClosed,
    ChatHost,
    Cited,
    Duration,
    File,
    Outgoing,
    Pace,
    Rejected,
    Route,
    Secret,
    Traits,
)
from turnkeeper_adapters.chat.mattermost import markup, receiving
from turnkeeper_adapters.chat.mattermost.api import CUT_OFF, Api, Refused, is_id
from turnkeeper_adapters.chat.mattermost.posts import Reader
from turnkeeper_adapters.kit import (
    CALL_DEADLINE,
    TRANSFER_DEADLINE,
    Json,
    child,
    children,
    stay_connected,
    string,
)

_PART = "turnkeeper_part"
_CLOCK_SKEW = 120
_NO_THREAD = "api.post.create_post.root_id.app_error"
_ARCHIVED = "api.post.create_post.can_not_post_to_deleted.error"
_PACE = Pace("bot", 1 / 5)  # Half of the 10 requests a second that a rate limit allows by default.


class MattermostSettings(AdapterSettings):
    token: Secret
    base_url: BaseUrl
    """The server's Site URL, with its path if it has one."""
    heartbeat: Duration = Field(default=10, gt=0, le=30)


class MattermostAdapter:
    Settings = MattermostSettings

    # Not idempotent, since `pending_post_id` holds for only 30 s. Every server takes 4000.
    traits = Traits(
        max_text=4000,
        measure=markup.measure,
        dialect=markup.write,
        pace_of=lambda _: _PACE,
        edits=True,
        deletions=True,
    )
    edit_interval = 1.5
    typing_lasts = 5.0

    def __init__(self, settings: MattermostSettings, host: ChatHost) -> None:
        self.beat_within = 2 * settings.heartbeat + 5
        self._heartbeat = settings.heartbeat
        self._host = host
        self._api = Api(host, settings.base_url, settings.token.get_secret_value())

    async def listen(self) -> None:
        await stay_connected(
            lambda: receiving.receive(self._api, self._host, self._heartbeat), routine_gap=60
        )

    async def send(self, part: Outgoing) -> str | None:
        channel = _channel_of(part.route)
        post = {
            "channel_id": channel,
            "root_id": part.route.thread or "",
            "message": _message(part),
            "file_ids": [await self._upload(channel, file) for file in part.files],
            "pending_post_id": f"{channel}:{part.id}",
            "props": {_PART: part.id},
        }
        return await self._create(post)

    async def _create(self, post: Json) -> str | None:
        try:
            return string(await self._api.call("POST", "/posts", json=post), "id") or None
        except Refused as error:
            if error.code == _NO_THREAD and post["root_id"]:  # It went with its first post.
                return await self._create({**post, "root_id": ""})
            if error.status == 403 or error.code == _ARCHIVED:
                raise ChatClosed(f"the bot may not post there: {error.reason}") from None
            raise

    async def _upload(self, channel: str, file: File) -> str:
        params, data = {"channel_id": channel, "filename": file.name or "file"}, BytesIO(file.data)
        try:
            stored = await self._api.call(
                "POST", "/files", params=params, data=data, deadline=TRANSFER_DEADLINE
            )
        except Refused as error:
            fix = "Allow file sharing, and let the bot upload files." if error.status > 400 else ""
            raise Rejected(error.reason, fix=fix) from None
        for info in children(stored, "file_infos"):
            return string(info, "id")
        raise Rejected("Mattermost did not keep the file")

    async def find(self, part: Outgoing, since: float) -> str | None:
        """One that is still being saved is not found, and `pending_post_id` stops its repeat."""
        bot, path = (await self._api.me())["id"], f"/channels/{_channel_of(part.route)}/posts"
        posts = await self._api.posts(path, CALL_DEADLINE, since=int(since - _CLOCK_SKEW) * 1000)
        for post in posts:
            props = child(post, "props")
            is_ours = string(post, "user_id") == bot and "from_webhook" not in props
            if is_ours and props.get(_PART) == part.id:
                return string(post, "original_id") or string(post, "id")
        if len(posts) >= CUT_OFF:
            raise Rejected("too much has been written since")
        return None

    async def edit(self, message_id: str, part: Outgoing) -> None:
        await self._api.call("PUT", f"/posts/{message_id}/patch", json={"message": _message(part)})

    async def delete(self, route: Route, message_id: str) -> None:
        try:
            await self._api.call("DELETE", f"/posts/{message_id}")
        except Refused as error:
            if error.status != 404:
                raise

    async def show_typing(self, route: Route, message_id: str) -> None:
        # A thread that its first post has only just begun is open on nobody's screen.
        thread = "" if route.thread in (None, message_id) else route.thread
        where = {"channel_id": route.chat, "parent_id": thread}
        await self._api.call("POST", "/users/me/typing", json=where, deadline=self.typing_lasts)

    async def show_waiting(self, route: Route, message_id: str, emoji: str) -> None:
        name, bot = "eyes" if emoji == "👀" else emoji.strip(":"), (await self._api.me())["id"]
        reaction = {"user_id": bot, "post_id": message_id, "emoji_name": name}
        try:
            await self._api.call("POST", "/reactions", json=reaction)
        except Refused as error:
            fix = 'Let the bot add reactions, and set reaction to a name such as ":eyes:", or "".'
            is_lasting = "emoji" in error.code or "permissions" in error.code
            raise Rejected(error.reason, fix=fix if is_lasting else "") from None

    async def thread_before(self, route: Route, message_id: str, limit: int) -> Sequence[Cited]:
        reader = Reader(self._api, await self._api.me())
        return await reader.thread_before(route.thread or "", message_id, limit)

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._api.download(ref, max_bytes)

    async def check(self) -> str:
        me, channels = await self._api.me(), await self._api.channels()
        async with receiving.connect(self._api, self._host):
            return f"@{me['username']}, in {len(channels)} channels, and its socket answers"


def _channel_of(route: Route) -> str:
    if not is_id(route.chat):
        raise ChatClosed("a Mattermost channel's id is 26 letters and digits")
    return route.chat


def _message(part: Outgoing) -> str:
    return markup.escape(part.text) if part.rich is None else part.rich
