"""Calls to the REST API, the ids that it deals in, and what each way of failing means."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from time import monotonic
from typing import Any

from yarl import URL

from turnkeeper import ChatClosed, ChatHost, PlatformError, Rejected, TryLater, retry_after
from turnkeeper_adapters.kit import (
    CALL_DEADLINE,
    Json,
    Response,
    Rest,
    field,
    moment,
    number,
    string,
)

VERSION = 10
PAGE = 100
BAD_TOKEN = "reset it on the Bot page of the Developer Portal, and copy it to token"

_FILE_HOSTS = ("https://cdn.discordapp.com", "https://media.discordapp.net")
_EPOCH_MS = 1_420_070_400_000
_TIME_SHIFT = 22
_LONGEST_PAUSE = 5.0
_UNSTATED_PAUSE = 1.0
_PAUSE_AFTER_401 = 1.0
_PAGE_DEADLINE = 10.0
_GLANCE_DEADLINE = 2.0
_EVERY_ROUTE = ""
_REFUSED = f"Discord refused the token (401); {BAD_TOKEN}"
_BLOCKED_BY_CLOUDFLARE = 40333
_CLOSED = {
    10003: "the channel is gone",
    50001: "the bot has no access to the channel",
    50007: "the user takes no messages from the bot",
    50278: "the user shares no server with the bot",
    160005: "the thread is locked",
}
_TOO_FAST = "Discord's rate limit was reached"
# These pass, or are about the whole bot.
_WAITING = {
    **dict.fromkeys((20016, 20022, 20028, 20029, 40003, 40062), _TOO_FAST),
    **dict.fromkeys((40001, 50014), f"Discord refused the token; {BAD_TOKEN}"),
    40002: "Discord wants the account verified; see the Developer Portal",
    40004: "Discord has turned sending off for now",
    40006: "Discord has turned this feature off for now",
}
_MAY_NOT, _UNKNOWN_EMOJI = 50013, 10014
_GRANT = "; grant the bot the permissions that its set-up lists, in this channel too"


class Gone(Rejected):
    """The message, or whatever else was named, does not exist."""


class Forbidden(Rejected):
    """The bot lacks a permission."""


class UnknownEmoji(Rejected):
    """It is neither a standard one, nor of a server that the bot is in."""


class ChannelGone(ChatClosed, Gone):
    """It was deleted, as opposed to hidden from the bot."""


def is_snowflake(text: str) -> bool:
    """Ids are decimal text, which as numbers sort by the time of their making."""
    return len(text) <= 20 and text.isascii() and text.isdecimal()


def snowflake(parent: object, key: str = "id") -> str:
    """An id, fit to stand in a path, or "" if the field holds none."""
    text = string(parent, key)
    return text if is_snowflake(text) else ""


def position(parent: object, key: str = "id") -> int:
    return int(snowflake(parent, key) or 0)


def place_of(text: str) -> int | None:
    return int(text) if is_snowflake(text) else None


def made_at(parent: object) -> float | None:
    """The time that is part of a message's id, or a press's."""
    made = position(parent) >> _TIME_SHIFT
    return moment(made + _EPOCH_MS, 1000) if made else None


def position_at(timestamp: float) -> int:
    """The lowest id that is made at that time."""
    return max(int(timestamp * 1000) - _EPOCH_MS, 0) << _TIME_SHIFT


class Api:
    """Every failure is a `PlatformError`, with no token in its text."""

    def __init__(self, host: ChatHost, base_url: str, token: str) -> None:
        self.token = token.removeprefix("Bot ")
        self.user_agent = f"DiscordBot (turnkeeper, {version('turnkeeper')})"
        self._rest = Rest(host, "Discord")
        has_path = URL(base_url).path != "/"
        self._root = base_url if has_path else f"{base_url}/api/v{VERSION}"
        self._limited_until: dict[str, float] = {}
        self._refused_until = 0.0

    async def call(
        self, method: str, path: str, *, deadline: float = CALL_DEADLINE, **options: Any
    ) -> object:
        """Call once, and return the answer's JSON. `options` are aiohttp's."""
        route = _route(method, path)
        await self._wait_for_limits(route)
        has_own_token = path.startswith("/interactions/")
        if self._refused_until and not has_own_token:
            self._take_the_next_try()
        headers = {"Authorization": f"Bot {self.token}", "User-Agent": self.user_agent}
        response = await self._rest.request(
            method, self._root + path, headers=headers, deadline=deadline, **options
        )
        answer = response.json()
        wait = self._note_limits(route, response, answer)
        if not has_own_token:
            self._refused_until = monotonic() + _PAUSE_AFTER_401 if response.status == 401 else 0
        if response.status == 204 or (response.status < 300 and isinstance(answer, dict | list)):
            return answer
        raise _classify(response, answer, wait)

    async def glance(self, path: str) -> object:
        """For what a message can do without: None unless the answer comes soon."""
        with suppress(PlatformError, TimeoutError):
            async with asyncio.timeout(_GLANCE_DEADLINE):
                return await self.call("GET", path)
        return None

    async def read_page(self, channel_id: str, **where: int) -> list[Json]:
        """Oldest first. With `after`, they are the ones that directly follow that id."""
        path, params = f"/channels/{channel_id}/messages", {"limit": PAGE, **where}
        page = await self.call("GET", path, params=params, deadline=_PAGE_DEADLINE)
        if not isinstance(page, list):
            raise TryLater("a channel's history is not a list; check base_url and any proxy")
        return sorted((message for message in page if snowflake(message)), key=position)

    async def withholds(self, channel_id: str, message_id: int) -> bool:
        """Without Read Message History a page is merely empty, but one message is refused."""
        path = f"/channels/{channel_id}/messages/{message_id}"
        try:
            await self.call("GET", path, deadline=_PAGE_DEADLINE)
        except Rejected as error:
            return not isinstance(error, Gone)
        return False

    async def own_user(self) -> Json:
        user = await self.call("GET", "/users/@me")
        if not isinstance(user, dict) or not snowflake(user):
            raise TryLater("the answer is not Discord's; check base_url and any proxy")
        return user

    async def download(self, url: str, max_bytes: int) -> bytes:
        """The address is signed, so the token is not sent."""
        response = await self._rest.download(url, max_bytes, trusted=(*_FILE_HOSTS, self._root))
        return response.body

    async def _wait_for_limits(self, route: str) -> None:
        """Discord bans an address that earns many 429s, so a known limit is not run into."""
        until = max(self._limited_until.get(key, 0) for key in (route, _EVERY_ROUTE))
        wait = until - monotonic()
        if wait > _LONGEST_PAUSE:
            raise TryLater(_TOO_FAST, retry_after=wait)
        if wait > 0:
            await asyncio.sleep(wait)

    def _take_the_next_try(self) -> None:
        """401s count toward the same ban, so all chats together try a refused token by turns."""
        if monotonic() < self._refused_until:
            raise TryLater(_REFUSED)
        self._refused_until = monotonic() + _PAUSE_AFTER_401

    def _note_limits(self, route: str, response: Response, answer: object) -> float | None:
        wait = None
        if response.status == 429:
            stated = _seconds(answer, "retry_after") if isinstance(answer, dict) else None
            wait = stated or retry_after(response.headers) or _UNSTATED_PAUSE
            # One with no time in its body is from Cloudflare, which counts by address.
            is_global = stated is None or field(answer, "global", bool)
            route = _EVERY_ROUTE if is_global else route
        elif response.headers.get("X-RateLimit-Remaining") == "0":
            wait = _seconds(response.headers, "X-RateLimit-Reset-After")
        if wait:
            now = monotonic()
            current = {key: until for key, until in self._limited_until.items() if until > now}
            self._limited_until = {**current, route: max(now + wait, current.get(route, 0))}
        return wait


def _route(method: str, path: str) -> str:
    """Limits are kept by channel, whichever of its messages is meant."""
    return " ".join([method, *path.split("/")[:4]])


def _seconds(values: Mapping[str, Any], key: str) -> float | None:
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 <= (seconds := float(values[key])) < math.inf:
            return seconds
    return None


def _classify(response: Response, answer: object, wait: float | None) -> PlatformError:
    status, code = response.status, number(answer, "code")
    if status == 401:
        return TryLater(_REFUSED)
    # Code 0 and no code at all come from a wrong path or a proxy: they judge no message.
    if status not in (400, 403, 404) or not code or code == _BLOCKED_BY_CLOUDFLARE:
        return response.failure(wait)
    if code in _WAITING:
        return TryLater(f"{_WAITING[code]} ({code})")
    if code in _CLOSED:
        return (ChannelGone if status == 404 else ChatClosed)(f"{_CLOSED[code]} ({code})")
    reason = f"Discord answered {status}: {string(answer, 'message')[:200]} ({code})"
    if code == _MAY_NOT:
        return Forbidden(reason + _GRANT)
    if code == _UNKNOWN_EMOJI:
        return UnknownEmoji(reason)
    return Gone(reason) if status == 404 else Rejected(reason)
