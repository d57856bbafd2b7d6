"""The adapter as the gateway sees it: its traits and methods."""

import asyncio
from contextlib import suppress

from aiohttp import web

from turnkeeper import ChatHost, Outgoing, PlatformError, Rejected, Route, StoreUnavailable, Traits
from turnkeeper_adapters.chat.whatsapp import literal, sending
from turnkeeper_adapters.chat.whatsapp.api import CloudApi
from turnkeeper_adapters.chat.whatsapp.errors import TokenRefused
from turnkeeper_adapters.chat.whatsapp.memory import Memory
from turnkeeper_adapters.chat.whatsapp.settings import WhatsAppSettings
from turnkeeper_adapters.chat.whatsapp.webhook import Webhook
from turnkeeper_adapters.kit import needing_the_store

_PROBE_INTERVAL = 300.0
_PROBE_DEADLINE = 5.0


class WhatsAppAdapter:
    Settings = WhatsAppSettings

    traits = Traits(max_text=4096, measure=literal.escaped_length, dialect="whatsapp")
    typing_lasts = 25.0
    beat_within = 2 * _PROBE_INTERVAL

    def __init__(self, settings: WhatsAppSettings, host: ChatHost) -> None:
        self._host = host
        self._status_wait = settings.status_wait
        self._api = CloudApi(settings, host)
        self._memory = Memory(host, settings.allow)
        self._webhook = Webhook(settings, host, self._memory)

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
        if message_id := await sending.send(self._api, part):
            await self._keep_text(part, message_id)
        return message_id

    async def find(self, part: Outgoing, since: float) -> str:
        """Never None: a status can be late, so the lack of one proves nothing."""
        with needing_the_store():
            message_id = await self._memory.await_status(part.id, self._status_wait)
        if not message_id:
            raise Rejected("WhatsApp has sent no status for it")
        await self._keep_text(part, message_id)
        return message_id

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._api.download(ref, max_bytes)

    async def show_typing(self, route: Route, message_id: str) -> None:
        if message_id:
            await self._api.show_typing(message_id)

    async def check(self) -> str:
        return await self._api.describe_number()

    async def _keep_text(self, part: Outgoing, message_id: str) -> None:
        with suppress(StoreUnavailable):  # The part is out, and a quote is not worth a repeat.
            await self._memory.keep_text(part.route.chat, message_id, part.text)
