"""Cutting runs into messages. Each is written and measured, so no dialect predicts its size."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from turnkeeper.core.record.replies import Piece
from turnkeeper.core.text.splitting import piece_end
from turnkeeper.markup.pings import silenced
from turnkeeper.markup.runs import Run, Style, Written, plain_text, text_of, with_urls_shown


class _Document:
    """Runs, addressed by the position of a character in their text."""

    def __init__(self, runs: list[Run]) -> None:
        self.text = text_of(runs)
        self._runs = runs
        self._starts = [0, *accumulate(len(run.text) for run in runs)]

    def cut(self, start: int, reach: int) -> int:
        """The best place to end a message that takes at most `reach` characters."""
        end = start + piece_end(self.text[start : start + reach + 1], 0, reach)
        index = bisect_left(self._starts, end) - 1
        inside_link = self._runs[index].style.url and end < self._starts[index + 1]
        return self._starts[index] if inside_link and self._starts[index] > start else end

    def slice(self, start: int, end: int) -> list[Run]:
        """The runs between two positions, less the blank lines at either end."""
        text = self.text[start:end]
        if text.isspace():
            return []
        end = start + len(text.rstrip())
        start += text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
        first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end) - 1
        runs = self._runs[first : last + 1]
        for index in (first, last):
            low, high = max(start, self._starts[index]), min(end, self._starts[index + 1])
            runs[index - first] = Run(self.text[low:high], self._runs[index].style)
        return runs


@dataclass(frozen=True)
class Splitter:
    write: Callable[[list[Run]], Written]
    limit: int
    measure: Callable[[str], int]
    handles_ping: bool
    """A bare @handle pings, so the plain text, where nothing is code, must break them all."""
    has_pings: bool = True

    def can_link(self, url: str) -> bool:
        """A link that is cut repeats its URL, which must leave room for the label."""
        return self._piece([Run("x", Style(url=url))])[1] <= 0.5

    def split(self, runs: list[Run]) -> list[Piece]:
        document = _Document(runs)
        pieces = []
        start, reach = 0, self.limit
        while start < len(document.text):
            end = document.cut(start, max(reach, 1))
            if chosen := document.slice(start, end):
                piece, load = self._piece(chosen)
                if load > 1 and end - start > 1:
                    reach = int((end - start) * min(max(1 / load, 0.5), 0.9))
                    continue
                # Under a limit too small for any markup, a character goes bare.
                pieces.append(piece if load <= 1 else Piece(text_of(chosen)))
            # Dense markup tends to go on, and a try costs as much as it reaches.
            start, reach = end, min(self.limit, 4 * max(reach, 8))
        return pieces

    def _piece(self, runs: list[Run]) -> tuple[Piece, float]:
        """A message, and how full it is: above 1 it does not fit."""
        shown = with_urls_shown(runs)
        if self.has_pings:
            shown, runs = silenced(shown, handles_in_code=self.handles_ping), silenced(runs)
        text = plain_text(shown)
        rich, size, crowding = self.write(runs)
        load = max(self.measure(text) / self.limit, size / self.limit, crowding)
        adds_nothing = rich == text and not any(run.style.quoted for run in runs)
        return Piece(text, None if adds_nothing else rich), load
