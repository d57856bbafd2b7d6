"""What Slack, Discord and WhatsApp share: styles that are written as markers around text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from turnkeeper.markup.pings import JOINER
from turnkeeper.markup.runs import Run, Style, Written, blocks, lines, text_of, utf16_units

BOUNDARY = "\u200b"
"""An invisible end of a word, so that a marker beside it is read as one."""

_PUNCTUATION = ".,:;!?()\"'"
_FENCE = re.compile("`(?=``)")
# Not in snake_case, in 2 * 3 or in the keycap emoji, where it marks nothing.
_MARKER = re.compile(r"`|(?!(?<=[^\W_]).[^\W_]|(?<=\S ). |.\ufe0f)[*_~]")


def disarmed(text: str, guard: str) -> str:
    """For markup with no escapes: an invisible `guard` parts each marker from its neighbours."""
    return _MARKER.sub(lambda match: guard + match[0] + guard, text)


@dataclass(frozen=True, kw_only=True)
class Markers:
    emphasis: Callable[[str, Style], list[str]]
    """The markers that open a style, outermost first."""
    inline: Callable[[str, Style], str]
    """Text, code or a link, without its emphasis."""
    inside_word: Callable[[list[str], str], str] | None
    """Applies markers to what touches its neighbours. With None, such text goes unstyled."""
    line: Callable[[str], str]
    """Keeps the start of a line from being read as a quote, list or heading."""
    quote: str
    code_block: Callable[[str, str], str]

    def write(self, runs: list[Run]) -> Written:
        parts = []
        for quoted, fence, block in blocks(runs):
            if fence is not None:
                parts.append(self.code_block(_FENCE.sub(f"`{JOINER}", text_of(block)), fence))
            else:
                prefix = self.quote if quoted else ""
                parts.append("\n".join(prefix + self._line(line) for line in lines(block)))
        rich = "".join(parts)
        return Written(rich, utf16_units(rich))

    def _line(self, runs: list[Run]) -> str:
        parts = []
        for index, (text, style) in enumerate(runs):
            core = text.strip()
            if not core or not (_is_marked(style) or style.url):
                parts.append(self.inline(text, style) if core else text)
                continue
            # A marker must hug its text, so spaces stay outside.
            before, _, after = text.partition(core)
            touches = (not before and index > 0 and _touches(runs[index - 1], -1)) or (
                not after and index + 1 < len(runs) and _touches(runs[index + 1], 0)
            )
            parts += [before, self._styled(core, style, touches), after]
        return self.line("".join(parts))

    def _styled(self, text: str, style: Style, touches: bool) -> str:
        wrap = self.inside_word if touches and _is_marked(style) else wrapped
        if wrap is None:
            return self.inline(text, Style(url=style.url))
        return wrap(self.emphasis(text, style), self.inline(text, style))


def wrapped(markers: list[str], text: str) -> str:
    return "".join([*markers, text, *reversed(markers)])


def single_markers(text: str, style: Style) -> list[str]:
    """Emphasis for markup with no escapes. It gives way where the text's own markers clash."""
    if text[0] in "*_~`" or text[-1] in "*_~`":
        return []
    own = set(_MARKER.findall(text))
    markers = "*" * style.bold + "_" * style.italic + "~" * style.strike
    return [marker for marker in markers if marker not in own]


def markdown_markers(_: str, style: Style) -> list[str]:
    stars = "**" * style.bold + "*" * style.italic
    return ["~~"] * style.strike + ([stars] if stars else [])


def set_apart(markers: list[str], text: str) -> str:
    """Markdown's emphasis inside a word: each marker stands between two boundaries."""
    for marker in reversed(markers):
        text = wrapped([marker, BOUNDARY], text)
    return wrapped([BOUNDARY], text)


def code_span(text: str) -> str | None:
    """None if it would take three backticks, which chat clients read as a fence."""
    if "``" in text:
        return None
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def fenced(code: str, language: str) -> str:
    return f"```{language}\n{code}\n```"


def link_target(url: str) -> str:
    return url.replace("(", "%28").replace(")", "%29")


def _is_marked(style: Style) -> bool:
    return style.bold or style.italic or style.strike or style.code


def _touches(neighbour: Run, edge: int) -> bool:
    character = neighbour.text[edge]
    if character.isspace():
        return False
    return character not in _PUNCTUATION or _is_marked(neighbour.style)
