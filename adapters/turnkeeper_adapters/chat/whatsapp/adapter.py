"""The adapter as the gateway sees it: its traits and methods."""

import asyncio
from contextlib import suppress

from aiohttp import web

from turnkeeper import (
    ChatHost,
    Outgoing,
    Pace,
    PlatformError,
    Rejected,
    Route,
    StoreUnavailable,
    Traits,
    TryLater,
)
from turnkeeper_adapters.chat.whatsapp import literal, sending
from turnkeeper_adapters.chat.whatsapp.api import CloudApi
from turnkeeper_adapters.chat.whatsapp.errors import PAIR_BURST, PAIR_INTERVAL, TokenRefused
from turnkeeper_adapters.chat.whatsapp.memory import Memory, Said
from turnkeeper_adapters.chat.whatsapp.settings import WhatsAppSettings
from turnkeeper_adapters.chat.whatsapp.webhook import Webhook
from turnkeeper_adapters.kit import needing_the_store

_PROBE_INTERVAL = 300.0
_PROBE_DEADLINE = 5.0


def _pace_of(route: Route) -> Pace:
    """A reaction counts as a message, and typing does not."""
    return Pace(route.chat, PAIR_INTERVAL, burst=PAIR_BURST, counts_typing=False)


class WhatsAppAdapter:
    Settings = WhatsAppSettings

    traits = Traits(
        max_text=4096,
        measure=literal.escaped_length,
        dialect="whatsapp",
        pace_of=_pace_of,
        replies=True,
        forwards=True,
        edits=True,
        deletions=True,
        buttons=sending.MAX_ROWS,
        label_length=sending.MAX_ROW_TITLE,
        text_beside_buttons=sending.MAX_TEXT_WITH_BUTTONS,
    )
    typing_lasts = 25.0
    beat_within = 2 * _PROBE_INTERVAL

    def __init__(self, settings: WhatsAppSettings, host: ChatHost) -> None:
        self._host = host
        self._status_wait = settings.status_wait
        self._list_button = settings.list_button
        self._api = CloudApi(settings, host)
        self._memory = Memory(host, settings.allow)
        self._webhook = Webhook(settings, host, self._memory)

    def take_reloaded_settings(self, settings: WhatsAppSettings) -> None:
        self._memory.allow = settings.allow

    async def serve(self, request: web.Request) -> web.StreamResponse:
        return await self._webhook.serve(request)

    async def listen(self) -> None:
        """Messages come to `serve`. This has health name a dead token before anyone needs it."""
        while True:
            try:
                await self._api.describe_number(_PROBE_DEADLINE)
            except TokenRefused:
                raise
            except PlatformError as error:  # Sends may still work, and will report for themselves.
                self._host.warn("the token could not be checked", reason=error.reason)
            self._host.beat()
            await asyncio.sleep(_PROBE_INTERVAL)

    async def send(self, part: Outgoing) -> str | None:
        message_id, file = await sending.send(self._api, part, self._list_button)
        if message_id:
            await self._keep(part, message_id, Said(part.text, file))
        return message_id

    async def find(self, part: Outgoing, since: float) -> str:
        """Never None: a status can be late, so the lack of one proves nothing."""
        with needing_the_store():
            message_id = await self._memory.await_status(part.id, self._status_wait)
        if not message_id:
            raise Rejected("WhatsApp has sent no status for it")
        await self._keep(part, message_id, Said(part.text))
        return message_id

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._api.download(ref, max_bytes)

    async def show_typing(self, route: Route, message_id: str) -> None:
        if message_id:
            await self._api.show_typing(message_id)

    async def show_waiting(self, route: Route, message_id: str, emoji: str) -> None:
        await sending.react(self._api, route.chat, message_id, emoji)

    async def check(self) -> str:
        number = await self._api.describe_number()
        try:
            account = await self._api.unsubscribed_account()
        except PlatformError as error:  # Messages need no permission to manage the account.
            return f"{number}; its webhook subscription could not be checked ({error.reason})"
        if account:
            raise TryLater(
                "the app is not subscribed to the WhatsApp account, so no message will arrive; "
                f"POST to /{account}/subscribed_apps of the Graph API, with this token"
            )
        return number

    async def _keep(self, part: Outgoing, message_id: str, said: Said) -> None:
        with suppress(StoreUnavailable):  # The part is out, and a quote is not worth a repeat.
            await self._memory.keep(part.route.chat, message_id, said)
