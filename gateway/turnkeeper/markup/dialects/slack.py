"""Slack's mrkdwn, for third parties' adapters. The built-in one speaks `slack_markdown`."""

from html import escape

from turnkeeper.markup.dialects.markers import BOUNDARY, Markers, disarmed, single_markers, wrapped
from turnkeeper.markup.runs import Style

_GUARD = "\u00ad"  # A soft hyphen: unlike a zero-width space, it does not end a word.


def _inline(text: str, style: Style) -> str:
    text, url = escape(text, quote=False), escape(style.url, quote=False)
    if style.code and "`" not in text:
        return f"`{text}`"
    if text == url:
        return f"<{url}>"
    text = disarmed(text, _GUARD)
    return f"<{url}|{text}>" if url else text


write = Markers(
    emphasis=single_markers,
    inline=_inline,
    inside_word=lambda markers, text: wrapped([BOUNDARY, *markers], text),
    line=lambda line: _GUARD + line if line.lstrip().startswith("&gt;") else line,
    quote="&gt; ",
    code_block=lambda code, _: f"```\n{escape(code, quote=False)}\n```",
).write
