"""HTML that loads nothing, within what mail clients show and the Matrix specification allows."""

import re
from html import escape

from turnkeeper.markup.runs import Run, Written, blocks, lines, text_of

_INDENT = re.compile(r"\A +")


def write(runs: list[Run]) -> Written:
    html = as_html(runs)
    return Written(html, len(html))


def as_html(runs: list[Run]) -> str:
    parts = []
    for quoted, fence, block in blocks(runs):
        if fence is not None:
            language = f' class="language-{fence}"' if fence else ""
            code = escape(text_of(block), quote=False)
            parts.append(f"<pre><code{language}>{code}</code></pre>")
        else:
            parts.append(_paragraphs(block, "<blockquote>{}</blockquote>" if quoted else "{}"))
    return "".join(parts)


def _paragraphs(runs: list[Run], frame: str) -> str:
    text = "\n".join(map(_line, lines(runs)))
    paragraphs = (part.strip("\n").replace("\n", "<br>") for part in text.split("\n\n"))
    return frame.format("".join(f"<p>{part}</p>" for part in paragraphs if part))


def _line(runs: list[Run]) -> str:
    # HTML would collapse the spaces that indent a nested list.
    return _INDENT.sub(lambda match: "\xa0" * len(match[0]), "".join(map(_inline, runs)))


def _inline(run: Run) -> str:
    html, style = escape(run.text, quote=False), run.style
    tags = {"code": style.code, "del": style.strike, "em": style.italic, "strong": style.bold}
    for tag, wanted in tags.items():
        if wanted:
            html = f"<{tag}>{html}</{tag}>"
    return f'<a href="{escape(style.url)}">{html}</a>' if style.url else html
