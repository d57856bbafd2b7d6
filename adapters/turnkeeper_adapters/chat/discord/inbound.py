"""Translating a message or an interaction: who wrote, where, and whether it is for the bot."""

import re

from turnkeeper import Inbound, Unreadable, well_formed
from turnkeeper_adapters.chat.discord import quotes
from turnkeeper_adapters.chat.discord.api import made_at, snowflake
from turnkeeper_adapters.chat.discord.content import name_of, text_of
from turnkeeper_adapters.chat.discord.cursors import Channel, Cursors
from turnkeeper_adapters.chat.discord.files import remote_files
from turnkeeper_adapters.chat.discord.names import Names
from turnkeeper_adapters.kit import (
    Json,
    child,
    children,
    field,
    number,
    starts_with_command,
    string,
)

THREADS = (10, 11, 12)
HAS_MESSAGES = (0, 2, 5, 13, *THREADS)
"""Types of a server's channels: text, voice, announcement, stage, and threads."""
SAID = (0, 19, 20, 23)
"""Types of messages: plain, a reply, and a bot's answers to commands. Not such as "X joined"."""

_TYPED_COMMAND = 1  # The others are entries in the menu of a user or a message.
_SUBCOMMANDS, _MENTION_OPTIONS, _FILE_OPTION = (1, 2), (6, 7, 8, 9), 11
_LEADING_MENTION = re.compile(r"\s*<@[!&]?(\d+)>[\s,:]*")


def describe_channel(data: object) -> Channel:
    """Of a server. The parent of anything but a thread is only its category."""
    parent = snowflake(data, "parent_id") if number(data, "type") in THREADS else ""
    return Channel(snowflake(data), in_group=True, parent=parent or None)


def from_message(
    message: Json, channel: Channel, cursors: Cursors, names: Names
) -> Inbound | Unreadable:
    """Never raises: a field of the wrong type counts as missing."""
    bot, author = cursors.bot, child(message, "author")
    if number(message, "type") not in SAID or not snowflake(author):
        reason = "a system message, or one with no sender"
        return Unreadable(id=snowflake(message), chat=channel.chat, scope=bot, reason=reason)

    ours, written = {bot, *cursors.roles}, string(message, "content")
    mention = _LEADING_MENTION.match(written)
    words = written[mention.end() :] if mention and mention[1] in ours else written
    context = quotes.forwards(message, names)
    if not context and (target := quotes.shown_as(child(message, "referenced_message"))):
        context.append(quotes.cite("reply", target, bot, names))
    is_for_us = ours.intersection(_mentioned(message)) or any(it.by_bot for it in context)
    return Inbound(
        id=snowflake(message),
        chat=channel.chat,
        thread=channel.id if channel.parent else None,
        scope=bot,
        user=snowflake(author),
        user_name=name_of(author) or None,
        handle=string(author, "username") or None,
        from_bot=bool(author.get("bot") or author.get("system") or message.get("webhook_id")),
        # An embed under a person's words previews a link, so its words are not theirs.
        text=text_of({**message, "content": words}, names, with_embeds=not written),
        attachments=remote_files(message, message),
        in_group=channel.in_group,
        addressed=not channel.in_group or bool(is_for_us or starts_with_command(words)),
        context=tuple(context),
        sent_at=made_at(message),
    )


def from_interaction(interaction: Json, channel: Channel, bot: str) -> Inbound | None:
    """A press, or a slash command that the operator has registered for the bot."""
    user = child(child(interaction, "member"), "user") or child(interaction, "user")
    data = child(interaction, "data")
    command = string(data, "custom_id") or _as_typed(data)
    files = list(child(child(data, "resolved"), "attachments").values())
    if not (snowflake(user) and command):
        return None
    return Inbound(
        id=snowflake(interaction),
        chat=channel.chat,
        thread=channel.id if channel.parent else None,
        scope=bot,
        user=snowflake(user),
        user_name=name_of(user) or None,
        handle=string(user, "username") or None,
        language=string(interaction, "locale") or None,
        text=command,
        attachments=remote_files(interaction, {"attachments": files}),
        in_group=channel.in_group,
        is_press=True,
        sent_at=made_at(interaction),
    )


def _as_typed(command: Json) -> str:
    """A lone option goes without its name, so that "/new text:hello" says "/new hello"."""
    if number(command, "type") != _TYPED_COMMAND:
        return ""
    words, options = [f"/{string(command, 'name')}"], children(command, "options")
    while options and number(options[0], "type") in _SUBCOMMANDS:
        words.append(string(options[0], "name"))
        options = children(options[0], "options")
    values = [option for option in options if number(option, "type") != _FILE_OPTION]
    for option in values:
        label = f"{string(option, 'name')}: " if len(values) > 1 else ""
        words.append(label + _value(option, child(command, "resolved")))
    return " ".join(words)


def _value(option: Json, resolved: Json) -> str:
    value = well_formed(str(option.get("value")))
    if number(option, "type") not in _MENTION_OPTIONS:
        return value
    user, role, channel = (
        child(child(resolved, it), value) for it in ("users", "roles", "channels")
    )
    if channel:
        return f"#{string(channel, 'name')}"
    return f"@{name_of(user) or string(role, 'name') or value}"


def _mentioned(message: Json) -> list[str]:
    roles = field(message, "mention_roles", list) or ()
    users = map(snowflake, children(message, "mentions"))
    return [*users, *(role for role in roles if isinstance(role, str))]
