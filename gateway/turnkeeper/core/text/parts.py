"""Making the parts of a reply, and plainer ones when a platform refuses them."""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.policy import Policy
from turnkeeper.core.record.files import Attachment, FileState
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.replies import Part, Piece
from turnkeeper.core.record.session import Delivery
from turnkeeper.core.text.notices import word
from turnkeeper.core.text.prompts import is_blank, quoted
from turnkeeper.core.text.splitting import split_text

_LONGEST_RECEIPT = 512


def room(policy: Policy) -> int | None:
    """How much a part may hold, so that the label of a repeat still fits beside it."""
    traits = policy.traits
    if not traits.max_text:
        return None
    languages = [policy.in_language(tag) for tag in policy.translations] or [policy]
    return traits.max_text - max(traits.measure(_label(each)) for each in languages)


def _label(policy: Policy) -> str:
    return "" if policy.traits.idempotent else policy.notices["repeat"] + "\n"


def make_parts(
    policy: Policy,
    seed: str,
    text: str,
    pieces: Sequence[Piece] | None,
    files: Sequence[Attachment],
    reply_to: str | None,
) -> tuple[Part, ...]:
    """`pieces` is `text` in the platform's dialect. Without them, it is sent as it is."""
    stored: tuple[Attachment, ...] = ()
    unsent = ""
    if files:
        stored = tuple([file for file in files if file.state is FileState.STORED])
        unsent = _unsent(policy, [file for file in files if file not in stored])
    limit = room(policy)
    if limit is None:
        whole = pieces[0] if pieces else Piece(text)
        rich = None if unsent else whole.rich
        return (Part(derive_id(seed, 0), _lines(whole.text, unsent), stored, reply_to, rich),)
    plain = split_text(unsent if pieces else _lines(text, unsent), limit, policy.traits.measure)
    contents: list[tuple[Piece, tuple[Attachment, ...]]] = [(piece, ()) for piece in pieces or ()]
    contents += [(Piece(piece), ()) for piece in plain if not is_blank(piece)]
    contents += [(Piece(""), (file,)) for file in stored]
    return tuple(
        Part(derive_id(seed, n), piece.text, attached, None if n else reply_to, piece.rich)
        for n, (piece, attached) in enumerate(contents)
    )


def may_repeat(delivery: Delivery, policy: Policy) -> bool:
    """Whether sending the delivery's first part now could show it a second time."""
    return delivery.maybe_shown and not is_repeatable(delivery.parts[0], policy)


def is_repeatable(part: Part, policy: Policy) -> bool:
    return policy.traits.idempotent or part.replaces is not None


def labelled(part: Part, policy: Policy) -> Part:
    return replace(part, text=(_label(policy) + part.text).rstrip("\n"), rich=None)


def receipt(delivery: Delivery) -> str:
    """Names the first part, and the message that it answers, to a platform that reports back."""
    part_id = delivery.parts[0].id
    named = f"{part_id} {delivery.about[-1]}"
    return named if delivery.kind == "answer" and len(named) <= _LONGEST_RECEIPT else part_id


def plainer(part: Part, policy: Policy) -> Part | None:
    """The part with one thing less that a platform could object to, or None if nothing is left."""
    if part.replaces:
        # A platform that dedupes may have spent the id on the edit.
        return replace(part, id=derive_id(part.id, "anew"), replaces=None)
    if part.rich is not None:
        return replace(part, rich=None)
    if part.reply_to is not None:
        return replace(part, reply_to=None)
    if part.buttons:
        return replace(part, buttons=())
    if part.files:
        return replace(part, files=(), text=_lines(part.text, _unsent(policy, part.files)))
    return None


def _unsent(policy: Policy, files: Sequence[Attachment]) -> str:
    return _lines(*(word(policy.notices, "file_unsent", name=quoted(f.name)) for f in files))


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
