"""A mail's place in its thread. Our own Message-ID names the part, the thread and any request."""

import re
from hashlib import sha256
from typing import NamedTuple

import msgspec

from turnkeeper import ChatHost, Outgoing
from turnkeeper_adapters.chat.email.headers import Head

_OURS = re.compile(
    r"tk\.(?P<part>\w+)\.t(?P<thread>(?:[0-7][0-9a-f])*)"
    r"(?:\.approve-(?P<approve>[0-9a-f]{6})|\.retry-(?P<retry>[0-9a-f]{6}))?@.*"
)
_PREFIXES = re.compile(r"(?i)\A(?:(?:re|aw|sv|antw|res|odp|r|fwd?|wg|tr|rv|enc) ?: *)+")
_FORWARD = re.compile(r"(?i)(?:\[.{1,30}\] *)?(fwd?|wg|tr|rv|enc) ?:")
_LIFE = 90 * 86400


class Topic(NamedTuple):
    subject: str = ""
    root: str = ""
    set_by: str = ""
    """The mail that brought the subject, which must read the same if it is read again."""

    def is_named_by(self, subject: str) -> bool:
        """A client may have put its word for "Re:" before it, and a server its tag."""
        before, own, after = subject.rpartition(self.subject) if self.subject else ("", "", "")
        return bool(own and re.fullmatch(r"(.*[]:*\uff1a] ?)?\n( ?\[.*\])?", f"{before}\n{after}"))


def message_id(part: Outgoing, address: str) -> str:
    request = "".join(it.command.replace("/", ".").replace(" ", "-") for it in part.buttons[:1])
    thread = (part.route.thread or "").encode("ascii", "replace")[:64].hex()
    return f"tk.{part.id}.t{thread}{request}@{address.partition('@')[2]}"


def ours(message_id: str) -> dict[str, str]:
    """Its `part`, `thread`, and the code to `approve` or `retry`. Empty for anybody else's."""
    found = _OURS.fullmatch(message_id)
    return found.groupdict("") if found else {}


def parent(head: Head) -> dict[str, str]:
    return ours(head.parents[-1]) if head.parents else {}


def thread_of(line: list[str]) -> str | None:
    """`line` is a mail's id after those of its ancestors. Some clients name only the parent."""
    if own := next(filter(None, map(ours, reversed(line))), None):
        return bytes.fromhex(own["thread"]).decode() or None
    return sha256(line[0].encode()).hexdigest()[:12]


def bare(subject: str) -> str:
    return _PREFIXES.sub("", subject)


def is_forward(subject: str) -> bool:
    return bool(_FORWARD.match(subject))


async def topic(host: ChatHost, chat: str, thread: str | None) -> Topic:
    return msgspec.json.decode(await host.recall(f"topic:{chat}:{thread}") or "[]", type=Topic)


async def keep_topic(host: ChatHost, chat: str, thread: str | None, topic: Topic) -> None:
    await host.remember(f"topic:{chat}:{thread}", msgspec.json.encode(topic).decode(), _LIFE)
