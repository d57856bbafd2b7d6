"""From a mail to what the gateway takes: a message, a bounce, or a refusal."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from turnkeeper import Bounced, ChatHost, Cited, Inbound, Unreadable, is_blank
from turnkeeper_adapters.chat.email import content, quotes, threads
from turnkeeper_adapters.chat.email.headers import ADDRESS, UNCHECKED, Head
from turnkeeper_adapters.chat.email.settings import EmailSettings
from turnkeeper_adapters.kit import moment, starts_with_command

_LONGEST_SPLIT = 1_000_000  # A search keeps other threads waiting.
# A bare word must be a paragraph of its own, lest a condition on the next line be overlooked.
_VERDICT = re.compile(
    r"(?i)/(approve|deny|retry)(?: ([0-9a-f]{6}))?[.! ]*(?:\n|\Z)"
    r"|(?:(yes|ok|approved?)|(no|deny|denied))[.! ]*(?:\n\s*\n|\Z)"
)


async def bounce(host: ChatHost, head: Head, start: bytes) -> Bounced | None:
    """Only one that returns a mail of ours, whose id no outsider knows, counts."""
    report = start.decode("ascii", "replace")
    status = re.search(r"(?mi)^Status: *([45]\.\d{1,3}\.\d{1,3})", report)
    own = re.search(r"(?mi)^Message-ID:\s{0,9}<(tk\.\S{1,250})>", report)
    has_failed = re.search(r"(?mi)^Action: *failed", report)
    if not (has_failed and status and own and (sent := threads.ours(own[1]))):
        return None
    for chat in re.findall(rf"(?mi)^To: *<?({ADDRESS})", report)[:3]:
        if receipt := await host.recall(f"sent:{chat}:{sent['part']}"):
            reason, thread = f"the mail bounced ({status[1]})", threads.thread_of([own[1]])
            return Bounced(id=head.digest, chat=chat, thread=thread, receipt=receipt, reason=reason)
    return None


async def refusal(host: ChatHost, settings: EmailSettings, head: Head, reason: str) -> Unreadable:
    """Under an id of its own, so that a forgery cannot use up a real mail's."""
    host.warn("mail refused", sender=head.sender, id=head.digest, reason=reason)
    # A forger can fail the server's check, but cannot keep it from being made.
    if reason.startswith(UNCHECKED) and (settings.pairing or await host.allows(head.sender)):
        fix = "Set verified_by as turnkeeper doctor says, and have that server check all mail."
        host.report(f"a mail was refused: {reason}", fix)
    return Unreadable(id=head.digest, chat=head.sender, scope="refused", reason=reason)


async def message(
    host: ChatHost, head: Head, whole: Callable[[], Awaitable[bytes | None]]
) -> Inbound:
    """`whole` fetches the mail, or gives None if that is past the limit."""
    chat, line = head.sender, [*head.parents, head.id]
    mail = Inbound(id=head.id, chat=chat, user=chat, thread=threads.thread_of(line))
    mail = replace(mail, user_name=head.name or None, sent_at=moment(head.arrived))
    if not await host.allows(chat):  # No more of a stranger's is fetched, and none is kept.
        return mail
    topic = await threads.topic(host, chat, mail.thread)
    if not topic.is_named_by(head.subject):
        is_theirs = mail.thread and (topic.subject or not threads.parent(head))
        topic = threads.Topic(threads.bare(head.subject), line[0], head.id if is_theirs else "")
    await threads.keep_topic(host, chat, mail.thread, topic)
    if re.search("multipart/encrypted|enveloped-data", head.value("Content-Type").lower()):
        return replace(mail, encrypted=True)
    if (data := await whole()) is None:
        return replace(mail, larger_than=host.limits.body)
    heading = topic.subject if topic.set_by == head.id else ""
    try:
        return await asyncio.to_thread(_filled, mail, head, data, heading)
    except Exception as error:  # noqa: BLE001 - its sender is told, and the mail behind it is read
        host.warn("mail unreadable", sender=chat, id=head.id, reason=type(error).__name__)
        return mail


def _filled(mail: Inbound, head: Head, data: bytes, heading: str) -> Inbound:
    found, parent = content.read(data), threads.parent(head)
    text, origin, quoted = found.text, "", ""
    if len(text) < _LONGEST_SPLIT:
        if head.parents or head.subject != threads.bare(head.subject):
            text, origin, quoted = quotes.split(text)
        text = quotes.unsigned(text) or ("" if heading or quoted or found.files else text)
    if command := _verdict(text, parent):
        return replace(mail, text=command)
    context = [Cited(kind="reply", text=quoted, author=origin, by_bot=bool(parent))]
    if threads.is_forward(head.subject) and (quoted or found.forwards):
        # Its subject, too, is somebody else's words.
        origin, heading = f"{origin[:100]}, as {head.subject}", ""
        context = [Cited(kind="forward", text=quoted, author=origin)]
    if not starts_with_command(text):
        text = "\n\n".join(each for each in (heading, text) if not is_blank(each))
    context = [*context[: bool(quoted)], *found.forwards]
    return replace(mail, text=text, attachments=tuple(found.files), context=tuple(context))


def _verdict(text: str, parent: dict[str, str]) -> str:
    """The command that answers a request of ours, without the greetings that follow it."""
    said = _VERDICT.match(text)
    if not (said and (said[1] or parent.get("approve"))):
        return ""
    command = (said[1] or ("approve" if said[3] else "deny")).lower()
    code = said[2] or parent.get("retry" if command == "retry" else "approve", "")
    return f"/{command} {code}".strip()
