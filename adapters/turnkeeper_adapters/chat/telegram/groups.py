"""Groups that become supergroups, which changes their id and starts their message ids again.

To the gateway such a group keeps its first id, so that its history, `allow` and `routes` carry on.
Its later messages are named "MESSAGE@CHAT", which cannot be mistaken for its earlier ones.
"""

import re
from contextlib import suppress

from msgspec.structs import replace

from turnkeeper import AdapterSettings, ChatHost, Inbound, Route, StoreUnavailable
from turnkeeper_adapters.chat.telegram.drafts import place_of_stop

# Telegram gives the id 0 to a message that it has yet to post.
_NAME = re.compile(r"([1-9][0-9]{0,9})(@-[0-9]+)?")
_PAST_EVERY_ID = 10**10


def name_message(number: object, chat: str, known_as: str) -> str:
    return str(number) if chat == known_as else f"{number}@{chat}"


def locate_message(name: str, route: Route) -> tuple[str, int | None]:
    """The chat that a message is really in, and its number there."""
    number, _, chat = name.partition("@")
    return chat or route.chat, int(number) if number.isdecimal() else None


def place_of(name: str) -> int | None:
    """A group moves once, so all of the supergroup's messages come after its own."""
    if not (match := _NAME.fullmatch(name)):
        return place_of_stop(name)
    return int(match[1]) + (_PAST_EVERY_ID if match[2] else 0)


class Groups:
    def __init__(self, host: ChatHost, settings: AdapterSettings) -> None:
        self._host = host
        self.follow(settings)

    def follow(self, settings: AdapterSettings) -> None:
        self._allow = settings.allow
        self._routed = {place.partition("/")[0] for place in settings.routes}

    async def record_move(self, old: object, new: object) -> None:
        await self._host.remember(f"moved-from:{new}", str(old))
        await self._host.remember(f"moved-to:{old}", str(new))

    async def current_id(self, chat: str) -> str:
        if chat.startswith("-"):
            with suppress(StoreUnavailable):  # Telegram's refusal names the new id too.
                return await self._host.recall(f"moved-to:{chat}") or chat
        return chat

    async def under_known_id(self, message: Inbound) -> Inbound:
        first = message.in_group and await self._host.recall(f"moved-from:{message.chat}")
        if not first:
            return message
        # A bot has no history with us to keep, and its calls name the new id.
        is_for_a_bot = message.update is not None
        if (*self._standing(message.chat), is_for_a_bot) > (*self._standing(first), False):
            return message

        def renamed(number: str) -> str:
            return number and name_message(number, message.chat, first)

        context = tuple(replace(it, message_id=renamed(it.message_id)) for it in message.context)
        return replace(message, chat=first, id=renamed(message.id), context=context)

    def _standing(self, chat: str) -> tuple[bool, bool]:
        """Where the config knows only the new id, the group has to go by that."""
        return "*" in self._allow or chat in self._allow, chat in self._routed
