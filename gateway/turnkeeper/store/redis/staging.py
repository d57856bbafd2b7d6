"""Arguments that are too large for one request, as hosted services cap those.

They go ahead in pieces, to a list that the script's prelude joins and deletes. So the script is as
atomic as ever, and stores the same.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from turnkeeper.store.redis.scripts import Argument

LARGEST_REQUEST = 900_000
"""With a script's source, this stays below 1 MB, the lowest cap that Redis can be set to."""

PIECES_LAST = 30
"""Seconds after the latest, should the script never run."""


def is_too_large(arguments: Sequence[Argument]) -> bool:
    # A character takes up to four bytes.
    sizes = (len(each) if isinstance(each, bytes) else 4 * len(str(each)) for each in arguments)
    return sum(sizes) > LARGEST_REQUEST


class Staged:
    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._values = [it if isinstance(it, bytes) else str(it).encode() for it in arguments]
        self.ends = list(accumulate(len(_starts(value)) for value in self._values))
        """For each argument, the number of its last piece."""

    def requests(self) -> Iterator[list[bytes]]:
        pieces: list[bytes] = []
        size = 0
        for value in self._values:
            for start in _starts(value):
                piece = value[start : start + LARGEST_REQUEST]
                if size + len(piece) > LARGEST_REQUEST:
                    yield pieces
                    pieces, size = [], 0
                pieces.append(piece)
                size += len(piece)
        yield pieces


def _starts(value: bytes) -> range:
    return range(0, len(value), LARGEST_REQUEST)
