"""Calls that bear our token. They go only to a service URL that Microsoft has signed."""

from urllib.parse import quote

from turnkeeper import ChatClosed, ChatHost, PlatformError, Rejected, Route, TryLater
from turnkeeper_adapters.chat.teams.settings import TeamsSettings
from turnkeeper_adapters.kit import (
    AccessTokens,
    Json,
    Response,
    Rest,
    child,
    needing_the_store,
    number,
    string,
)

AUTHORITY = "https://api.botframework.com"
IN_THREAD = ";messageid="


class _Gone(Rejected):
    """The message has been deleted."""


_WRITES_BLOCKED = 209
_CODES: dict[str, tuple[type[PlatformError], str]] = {
    "BotDisabledByAdmin": (TryLater, "the app is blocked; allow it in the Teams admin center"),
    "ConversationBlockedByUser": (ChatClosed, "the bot is blocked in this chat"),
    "MessageWritesBlocked": (ChatClosed, "the bot is blocked or uninstalled in this chat"),
    "BotNotInConversationRoster": (ChatClosed, "the bot has been removed from this chat"),
    "ForbiddenOperationException": (ChatClosed, "the app is not installed in this chat"),
    "NotEnoughPermissions": (ChatClosed, "the bot may not write in this chat"),
    "ConversationNotFound": (ChatClosed, "the chat is gone"),
    "ActivityNotFoundInConversation": (_Gone, "the message is gone"),
}


class Connector:
    def __init__(self, settings: TeamsSettings, host: ChatHost) -> None:
        self._host = host
        self._rest = Rest(host, "Teams", "any firewall")
        self._latest = f"service/{settings.app_id}"
        form = {
            "grant_type": "client_credentials",
            "client_id": settings.app_id,
            "client_secret": settings.app_secret.get_secret_value(),
            "scope": f"{AUTHORITY}/.default",
        }
        url = settings.token_url.replace("{tenant_id}", settings.tenant_id)
        self.tokens = AccessTokens(host, "Microsoft Entra", url, form)

    async def keep_address(self, service: str, chat: str | None) -> None:
        """A stranger's chat is not named. Its pairing code goes to the latest address."""
        for key in (self._latest, f"service:{chat}") if chat else (self._latest,):
            if await self._host.recall(key) != service:
                await self._host.remember(key, service)

    async def latest_address(self) -> str | None:
        return await self._host.recall(self._latest)

    async def post(self, route: Route, activity: Json) -> str | None:
        return string(await self._call("POST", route, json=activity), "id") or None

    async def update(self, route: Route, message_id: str, activity: Json) -> None:
        await self._call("PUT", route, message_id, json=activity)

    async def delete(self, route: Route, message_id: str) -> None:
        try:
            await self._call("DELETE", route, message_id)
        except _Gone:
            return

    async def picture(self, service: str, url: str, max_bytes: int) -> Response:
        token = await self.tokens.get()
        return await self._rest.download(
            url,
            max_bytes,
            trusted=[service],
            credentials={"Authorization": f"Bearer {token}"},
            judge=lambda it: self._failure(it, token) if it.status == 401 else None,
        )

    async def _call(self, method: str, route: Route, *ids: str, json: Json | None = None) -> object:
        with needing_the_store():
            service = (
                await self._host.recall(f"service:{route.chat}") or await self.latest_address()
            )
        if not service:
            raise ChatClosed("Teams has not named its address yet; somebody must write to the bot")
        chat = f"{route.chat}{IN_THREAD}{route.thread}" if route.thread else route.chat
        path = "/".join(quote(each, safe="") for each in (chat, "activities", *ids))
        token = await self.tokens.get()
        url, headers = f"{service}/v3/conversations/{path}", {"Authorization": f"Bearer {token}"}
        response = await self._rest.request(method, url, headers=headers, json=json)
        answer = response.json() if response.body else {}
        if response.status < 300 and isinstance(answer, dict):
            return answer
        raise self._failure(response, token)

    def _failure(self, response: Response, token: str) -> PlatformError:
        """Reasons are our own words, since Microsoft's can quote the message."""
        answer, status = response.json(), response.status
        code = string(child(answer, "error"), "code")
        if number(answer, "errorCode") == _WRITES_BLOCKED:
            code = "MessageWritesBlocked"
        if status == 401:
            self.tokens.refused(token)
            return TryLater("Teams refused the token (401); check the Azure Bot's app id and type")
        if code in _CODES:
            kind, meaning = _CODES[code]
            return kind(f"{meaning} ({code})")
        if status == 412:
            return TryLater("the chat was busy with another change (412)")
        if status == 400 and code:
            return Rejected("Teams refused the message (400)")
        return response.failure()
