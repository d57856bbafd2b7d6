"""The adapter as the gateway sees it: its traits and methods."""

import asyncio

from aiohttp import web

from turnkeeper import (
    BadInput,
    ChatHost,
    Inbound,
    Outgoing,
    Pace,
    PlatformError,
    Rejected,
    Route,
    Traits,
    TryLater,
    parse_json,
    read_body,
)
from turnkeeper_adapters.chat.teams import activities, content
from turnkeeper_adapters.chat.teams.callers import CHANNEL, Callers, signs_for_teams
from turnkeeper_adapters.chat.teams.connector import Connector
from turnkeeper_adapters.chat.teams.consent import Consents
from turnkeeper_adapters.chat.teams.settings import TeamsSettings
from turnkeeper_adapters.kit import MB, Json, needing_the_store, string

_INTERVAL = 2.0  # A chat takes 1,800 calls an hour, and seven at once.
_PROBE_INTERVAL = 60.0
_PLACEHOLDER_LIFE = 2 * 24 * 3600  # Past the day for which a part is tried.


class TeamsAdapter:
    Settings = TeamsSettings

    traits = Traits(
        max_text=18_000,
        measure=content.measure,
        dialect="html",  # No text pings: that takes a mention entity, and we send none.
        place_of=activities.place_of,
        pace_of=lambda route: Pace(route.chat, _INTERVAL, burst=7),
        edits=True,
        deletions=True,
        buttons=6,
        text_beside_buttons=300,  # A card shows no markup, so a longer answer goes ahead of it.
    )
    typing_lasts = 5.0
    edit_interval = _INTERVAL
    beat_within = 2 * _PROBE_INTERVAL

    def __init__(self, settings: TeamsSettings, host: ChatHost) -> None:
        self._settings = settings
        self._host = host
        self._connector = Connector(settings, host)
        self._callers = Callers(settings, host, self._connector)
        self._consents = Consents(settings, host, self._connector)

    async def serve(self, request: web.Request) -> web.Response:
        if request.method != "POST":
            raise BadInput("deliveries come by POST", 405)
        service = await self._callers.service_url(request.headers.get("Authorization", ""))
        limits = self._host.limits
        activity = parse_json(await read_body(request, min(limits.body, MB)), limits.json_depth)
        if string(activity, "channelId") != CHANNEL:
            raise BadInput("this is not an activity from Teams", 403)
        if string(activity, "serviceUrl").rstrip("/") != service:
            raise BadInput("the serviceUrl is not the one that the token names", 403)
        try:
            await self._take(activity, service)
        except PlatformError as error:
            raise BadInput(error.reason, 502) from None
        return web.Response()

    async def _take(self, activity: Json, service: str) -> None:
        host, settings, tenant = self._host, self._settings, activities.tenant_of(activity)
        message = activities.message_in(activity, settings.app_id, service)
        if tenant != settings.tenant_id and tenant not in settings.other_tenants:
            await self._refuse(activity, message, tenant)
            return
        is_allowed = await host.allows(message.user, message.chat if message.in_group else None)
        # First, since the answer may be on its way before `accept` returns.
        await self._connector.keep_address(service, message.chat if is_allowed else None)
        if is_allowed and string(activity, "name") == "fileConsent/invoke":
            await self._consents.settle(activity, message)
        else:
            await host.accept([activities.translate(activity, message)])

    async def _refuse(self, activity: Json, message: Inbound, tenant: str) -> None:
        """Any tenant can write, so health hears of it only where the config looks mistaken."""
        reason = f"the tenant {tenant[:36]!r} is neither tenant_id nor in other_tenants"
        self._host.warn("a delivery was refused", reason=reason)
        is_named = {message.user, message.chat} & self._settings.allow
        if tenant and (is_named or not await self._connector.latest_address()):
            self._host.report(reason, "If that tenant is yours, add it to other_tenants.")
        await self._host.accept([activities.unreadable(activity, message, reason)])

    async def listen(self) -> None:
        """Messages come to `serve`. This has health name a fault before anyone meets it."""
        while True:
            await self.check()
            self._host.beat()
            await asyncio.sleep(_PROBE_INTERVAL)

    async def check(self) -> str:
        if not any(map(signs_for_teams, await self._callers.keys.current())):
            raise TryLater("none of the keys at openid_url signs for Teams")
        await self._connector.tokens.get()
        return f"the app {self._settings.app_id}, and Microsoft's signing keys"

    async def send(self, part: Outgoing) -> str | None:
        if not self._has_placeholder(part):
            return await self._connector.post(part.route, content.activity(part))
        key, placeholder = f"sent:{part.route.chat}:{part.id}", self._settings.placeholder
        with needing_the_store():
            message_id = await self._host.recall(key)
            message_id = message_id or await self._connector.post(
                part.route, content.text(placeholder)
            )
            if not message_id:
                raise Rejected("Teams gave no id for the placeholder")
            await self._host.remember(key, message_id, _PLACEHOLDER_LIFE)
        await self.edit(message_id, part)
        return message_id

    async def find(self, part: Outgoing, since: float) -> None:
        """Words that come by an edit can be sent again as they are."""
        if not self._has_placeholder(part):
            raise Rejected("Teams lists no messages to a bot")

    def _has_placeholder(self, part: Outgoing) -> bool:
        return bool(self._settings.placeholder.strip()) and part.kind == "answer" and not part.files

    async def edit(self, message_id: str, part: Outgoing) -> None:
        await self._connector.update(part.route, message_id, content.activity(part))

    async def delete(self, route: Route, message_id: str) -> None:
        await self._connector.delete(route, message_id)

    async def show_typing(self, route: Route, message_id: str) -> None:
        if not route.thread:  # A channel does not show it.
            await self._connector.post(route, {"type": "typing"})

    async def download(self, ref: str, max_bytes: int) -> bytes:
        service, _, url = ref.partition(" ")
        if service:
            return (await self._connector.picture(service, url, max_bytes)).body
        hosts = self._settings.file_hosts
        return (await self._consents.drive.download(url, max_bytes, trusted=hosts)).body
