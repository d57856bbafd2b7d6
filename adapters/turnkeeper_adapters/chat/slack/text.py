"""Slack's encoding of text: three escaped characters, and references in angle brackets."""

import re

from turnkeeper_adapters.chat.slack.api import Bot
from turnkeeper_adapters.kit import utf16_length

_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def escape(text: str) -> str:
    """With its angle brackets escaped, a text can mention nobody."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escaped_length(text: str) -> int:
    return utf16_length(escape(text))


def mentions(text: str, bot: Bot) -> bool:
    return f"<@{bot.user}>" in text or f"<@{bot.user}|" in text


def readable(text: str, bot: Bot) -> str:
    """A text as its writer saw it, less a mention of the bot at its start."""
    text = text.strip()
    if (first := _REFERENCE.match(text)) and first[1] == f"@{bot.user}":
        text = text[first.end() :].lstrip(":,").lstrip()
    text = _REFERENCE.sub(lambda match: _shown(match[1], match[2], bot), text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _shown(target: str, label: str | None, bot: Bot) -> str:
    sign, name = target[0], target[1:]
    if sign in "@#":
        return sign + (label or (bot.name if name == bot.user else name))
    if sign == "!":
        return label or f"@{name}"
    if not label:
        return target
    # Slack makes a link of a bare domain or address, with what was typed as its label.
    typed = target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}")
    return label if typed else f"{label} ({target})"
