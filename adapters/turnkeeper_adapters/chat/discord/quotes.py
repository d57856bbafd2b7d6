"""Somebody else's message, as the one that is replied to, forwarded, or earlier in a thread."""

from typing import Literal

from turnkeeper import Cited
from turnkeeper_adapters.chat.discord import content
from turnkeeper_adapters.chat.discord.api import made_at, snowflake
from turnkeeper_adapters.chat.discord.files import remote_files
from turnkeeper_adapters.chat.discord.names import Names
from turnkeeper_adapters.kit import Json, child, iso_moment, number, string

_THREAD_STARTER = 21


def shown_as(message: Json) -> Json:
    """A thread opens with an empty stand-in for the message that it was started from."""
    is_stand_in = number(message, "type") == _THREAD_STARTER
    return child(message, "referenced_message") if is_stand_in else message


def cite(kind: Literal["reply", "thread"], message: Json, bot: str, names: Names) -> Cited:
    author, forwarded = child(message, "author"), content.snapshots(message)
    texts = [content.text_of(message, names)]
    texts += [f"[forwarded] {content.text_of(each, names)}".rstrip() for each in forwarded]
    return Cited(
        kind=kind,
        text="\n".join(filter(None, texts)),
        author=content.name_of(author),
        by_bot=snowflake(author) == bot,
        sent_at=made_at(message),
        message_id=snowflake(message),
        files=tuple(file for it in (message, *forwarded) for file in remote_files(message, it)),
    )


def origin_of(message: Json) -> str:
    """The channel that a forward is from. Discord does not say who wrote it."""
    is_forward = bool(content.snapshots(message))
    return snowflake(child(message, "message_reference"), "channel_id") if is_forward else ""


def forwards(message: Json, names: Names) -> list[Cited]:
    origin = names.get(origin_of(message))
    return [
        Cited(
            kind="forward",
            text=content.text_of(snapshot, names),
            author=f"#{origin}" if origin else "",
            sent_at=iso_moment(string(snapshot, "timestamp")),
            files=remote_files(message, snapshot),
        )
        for snapshot in content.snapshots(message)
    ]
