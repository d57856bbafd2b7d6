"""Translating what Teams delivers. It never raises: a field of the wrong type counts as missing."""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from mimetypes import guess_type

from turnkeeper import Cited, Deleted, Edited, Inbound, RemoteFile, Unreadable
from turnkeeper_adapters.chat.teams.connector import IN_THREAD
from turnkeeper_adapters.kit import (
    Json,
    child,
    children,
    iso_moment,
    moment,
    starts_with_command,
    string,
)

PRESSED = "turnkeeper"
"""The key of a button's command in its data."""

_TAG = re.compile(r'<at>[^<]*</at>|<quoted messageId="[^"<]*"/>')
_LEADING_SPACE = re.compile(r"\A(?:\s|&nbsp;)+")
_PICTURE = re.compile(r"[^?#]+/v3/attachments/[\w-]+/views/original")
_PICTURE_KIND = re.compile(r'itemscope="(png|jpeg|gif|webp)"')
_FILE = "application/vnd.microsoft.teams.file.download.info"


def place_of(message_id: str) -> int | None:
    """A message's id is the millisecond in which Teams took it."""
    return int(message_id) if re.fullmatch("[0-9]{13}", message_id) else None


def tenant_of(activity: Json) -> str:
    named = string(child(child(activity, "channelData"), "tenant"), "id")
    return (named or string(child(activity, "conversation"), "tenantId")).lower()


def message_in(activity: Json, app_id: str, service: str) -> Inbound:
    """Who, where and what, for an activity of any type."""
    conversation, sender = child(activity, "conversation"), child(activity, "from")
    chat, _, thread = string(conversation, "id").partition(IN_THREAD)
    bot, message_id = string(child(activity, "recipient"), "id"), string(activity, "id")
    entities = children(activity, "entities")
    quotes = tuple(_quotes(entities, bot))
    is_mentioned, text = _words(string(activity, "text"), entities, bot)
    command = string(child(activity, "value"), PRESSED)
    in_group = string(conversation, "conversationType") != "personal"
    is_for_us = (
        is_mentioned or command or starts_with_command(text) or any(it.by_bot for it in quotes)
    )
    return Inbound(
        id=message_id,
        chat=chat,
        thread=thread or None,
        scope=app_id,
        user=string(sender, "aadObjectId").lower() or string(sender, "id"),
        user_name=string(sender, "name") or None,
        language=string(activity, "locale") or None,
        text=command or text,
        attachments=tuple(_files(children(activity, "attachments"), service)),
        context=quotes,
        in_group=in_group,
        addressed=not in_group or bool(is_for_us),
        from_bot=string(sender, "id").startswith("28:") or string(sender, "role") == "bot",
        is_press=bool(command),
        sent_at=moment(place_of(message_id), 1000) or _time(activity),
    )


def translate(activity: Json, message: Inbound) -> Inbound | Edited | Deleted | Unreadable:
    if not (message.id and message.chat):
        return unreadable(activity, message, "an activity with no id or no conversation")
    match string(activity, "type"), string(child(activity, "channelData"), "eventType"):
        case "message", _ if message.user:
            return message
        case "messageUpdate", "editMessage":
            return Edited(id=_digest(activity), message=message, at=_time(activity))
        case "messageDelete", _:
            return Deleted(id=message.id, chat=message.chat, scope=message.scope)
    return unreadable(activity, message, "an activity that is not a user's message")


def unreadable(activity: Json, message: Inbound, reason: str) -> Unreadable:
    """Not under the activity's id, which may be that of a message still on its way."""
    return Unreadable(id=_digest(activity), chat=message.chat, scope=message.scope, reason=reason)


def _digest(activity: Json) -> str:
    return blake2b(json.dumps(activity).encode(), digest_size=10).hexdigest()


def _time(activity: Json) -> float | None:
    return iso_moment(string(activity, "timestamp"))


def _words(text: str, entities: list[Json], bot: str) -> tuple[bool, str]:
    """Whether it mentions the bot, and its text. A tag with no entity was typed, and stays."""
    meanings, is_mentioned = {}, False
    for entity in entities:
        if quoted := string(child(entity, "quotedReply"), "messageId"):
            meanings[f'<quoted messageId="{quoted}"/>'] = ""
        elif who := child(entity, "mentioned"):
            is_us = string(who, "id") == bot
            is_mentioned |= is_us
            meanings[string(entity, "text")] = "" if is_us else f"@{string(who, 'name')}"
    read = _TAG.sub(lambda tag: meanings.get(tag[0], tag[0]), text)
    return is_mentioned, (read if read == text else _LEADING_SPACE.sub("", read)).rstrip()


def _quotes(entities: list[Json], bot: str) -> Iterator[Cited]:
    for quote in filter(None, (child(entity, "quotedReply") for entity in entities)):
        by_bot = string(quote, "senderId") == bot
        yield Cited(
            kind="reply",
            text=string(quote, "preview"),
            author="" if by_bot else string(quote, "senderName"),
            by_bot=by_bot,
            message_id=string(quote, "messageId"),
        )


def _files(attachments: list[Json], service: str) -> Iterator[RemoteFile]:
    """A `ref` is the service URL if the file needs our token, a space, and the file's address."""
    # A picture's type is given as "image/*". Only the message's HTML copy tells more.
    kinds = iter(_PICTURE_KIND.findall("".join(string(it, "content") for it in attachments)))
    for each in attachments:
        declared, url = string(each, "contentType"), string(each, "contentUrl")
        if declared == _FILE:
            name, url = string(each, "name"), string(child(each, "content"), "downloadUrl")
            media_type = guess_type(f"/{name}")[0] or "application/octet-stream"
            yield RemoteFile(name, media_type, f" {url}", is_voice=False)
        elif declared.startswith("image/") and _PICTURE.fullmatch(url):
            kind = declared.removeprefix("image/").strip("*") or next(kinds, "png")
            yield RemoteFile(f"image.{kind}", f"image/{kind}", f"{service} {url}")
