"""Markdown that the web app, the phone apps and the server's search for mentions all read alike.

The web app is no CommonMark parser. It shows a backslash before a letter, `<`, `&` or `=`, even a
doubled one, so no built-in dialect fits.
"""

import re

from turnkeeper.markup import Run, Written, blocks

_JOINER, _BOUNDARY = "\u2060", "\u200b"
_ENTITIES = {"<": "&lt;", "&": "&amp;", "=": "&#61;", "@": f"@{_JOINER}"}
_INLINE = re.compile(r"[`*_~|\[\]<]|\\(?![A-Za-z0-9])|&(?=#?\w+;)|(?<![A-Za-z0-9])@(?=[\w.-]|$)")
_LINE_START = re.compile(r"^(?:[ \t]+(?=\S)|[#>+=-]|\d+[.)](?=\s|$))", re.MULTILINE)
_URL = re.compile(r"(https?://(?:(?!&#?\w+;)[^\s<>\[\]`*\\])+)")
_GROWTH = {**dict.fromkeys("`*_~|[]\\#>+-.)", 1), "@": 2, "<": 3, "&": 4, "=": 4}


def escape(text: str) -> str:
    """Plain text, to be shown as it is and to notify nobody. Its web addresses stay whole."""
    pieces = _URL.split(text)
    pieces[::2] = map(_words, pieces[::2])
    pieces[1::2] = [url.replace("@", "%40") for url in pieces[1::2]]
    return _lines("".join(pieces))


def measure(text: str) -> int:
    """The most that `escape` can make of a text, wherever it is cut."""
    return len(text) + sum(text.count(mark) * more for mark, more in _GROWTH.items())


def write(runs: list[Run]) -> Written:
    """An answer's runs as one post."""
    rich = ""
    for quoted, fence, block in blocks(runs):
        if fence is not None:
            code = "".join(run.text for run in block)
            ticks = _ticks(code).ljust(3, "`")
            rich += f"{ticks}{fence}\n{code}\n{ticks}"
        else:
            text = _lines("".join(_run(block, index) for index in range(len(block))))
            rich += "> " + text.replace("\n", "\n> ") if quoted else text
    return Written(rich, len(rich))


def _run(block: list[Run], index: int) -> str:
    text, style = block[index]
    before = block[index - 1].text[-1] if index else ""
    after = block[index + 1].text[0] if index + 1 < len(block) else ""
    marks = "~~" * style.strike + "**" * style.bold + "*" * style.italic
    # Within a word, a mark counts only beside an invisible end of it.
    edge = _BOUNDARY * (before.isalnum() or after.isalnum())

    def styled(match: re.Match[str]) -> str:
        if style.code:
            ticks, pad = _ticks(match[0]), " " * ("`" in match[0])
            return f"{ticks}{pad}{match[0]}{pad}{ticks}"
        words = _words(match[0])
        if style.url:  # The server would fetch a bare one for a preview, and one behind "!" too.
            url = style.url.replace("(", "%28").replace(")", "%29")
            words = f"{_BOUNDARY * (before == '!')}[{words}]({url})"
        return edge.join(["", marks, words, marks[::-1], ""]) if marks else words

    return re.sub(r"\S(?:.*\S)?", styled, text)  # Marks hug their words, line by line.


def _ticks(code: str) -> str:
    return "`" + max(re.findall("`+", code), key=len, default="")


def _words(text: str) -> str:
    return _INLINE.sub(lambda match: _escaped(match[0]), text)


def _lines(text: str) -> str:
    """No line starts a heading, a list or a quote, and no indent is dropped or taken for code."""
    return _LINE_START.sub(
        lambda it: "\u00a0" * len(it[0]) if it[0].isspace() else it[0][:-1] + _escaped(it[0][-1]),
        text,
    )


def _escaped(mark: str) -> str:
    return _ENTITIES.get(mark, f"\\{mark}")
