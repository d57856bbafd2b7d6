"""What an event's content holds: its words, its file, and whom it is meant for."""

import re
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from turnkeeper import RemoteFile
from turnkeeper_adapters.chat.matrix.links import with_links
from turnkeeper_adapters.kit import Json, child, field, number, starts_with_command, string

AUTOMATED = "org.matrix.msc1767.automated"
"""How a bot marks a message that should still notify people, as an m.notice does not (MSC3955)."""

_NOT_WRITTEN = ("", "m.key.verification.request", "m.server_notice")
_FILES = ("m.file", "m.image", "m.audio", "m.video")
_VOICE = ("m.voice", "org.matrix.msc3245.voice")
_FALLBACK = re.compile(r"> (?:\* )?<@[^>\s]{1,255}> ?")


class Identity(NamedTuple):
    user_id: str
    name: str
    """The display name, which may differ from room to room."""


def is_written(content: Json) -> bool:
    """Whether it is a person's message, and has not been deleted."""
    return string(content, "msgtype") not in _NOT_WRITTEN and type(content.get("body")) is str


def words_of(content: Json, me: str) -> tuple[str, str]:
    """The sender's own words, and the copy of a replied-to message that older clients put first."""
    own, fallback = _plain_words(content)
    return own and with_links(own, string(content, "formatted_body"), me), fallback


def _plain_words(content: Json) -> tuple[str, str]:
    kind, body = string(content, "msgtype"), string(content, "body")
    if kind == "m.location":
        uri = string(content, "geo_uri")  # Where the sender gave no words, the body repeats it.
        details = filter(None, (uri, "" if uri and uri in body else body))
        return f"[location: {', '.join(details)}]", ""
    # Beside a file, the body is a caption only where the file has a name of its own. Of a kind
    # that is unknown, it is the text to show instead.
    if kind in _FILES and string(content, "filename") in ("", body):
        return "", ""
    if "m.in_reply_to" not in child(content, "m.relates_to") or not _FALLBACK.match(body):
        return body, ""
    lines = body.split("\n")
    quote = list(takewhile(lambda line: line == ">" or line.startswith("> "), lines))
    own = "\n".join(lines[len(quote) :]).removeprefix("\n")
    return own, "\n".join([_FALLBACK.sub("", quote[0], 1), *(line[2:] for line in quote[1:])])


def files_of(content: Json) -> tuple[RemoteFile, ...]:
    """An encrypted file has no `url`. It is kept, so that its sender hears why it is missing."""
    if string(content, "msgtype") not in _FILES:
        return ()
    info = child(content, "info")
    file = RemoteFile(
        name=string(content, "filename") or string(content, "body") or "file",
        media_type=string(info, "mimetype") or "application/octet-stream",
        ref=string(content, "url"),
        size=number(info, "size"),
        is_voice=any(mark in content for mark in _VOICE),
    )
    return (file,)


def is_automated(content: Json) -> bool:
    return content.get("msgtype") == "m.notice" or content.get(AUTOMATED) is True


def for_bot(content: Json, text: str, bot: Identity) -> tuple[str, bool]:
    """The text without a leading mention, and whether it mentions the bot or is a command."""
    mentioned = _mentions(content, text, bot.user_id)
    if match := _leading_mention(bot, mentioned).match(text):
        text, mentioned = text[match.end() :], True
    # Clients keep "/word" for commands of their own, so "!word" stands in for it.
    if starts_with_command(text, "/!"):
        return f"/{text[1:]}", True
    return text, mentioned


def _mentions(content: Json, text: str, user_id: str) -> bool:
    whole_id = re.escape(user_id) + r"(?![\w-]|[.:]\w)"
    if re.search(whole_id, text):
        return True
    if "m.mentions" in content:
        return user_id in (field(child(content, "m.mentions"), "user_ids", list) or ())
    html = string(content, "formatted_body").rpartition("</mx-reply>")[2]
    return re.search(f"matrix\\.to/#/{whole_id}", unquote(html)) is not None


def _leading_mention(bot: Identity, mentioned: bool) -> re.Pattern[str]:
    """Clients write a mention into the plain text as the id, the display name or a link."""
    name, user_id = re.escape(bot.name or bot.user_id), re.escape(bot.user_id)
    link = rf"\[@?(?:{name}|{user_id})\]\(https://matrix\.to/#/[^)\s]+\)"
    # A name may be an ordinary word, so it takes a real mention, an @ or a colon to count.
    named = f"@?{name}" if mentioned else f"@{name}|{name}(?=:)"
    return re.compile(rf"\s*(?:{link}|{user_id}|{named})[:,]?(?:\s+|$)", re.IGNORECASE)
