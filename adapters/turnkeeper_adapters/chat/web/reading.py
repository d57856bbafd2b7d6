"""A transcript as its reader meets it: in which order, and which buttons still do something."""

from collections.abc import Sequence

from turnkeeper_adapters.chat.web.transcript import Entry

_ENDS_THE_WORK = ("/stop", "/new")


def in_reading_order(entries: Sequence[Entry]) -> list[Entry]:
    """By time, but a message comes before its replies, and an answer after its turn's notices.

    A crash can have a message recorded after its answer, and an answer begins as a preview. That
    stays above an open question, which would otherwise be pushed out of view.
    """
    first_reply: dict[str | None, float] = {}
    last_notice: dict[str | None, float] = {}
    open_question: dict[str | None, float] = {}
    for entry in sorted(entries, key=lambda each: each.at):
        if entry.reply_to:
            first_reply.setdefault(entry.reply_to, entry.at)
            if entry.kind == "notice":
                last_notice[entry.reply_to] = entry.at
            if _offers(entry, "/approve") and not is_spent(entry, entries):
                open_question.setdefault(entry.reply_to, entry.at)

    def place(entry: Entry) -> tuple[float, int]:
        if entry.kind == "user":
            return min(entry.at, first_reply.get(entry.id, entry.at)), 0
        if entry.kind == "notice":
            return entry.at, 2
        if entry.kind == "preview" and entry.reply_to in open_question:
            return open_question[entry.reply_to], 1
        return max(entry.at, last_notice.get(entry.reply_to, entry.at)), 3

    return sorted(entries, key=place)


def is_spent(offer: Entry, entries: Sequence[Entry]) -> bool:
    """Whether what came later shows that a notice's buttons are used up. An agent's never are."""
    if offer.kind != "notice" or not offer.buttons:
        return False
    commands = [button.command for button in offer.buttons]
    code, is_retry = commands[0].split()[-1], _offers(offer, "/retry")
    spent = False
    for entry in sorted((it for it in entries if it.at > offer.at), key=lambda it: it.at):
        if entry.kind == "user":
            said = entry.command or entry.text.strip()
            if said in commands:
                spent = True
            elif said.partition(" ")[0] in _ENDS_THE_WORK:
                spent = not is_retry  # It closes a question, and cancels a retry that still waits.
        elif entry.reply_to == offer.reply_to and (is_retry or code in entry.text):
            return True  # It has run again, or the question has lapsed.
    return spent


def _offers(entry: Entry, command: str) -> bool:
    return any(button.command.startswith(command) for button in entry.buttons)
