"""An agent's buttons: native where they fit, and otherwise a numbered list.

A button holds only a code, since platforms allow it few bytes. The session keeps what each means,
so a press can give the agent no value that it did not offer.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.policy import Policy
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Message
from turnkeeper.core.record.replies import Button, Choice, Part
from turnkeeper.core.record.session import Offer
from turnkeeper.core.rules.draft import Draft
from turnkeeper.core.text.notices import word
from turnkeeper.core.text.parts import make_parts, room

_COMMAND = "/choose"
_MOST_OFFERS = 20
_LONGEST_IN_ALL = 16_000
"""The record is written at every step, so it must stay small."""


def offered(
    draft: Draft, seed: str, parts: tuple[Part, ...], choices: Sequence[Choice]
) -> tuple[Part, ...]:
    """The parts of a reply, with its buttons."""
    if not choices:
        return parts
    policy, code = draft.turn_policy, derive_id(seed, "choices")[:10]
    traits = policy.traits
    longest = max(traits.measure(choice.label) for choice in choices)
    is_native = len(choices) <= traits.buttons and longest <= traits.label_length
    _keep(draft, Offer(code, tuple(choices), draft.now, by_number=not is_native))
    if not is_native:
        return _with_list(policy, parts, code, [choice.label for choice in choices])
    buttons = tuple([Button(it.label, f"{_COMMAND} {code} {n}") for n, it in enumerate(choices)])
    most = traits.text_beside_buttons
    last = parts[-1] if parts else None
    if last and last.text and (most is None or traits.measure(last.rich or last.text) <= most):
        return (*parts[:-1], replace(last, buttons=buttons))
    return (*parts, Part(derive_id(code), policy.notices["choose"], buttons=buttons))


def _keep(draft: Draft, offer: Offer) -> None:
    kept = [each for each in draft.backdrop.offers if draft.now - each.at < draft.policy.retention]
    kept = [replace(each, by_number=False) for each in kept[1 - _MOST_OFFERS :]]
    while kept and sum(map(_length, (*kept, offer))) > _LONGEST_IN_ALL:
        del kept[0]
    draft.backdrop = replace(draft.backdrop, offers=(*kept, offer))


def _length(offer: Offer) -> int:
    return sum(len(choice.label) + len(choice.value) for choice in offer.choices)


def _with_list(
    policy: Policy, parts: tuple[Part, ...], seed: str, labels: Sequence[str]
) -> tuple[Part, ...]:
    lines = "\n".join(f"{n}. {label}" for n, label in enumerate(labels, 1))
    text = word(policy.notices, "choose_by_number", choices=lines)
    if parts and room(policy) is None:  # Its replies are one part each.
        return (replace(parts[0], text=f"{parts[0].text}\n\n{text}".lstrip("\n"), rich=None),)
    return (*parts, *make_parts(policy, seed, text, None, (), None))


def in_place_of(draft: Draft, refused: Part, policy: Policy) -> tuple[Part, ...]:
    """The list for buttons that a platform would not take. Ours need none: the text names them."""
    command, code, *_ = refused.buttons[0].command.split()
    if command != _COMMAND:
        return ()
    offers = [replace(each, by_number=each.code == code) for each in draft.backdrop.offers]
    draft.backdrop = replace(draft.backdrop, offers=tuple(offers))
    return _with_list(policy, (), code, [button.label for button in refused.buttons])


def pressed(draft: Draft, press: Message) -> Message | None:
    """None if its offer is no longer kept."""
    code, place = press.choice.split()
    offer = next((each for each in draft.backdrop.offers if each.code == code), None)
    return _chosen(press, offer, int(place)) if offer else None


def by_number(draft: Draft, messages: Sequence[Message]) -> list[Message]:
    """Only the first thing that is said after a list can choose from it."""
    *older, offer = draft.backdrop.offers
    after = [each for each in messages if each.is_speech and each.received_at >= offer.at]
    if not (offer.by_number and after):
        return list(messages)
    draft.backdrop = replace(draft.backdrop, offers=(*older, replace(offer, by_number=False)))
    first, number = after[0], after[0].text.strip().rstrip(".)")
    is_number = number.isdecimal() and len(number) <= 3 and first.pressed is None
    chosen = _chosen(first, offer, int(number) - 1) if is_number else None
    return [chosen if chosen and each is first else each for each in messages]


def _chosen(message: Message, offer: Offer, place: int) -> Message | None:
    if not 0 <= place < len(offer.choices):
        return None
    choice = offer.choices[place]
    return replace(message, text=choice.label, pressed=choice.value, choice="")
