"""The operator's end to one message. Unlike `/stop`, it leaves the rest of the chat to go on."""

from collections.abc import Sequence

from turnkeeper.core.record.message import Errand, Message
from turnkeeper.core.record.timeline import Happening, Outcome
from turnkeeper.core.rules import outbox, turns
from turnkeeper.core.rules.draft import Draft

_REASON = "the operator stopped it"


def stop(draft: Draft, key: str, waiting: list[Message]) -> None:
    """Wherever it is. One that has ended meanwhile keeps its outcome."""
    if draft.has_turn and key in draft.turn.keys:
        outbox.notify(draft, draft.turn.messages, "stopped_by_operator")
        turns.stop(draft, _REASON)
    elif about := outbox.withdraw(draft, key):
        draft.close(about, Outcome.STOPPED, _REASON)
    else:
        _take_out(draft, [each for each in waiting if each.key == key], waiting)


def dismiss(draft: Draft, keys: Sequence[str], waiting: list[Message]) -> None:
    """Their senders have been told already, and can still send `/retry`."""
    _take_out(draft, [each for each in waiting if not retried_by(each).isdisjoint(keys)], waiting)
    draft.journal(keys, Happening.DISMISSED)


def retried_by(errand: Message) -> set[str]:
    """The keys of the messages that it is the operator's retry of."""
    if errand.errand not in (Errand.RERUN, Errand.SEND):
        return set()
    return {message.key for message in errand.carried} | set(filter(None, [errand.about]))


def _take_out(draft: Draft, messages: list[Message], waiting: list[Message]) -> None:
    for message in messages:
        waiting.remove(message)
        draft.consume([message])
        if not (message.by_operator or message.agent):
            outbox.notify(draft, [message], "stopped_by_operator")
        draft.close([message.key], Outcome.STOPPED, _REASON)
