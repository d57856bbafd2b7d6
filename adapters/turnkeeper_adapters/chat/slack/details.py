"""What an event leaves out: its sender's name, and the message that its thread hangs from.

Slack waits three seconds for an acknowledgement, so each gets a moment and is otherwise left out.
"""

from time import monotonic

from turnkeeper import PlatformError
from turnkeeper_adapters.chat.slack.api import Bot, WebApi
from turnkeeper_adapters.chat.slack.text import readable
from turnkeeper_adapters.kit import child, children, string

_DEADLINE = 1.0
_MOST_NAMES = 2000
_NAME_LASTS = 3600
_FAILURE_LASTS = 60


class Details:
    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._names: dict[str, tuple[str | None, float]] = {}

    async def name(self, user: str) -> str | None:
        name, good_until = self._names.get(user, (None, 0))
        if monotonic() < good_until:
            return name
        try:
            found = child(await self._api.call("users.info", {"user": user}, _DEADLINE), "user")
        except PlatformError:
            lasts = _FAILURE_LASTS
        else:
            shown = string(child(found, "profile"), "display_name")
            name, lasts = shown or string(found, "real_name") or None, _NAME_LASTS
        if len(self._names) >= _MOST_NAMES:
            self._names.clear()
        self._names[user] = name, monotonic() + lasts
        return name

    async def parent_text(self, channel: str, thread: str, bot: Bot) -> str | None:
        params = {"channel": channel, "ts": thread, "limit": 1}
        try:
            page = await self._api.call("conversations.replies", params, _DEADLINE)
        except PlatformError:
            return None
        parent = next(iter(children(page, "messages")), {})
        return readable(string(parent, "text"), bot) or None
