"""A request as the one user message that a framework gets. No I/O."""

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper import File, Quote, TurnRequest
from turnkeeper_adapters.agents.prompts import is_picture_or_pdf
from turnkeeper_adapters.agents.showing import (
    Piece,
    files_of,
    joined,
    no_longer_shown,
    paragraphs,
    pieces_of,
)


class UserMessage(Struct, frozen=True):
    pieces: tuple[Piece, ...]
    """Text, with the content of text files, and images and PDFs, each with a bare media type."""
    contents: tuple[str, ...]
    """The stretches of its text that hold a file's content."""
    remembered: str
    """What later turns see in its place, which only names the files and lacks the thread."""

    @property
    def plain(self) -> str | None:
        """All of it, if it is only text."""
        only = self.pieces[0]
        return only if isinstance(only, str) and len(self.pieces) == 1 else None


def user_message(request: TurnRequest, note: str | None = None) -> UserMessage:
    notes, text = paragraphs(request.lasting_note, note), request.text
    ahead, own = (pieces_of(files, is_picture_or_pdf) for files in files_of(request))
    words = paragraphs(text, *(piece for piece in own if isinstance(piece, str)))
    files = [piece for piece in own if isinstance(piece, File)]
    contents = [piece for piece in ahead if isinstance(piece, str)] + ([words] if own else [])
    kept = request.context_in_words(to_keep=True)
    return UserMessage(
        tuple(joined(notes, *ahead, request.context_in_words(), words, *files)),
        tuple(contents),
        paragraphs(notes, kept, text, *no_longer_shown(request)),
    )


def with_lasting_quotes(text: str, request: TurnRequest) -> str | None:
    """The message, which may have been redacted, with only the quotes that are to be kept.

    None if it has no quoted material.
    """
    bare = replace(request, metadata=None, pressed=None)
    closing = replace(bare, context=(Quote(kind="reply"),)).context_in_words().splitlines()[-1]
    _, found, rest = text.partition(f"\n{closing}\n")
    if not found:
        return None
    return paragraphs(request.lasting_note, bare.context_in_words(to_keep=True), rest.lstrip("\n"))
