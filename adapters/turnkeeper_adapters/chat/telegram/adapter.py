"""The adapter as the gateway sees it: its settings, traits and methods."""

import asyncio
import os
from pathlib import Path

from aiohttp import web
from msgspec.structs import replace
from pydantic import Field

from turnkeeper import (
    AdapterSettings,
    BadInput,
    BaseUrl,
    ChatHost,
    Command,
    Duration,
    Front,
    Pace,
    Route,
    Secret,
    SetupError,
    Traits,
    TryLater,
    Url,
)
from turnkeeper_adapters.chat.telegram.api import HAS_WEBHOOK, BotApi
from turnkeeper_adapters.chat.telegram.downloads import Downloader
from turnkeeper_adapters.chat.telegram.groups import Groups, place_of
from turnkeeper_adapters.chat.telegram.menu import Menu
from turnkeeper_adapters.chat.telegram.polling import Poller
from turnkeeper_adapters.chat.telegram.receiving import identity_in
from turnkeeper_adapters.chat.telegram.sending import Sender, is_group
from turnkeeper_adapters.chat.telegram.webhook import Webhook
from turnkeeper_adapters.kit import field, string, utf16_length

_COMMENT_WAIT = 0.3
_PRIVATE_PACE = 1.0
_GROUP_PACE = 4.0
"""Of the twenty calls a minute that a group's topics share, this leaves five for answers."""
_GROUP_ANSWERS = 5


class TelegramSettings(AdapterSettings):
    token: Secret
    base_url: BaseUrl = "https://api.telegram.org"
    poll_timeout: Duration = Field(default=25, gt=0, le=50)
    """How long Telegram holds a poll open or, with a webhook, how often that is checked."""
    edit_interval: Duration = Field(default=3, gt=0)
    """The rest between the edits of one preview."""
    comment_wait: Duration = Field(default=_COMMENT_WAIT, ge=0, le=3)
    """How long a text waits for a forward, since clients send the comment just ahead of it."""
    drafts: bool = False
    """Whether answers stream as Telegram's own drafts in private chats."""
    files_dir: Path | None = None
    """The folder in which a self-hosted Bot API server keeps its files."""
    webhook_url: Url | None = None
    """The public address of `/adapters/NAME`. Without it, the adapter polls."""
    webhook_secret: Secret | None = None


class TelegramAdapter(Sender):
    Settings = TelegramSettings

    traits = Traits(
        max_text=4096,
        # The limit's unit is not documented. No reading of it counts more than UTF-16 does.
        measure=utf16_length,
        dialect="telegram",
        # Clients may cut a paste well before the limit, at the end of a paragraph.
        paste_length=2048,
        place_of=place_of,
        replies=True,
        forwards=True,
        comment_wait=_COMMENT_WAIT,
        edits=True,
        # Telegram takes more, but refuses a keyboard that is too large in all.
        buttons=20,
    )

    def __init__(self, settings: TelegramSettings, host: ChatHost) -> None:
        self._api = api = BotApi(host, settings.base_url, settings.token.get_secret_value())
        self._groups = groups = Groups(host, settings)
        if settings.files_dir and not settings.files_dir.is_absolute():
            raise SetupError("files_dir", "write the whole path, as the Bot API server knows it")
        self._files_dir = settings.files_dir
        self._downloader = Downloader(api, host, settings.files_dir)
        menu = Menu(api, host, settings)
        self._source: Poller | Webhook
        if settings.webhook_url and settings.webhook_secret:
            url, secret = settings.webhook_url, settings.webhook_secret.get_secret_value()
            self._source = Webhook(
                api, host, groups, menu, url=url, secret=secret, every=settings.poll_timeout
            )
        elif settings.webhook_url:
            raise SetupError("webhook_secret", "a webhook needs one; make up a long random word")
        elif settings.webhook_secret:
            raise SetupError("webhook_url", "set it too, or leave out webhook_secret to poll")
        else:
            self._source = Poller(api, host, groups, menu, settings.poll_timeout)
        self.beat_within = self._source.beat_within
        self.edit_interval = settings.edit_interval
        self.traits = replace(
            self.traits, comment_wait=settings.comment_wait, pace_of=self._pace_of
        )
        self._has_drafts = settings.drafts
        self._can_stop = Command.STOP in settings.commands

    def take_reloaded_settings(self, settings: TelegramSettings) -> None:
        self._groups.follow(settings)

    def _pace_of(self, route: Route) -> Pace:
        if is_group(route):
            return Pace(route.chat, _GROUP_PACE, burst=_GROUP_ANSWERS)
        return Pace(route.chat, min(self.edit_interval, _PRIVATE_PACE))

    async def listen(self) -> None:
        await self._source.run()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not isinstance(self._source, Webhook):
            raise BadInput("this adapter polls; set webhook_url for it to take requests", 404)
        return await self._source.serve(request)

    def front(self) -> Front:
        # Imported here, so that a gateway without a bot does not load them.
        from turnkeeper_adapters.chat.telegram.front.kinds import ALL_KINDS, relayed
        from turnkeeper_adapters.chat.telegram.front.root import TelegramFront

        self._source.pass_on(ALL_KINDS, relayed)
        return TelegramFront(self._api)

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._downloader.download(ref, max_bytes)

    async def check(self) -> str:
        if self._files_dir and not await asyncio.to_thread(os.path.isdir, self._files_dir):
            raise TryLater("files_dir is no folder here; mount the Bot API server's at that path")
        me = await self._api.call("getMe", {})
        found = f"@{identity_in(me).username}"
        info = await self._api.call("getWebhookInfo", {})
        if isinstance(self._source, Webhook):
            found += f", {self._source.describe(info)}"
        elif string(info, "url"):
            raise TryLater(HAS_WEBHOOK)
        if field(me, "can_read_all_group_messages", bool) is False:
            found += "; privacy mode is on, so in groups it hears only commands and replies"
        return found
