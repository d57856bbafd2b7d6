"""Translating a message or an interaction: who wrote, where, and whether it is for the bot."""

import re

from turnkeeper import Command, Inbound, Unreadable, well_formed
from turnkeeper_adapters.chat.discord.api import made_at, snowflake
from turnkeeper_adapters.chat.discord.cursors import Channel, Cursors
from turnkeeper_adapters.chat.discord.files import remote_files
from turnkeeper_adapters.kit import Json, child, children, field, number, string

THREADS = (10, 11, 12)
HAS_MESSAGES = (0, 2, 5, 13, *THREADS)
"""Types of a server's channels: text, voice, announcement, stage, and threads."""

_SPOKEN = (0, 19)  # A plain message and a reply. The rest are Discord's own, such as "X joined".
_TYPED_COMMAND = 1  # The others are entries in the menu of a user or a message.
_SUBCOMMANDS, _FILE_OPTION = (1, 2), 11
_LEADING_MENTION = re.compile(r"\s*<@[!&]?(\d+)>[\s,:]*")
_COMMAND = re.compile(rf"/({'|'.join(Command)})(\s|$)", re.IGNORECASE)


def describe_channel(data: object) -> Channel:
    """Of a server. The parent of anything but a thread is only its category."""
    parent = snowflake(data, "parent_id") if number(data, "type") in THREADS else ""
    return Channel(snowflake(data), in_group=True, parent=parent or None)


def from_message(message: Json, channel: Channel, cursors: Cursors) -> Inbound | Unreadable | None:
    """None for the bot's own. Never raises: a field of the wrong type counts as missing."""
    bot, author = cursors.bot, child(message, "author")
    if snowflake(author) == bot:
        return None
    chat = channel.parent or channel.id
    if number(message, "type") not in _SPOKEN or not snowflake(author):
        reason = "a system message, or one with no sender"
        return Unreadable(id=snowflake(message), chat=chat, scope=bot, reason=reason)

    names = {bot, *cursors.roles}
    text, files = _text(message), remote_files(message, channel.id)
    if (mention := _LEADING_MENTION.match(text)) and mention[1] in names:
        text = text[mention.end() :]
    replied_to = child(message, "referenced_message")
    meant = {snowflake(child(replied_to, "author")), *_mentioned(message)}
    return Inbound(
        id=snowflake(message),
        chat=chat,
        thread=channel.id if channel.parent else None,
        scope=bot,
        user=snowflake(author),
        user_name=_name(author),
        from_bot=bool(author.get("bot") or author.get("system") or message.get("webhook_id")),
        text=text,
        attachments=files,
        in_group=channel.in_group,
        addressed=not channel.in_group or bool(names & meant or _COMMAND.match(text)),
        quoted=_text(replied_to) or None,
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
        chat=channel.parent or channel.id,
        thread=channel.id if channel.parent else None,
        scope=bot,
        user=snowflake(user),
        user_name=_name(user),
        text=command,
        attachments=remote_files({**interaction, "attachments": files}, channel.id),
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
        words.append(well_formed(f"{label}{option.get('value')}"))
    return " ".join(words)


def _name(user: Json) -> str | None:
    """Never the server nickname, which history leaves out."""
    return string(user, "global_name") or string(user, "username") or None


def _mentioned(message: Json) -> list[str]:
    roles = field(message, "mention_roles", list) or ()
    users = map(snowflake, children(message, "mentions"))
    return [*users, *(role for role in roles if isinstance(role, str))]


def _text(message: Json) -> str:
    lines = [string(message, "content")]
    lines += [f"[sticker: {string(s, 'name')}]" for s in children(message, "sticker_items")]
    # The label also keeps a forwarded "/stop" from being a command.
    lines += [
        f"[forwarded] {string(child(snapshot, 'message'), 'content')}".rstrip()
        for snapshot in children(message, "message_snapshots")
    ]
    return "\n".join(filter(None, lines))
