"""Who wrote a mail, and whether it may be answered. Anybody can send these bytes."""

import re
from contextlib import suppress
from datetime import UTC
from email import errors, policy
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from hashlib import sha256

# Without % and !, by which a server may route elsewhere, and ?, which could begin an encoded word.
ADDRESS = r"[A-Za-z0-9#$&'*+/=^_`{|}~.-]{1,64}@[A-Za-z0-9.-]{1,253}"
_NAMELESS = "microsoft"
"""Stands for the server of an Authentication-Results that names none, as in Microsoft 365."""

UNCHECKED = "it has no Authentication-Results from the server in verified_by"

_LONGEST = 4000
_MAILBOX = re.compile(rf"(?:[^<>@;:]*|({ADDRESS}) *)<({ADDRESS})>|({ADDRESS})")
_ROBOTS = re.compile(r"(mailer-daemon|post_?master|(do-?not|no)[-_.]?reply([-+.].*)?)@.*")
_MARKS = {
    "Auto-Submitted": r"(?!no\b).*",
    "Precedence": "bulk|list|junk|auto_reply",
    "Subject": r"(auto(matic)?[ -]?reply|out of office( autoreply|: re)):.*",
    "Return-Path": "<>",
    "Content-Type": "multipart/report.*",
    "X-Auto-Response-Suppress": r".*\b(all|autoreply|oof)\b.*",
    **dict.fromkeys(("List-Id", "List-Post", "List-Unsubscribe", "Mailing-List"), ".*"),
    **dict.fromkeys(("X-Autoreply", "X-Autorespond", "X-Failed-Recipients"), ".*"),
}
_PROOFS = {("dmarc=pass", "header.from"), ("spf=pass", "smtp.mailfrom")}
_PROOFS |= {("dkim=pass", "header.d"), ("dkim=pass", "header.i")}


def values(mail: Message, name: str) -> list[str]:
    """Unfolded, from the top down."""
    return [" ".join(it.split()) for key, it in mail.raw_items() if key.lower() == name.lower()]


def decoded(value: str) -> str:
    """One line, which no second decoding can turn into two."""
    with suppress(ValueError):
        value = str(policy.default.header_factory("Subject", value[:_LONGEST]))
    return one_line(value[:_LONGEST])


def one_line(text: str) -> str:
    shown = "".join(char if char.isprintable() or char == "\u200d" else " " for char in text)
    return " ".join(shown.split()).replace("=?", "= ?")


def _bare(value: str) -> str:
    """Without quoted strings and comments, in which a sender's own words can stand."""
    text = re.sub(r'"[^"]*"', "", re.sub(r"\\.", "", value)) if len(value) <= _LONGEST else ""
    for _ in range(3):
        text = re.sub(r"\([^()]*\)", " ", text)
    return "" if re.search(r'["()]', text) else text.strip()


def _sender(mail: Message) -> str:
    """Empty if the server that checked the mail might have read another address."""
    written = values(mail, "From")
    skipped = any(isinstance(each, errors.MisplacedEnvelopeHeaderDefect) for each in mail.defects)
    if len(written) != 1 or skipped or mail.get_payload():  # That holds what follows a broken line.
        return ""
    if '"' in written[0] and "(" in re.sub(r'\\.|"(?:\\.|[^"\\])*+"', "", written[0][:_LONGEST]):
        return ""
    found = _MAILBOX.fullmatch(_bare(written[0]))
    addresses = {each.lower() for each in found.groups() if each} if found else set()
    return addresses.pop() if len(addresses) == 1 else ""


class Head:
    """What the start of a mail tells."""

    def __init__(self, start: bytes, stored_at: float) -> None:
        top, *body = re.split(rb"\r?\n\r?\n", start, maxsplit=1)
        self.mail = mail = BytesHeaderParser().parsebytes(top)
        self.has_end = bool(body)
        self.subject = decoded(self.value("Subject"))
        self.sender = _sender(mail)
        self.name = decoded(self.value("From").rpartition("<")[0]).strip('"')
        self.digest = sha256(start).hexdigest()[:20]
        self.id = next(iter(self._ids("Message-ID")), self.digest)
        self.parents = [*self._ids("References"), *self._ids("In-Reply-To")[:1]]
        self.arrived = stored_at
        with suppress(ValueError, OverflowError):  # A move to another server leaves this as it is.
            received = parsedate_to_datetime(self.value("Received").rpartition(";")[2])
            received = received.replace(tzinfo=received.tzinfo or UTC)
            self.arrived = min(stored_at, received.timestamp())

    def value(self, name: str) -> str:
        return next(iter(values(self.mail, name)), "")

    def _ids(self, name: str) -> list[str]:
        return re.findall(r"<([!-;=?-~]{1,250})>", self.value(name))

    def results(self) -> dict[str, list[str]]:
        """The topmost Authentication-Results of each server, as its clauses."""
        found: dict[str, list[str]] = {}
        for value in values(self.mail, "Authentication-Results"):
            server = re.split(r"[\s;(]", value.lower())[0]
            server = _NAMELESS if "=" in server else server
            found.setdefault(server, _bare(value.lower()).split(";"))
        return found

    def objection(self, own_address: str, verified_by: str | bool) -> str:
        """Why it gets no answer of any kind, if so."""
        if not self.sender:
            return "its From is not one plain address"
        if self.sender == own_address or _ROBOTS.fullmatch(self.sender):
            return "it is from a robot's address, or the bot's own"
        for name, mark in _MARKS.items():
            if any(re.fullmatch(mark, value.lower()) for value in values(self.mail, name)):
                return f"its {name} marks it as a robot's, a list's or a bounce"
        if not isinstance(verified_by, str):
            return ""
        if (clauses := self.results().get(verified_by)) is None:
            return f"{UNCHECKED}, {verified_by}"
        return "" if self._is_proven(clauses) else f"{verified_by} does not vouch for its From"

    def _is_proven(self, clauses: list[str]) -> bool:
        domain, is_proven = self.sender.partition("@")[2], False
        for outcome, *words in filter(None, map(str.split, clauses)):
            if outcome == "dmarc=fail":
                return False
            for key, _, value in (word.partition("=") for word in words):
                is_proven |= (outcome, key) in _PROOFS and value.rpartition("@")[2] == domain
                is_proven |= (outcome, key, value) == ("auth=pass", "smtp.auth", self.sender)
        return is_proven
