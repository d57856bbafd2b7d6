"""Whether what has arrived may reach an agent, and the form in which it is stored."""

import re
from hashlib import sha256

from msgspec import json
from msgspec.structs import replace

from turnkeeper.core.arrivals import Bounced, Deleted, Edited, Inbound, Unreadable, message_key
from turnkeeper.core.policy import Policy
from turnkeeper.core.record.files import Attachment, File, FileState, RemoteFile, gone
from turnkeeper.core.record.ids import Route, derive_id, make_key
from turnkeeper.core.record.message import (
    FORMAT,
    Command,
    Errand,
    Message,
    Refusal,
    Update,
    choice_in,
)
from turnkeeper.core.record.quotes import Cited
from turnkeeper.core.text import quoting
from turnkeeper.core.text.prompts import is_blank

UNANSWERED = frozenset(
    {Refusal.FROM_BOT, Refusal.NOT_ADDRESSED, Refusal.NOT_ALLOWED, Refusal.UNREADABLE}
    | {Refusal.STILL_TOO_FAST}
)
"""Refusals that are only recorded. The rest pass through the inbox, to earn a notice."""

_COMMANDS = {f"/{command}": command for command in Command}
_WITH_CODE = re.compile(r"/(approve|deny|retry) [0-9a-f]{6}\s*", re.IGNORECASE)
_LONGEST_SUMMARY = 4000
_LONGEST_TAG = 100
_LONGEST_UPDATE = 1_000_000


def admit(
    adapter: str,
    item: Inbound,
    policy: Policy,
    now: float,
    *,
    addressed: bool,
    paired: bool = False,
) -> Message:
    """The message to store. A refused one keeps none of what was written."""
    if item.update is not None:
        return _for_a_bot(adapter, item, item.update, policy, now, paired=paired)
    key = message_key(adapter, item)
    message = Message(
        format=FORMAT,
        key=key,
        id=item.id,
        route=Route(adapter, item.chat, item.thread),
        user=item.user,
        received_at=now,
        sent_at=item.sent_at,
        place=None if item.is_press else policy.traits.place_of(item.id),
        text=item.text,
        user_name=item.user_name,
        handle=_tag(item.handle),
        language=_tag(item.language),
        in_group=item.in_group,
        metadata=item.metadata,
        album=item.album,
        goes_on=policy.traits.may_go_on(item.text),
        is_press=item.is_press,
        paired=paired,
    )
    if refusal := _refusal(item, message, policy, addressed):
        if refusal is Refusal.FILE_TOO_LARGE:
            return replace(refused(message, refusal), text=_size(item.larger_than or 0))
        is_talk = refusal is Refusal.NOT_ADDRESSED and policy.group_context
        return _as_talk(item, message, policy) if is_talk else refused(message, refusal)
    if item.text.lstrip()[:1] == "/":
        message = _with_command(message, policy)
    if message.command not in (None, Command.NEW):
        is_forward = any(each.kind == "forward" for each in item.context)
        return replace(message, had_files=bool(item.attachments) or is_forward)
    if item.attachments or item.context or item.quoted:
        return _with_material(message, item, policy)
    return message


def _size(size: int) -> str:
    return f"{size / 1024**2:.4g} MB" if size >= 1024**2 else f"{size / 1024:.4g} KB"


def _tag(value: str | None) -> str | None:
    return value[:_LONGEST_TAG] if value else None


def _with_command(message: Message, policy: Policy) -> Message:
    text = message.text
    if choice := choice_in(message):
        return replace(message, choice=choice)
    name = "".join(text[:64].lower().split(maxsplit=1)[:1])
    if name == "/start" and "greeting" in policy.in_language(message.language).notices:
        return replace(message, command=Command.HELP, greets=True)
    command = _COMMANDS.get(name)
    # Our own buttons and questions must work, whichever commands are left to the agent.
    is_ours = command in policy.commands or _WITH_CODE.fullmatch(text)
    return replace(message, command=command) if is_ours else message


def _cited(item: Inbound) -> list[Cited]:
    given = (*item.context, Cited(kind="reply", text=item.quoted or ""))
    return [each for each in given if quoting.has_content(each)][: quoting.MOST_QUOTES]


def _brought(item: Inbound, policy: Policy) -> list[tuple[File | RemoteFile, int | None]]:
    """The files to keep, each with the place of its quote. The sender's own come first."""
    files: list[tuple[File | RemoteFile, int | None]] = [(it, None) for it in item.attachments]
    for kind in ("forward", "reply"):
        files += [(f, n) for n, it in enumerate(_cited(item)) if it.kind == kind for f in it.files]
    return files[: policy.max_attachments]


def files_of(item: Inbound, policy: Policy) -> list[File | RemoteFile]:
    """What each attachment of its message stands for."""
    return [file for file, _ in _brought(item, policy)]


def _with_material(message: Message, item: Inbound, policy: Policy) -> Message:
    brought, attachments, context = _brought(item, policy), [], []
    for file, place in brought:
        is_voice = file.is_voice if isinstance(file, RemoteFile) else None
        attachments.append(
            replace(
                describe(file, message.key, policy.max_attachment_size),
                quote="" if place is None else derive_id(message.key, place),
                is_voice=file.media_type.startswith("audio/") if is_voice is None else is_voice,
            )
        )
    for place, cited in enumerate(_cited(item)):
        taken = sum(1 for _, its in brought if its == place)
        key = derive_id(message.key, place) if taken else ""
        context.append(quoting.kept(cited, key, [file.name for file in cited.files[taken:]]))
    return replace(message, attachments=tuple(attachments), context=tuple(context))


def _as_talk(item: Inbound, message: Message, policy: Policy) -> Message:
    """What an allowed member says to the others is kept, for the next who addresses the bot."""
    forwards = [each for each in item.context if each.kind == "forward"]
    said = Cited(
        kind="talk",
        text="\n".join([item.text, *(f"[Forwarded:] {each.text}" for each in forwards)]).strip(),
        author=item.user_name or item.user,
        sent_at=item.sent_at,
        message_id=item.id,
        files=(*item.attachments, *(file for each in forwards for file in each.files)),
    )
    bare = refused(message, Refusal.NOT_ADDRESSED)
    if not (policy.allows(message) and quoting.has_content(said)):
        return bare
    talk = replace(quoting.by_name(said), received_at=message.received_at)
    return replace(bare, context=(talk,))


def edit(item: Edited, target: Message, policy: Policy, now: float) -> Message:
    """Only words and files change. An edit makes no command, since it has no place in the chat."""
    files = tuple([file for file in item.message.attachments if isinstance(file, RemoteFile)])
    new = replace(item.message, attachments=files, context=(), quoted=None, is_press=False)
    quiet = replace(policy, commands=frozenset())
    read = admit(target.route.adapter, new, quiet, now, addressed=True, paired=target.paired)
    carried = replace(
        refused(target, Refusal.BLANK),
        refusal=None if read.refusal is Refusal.BLANK else read.refusal,
        text=read.text,
        attachments=read.attachments,
        edited_at=(item.at or now, now),
    )
    errand = _errand(Errand.EDIT, change_id(item), item.message.scope, target, now)
    return replace(errand, carried=(carried,))


def deletion(item: Deleted, target: Message, now: float) -> Message:
    return _errand(Errand.DELETE, change_id(item), item.scope, target, now)


def change_id(item: Edited | Deleted) -> str:
    return (
        f"deleted-{item.id}" if isinstance(item, Deleted) else f"edit-{item.message.id}-{item.id}"
    )


def _errand(errand: Errand, name: str, scope: str, target: Message, now: float) -> Message:
    route = target.route
    return Message(
        format=FORMAT,
        key=make_key(route.adapter, scope, route.chat, name),
        id=name,
        route=route,
        user=target.user,
        received_at=now,
        language=target.language,
        in_group=target.in_group,
        is_press=True,
        paired=target.paired,
        errand=errand,
        about=target.key,
    )


def _for_a_bot(
    adapter: str, item: Inbound, body: str, policy: Policy, now: float, *, paired: bool
) -> Message:
    """Only access applies. Its text is for the operator."""
    route, has_deadline = Route(adapter, item.chat, item.thread), item.expires_in is not None
    if has_deadline or policy.agent_for(route) in policy.unordered:
        route = replace(route, lane=item.id)
    expires_at = None if item.expires_in is None else now + item.expires_in
    message = Message(
        format=FORMAT,
        key=message_key(adapter, item),
        id=item.id,
        route=route,
        user=item.user,
        received_at=now,
        text=item.text[:_LONGEST_SUMMARY],
        language=_tag(item.language),
        in_group=item.in_group,
        is_press=item.is_press,
        paired=paired,
        update=Update(body, expires_at, is_quiet=not item.addressed),
    )
    if not policy.allows(message):
        return refused(message, Refusal.NOT_ALLOWED)
    return refused(message, Refusal.TOO_LONG) if len(body) > _LONGEST_UPDATE else message


def unreadable(adapter: str, item: Unreadable | Bounced, now: float) -> Message:
    return Message(
        format=FORMAT,
        key=message_key(adapter, item),
        id=item.id,
        route=Route(adapter, item.chat),
        user="",
        received_at=now,
        refusal=Refusal.UNREADABLE,
    )


def bounce(adapter: str, item: Bounced, now: float) -> Message:
    """A late failure. One that is not about an answer of this adapter is only recorded."""
    recorded = unreadable(adapter, item, now)
    about = item.receipt.partition(" ")[2]
    if not about.startswith(make_key(adapter, "")):
        return recorded
    return replace(
        recorded,
        route=Route(adapter, item.chat, item.thread),
        refusal=None,
        by_operator=True,
        errand=Errand.BOUNCE,
        about=about,
        text=item.reason,
    )


def refused(message: Message, refusal: Refusal) -> Message:
    update = message.update and replace(message.update, body="")
    bare = replace(message, text="", attachments=(), quoted=None, context=(), metadata=None)
    bare = replace(bare, handle=None, command=None, choice="", carried=(), update=update)
    return replace(bare, refusal=refusal, errand=None)


def _refusal(item: Inbound, message: Message, policy: Policy, addressed: bool) -> Refusal | None:
    if item.from_bot:
        return Refusal.FROM_BOT
    if not addressed:
        return Refusal.NOT_ADDRESSED
    if not policy.allows(message):
        return Refusal.NOT_ALLOWED
    if item.encrypted:
        return Refusal.ENCRYPTED
    if item.larger_than is not None:
        return Refusal.FILE_TOO_LARGE
    forwards = [each for each in item.context if each.kind == "forward"]
    text = "".join([item.text, *(each.text for each in forwards)]) if forwards else item.text
    if item.metadata is not None and len(json.encode(item.metadata)) > policy.max_text:
        return Refusal.TOO_LONG
    files = len(item.attachments) + sum(len(each.files) for each in forwards)
    refusal = content_refusal(text, files, policy)
    return None if refusal is Refusal.BLANK and _points_at_something(item, policy) else refusal


def _points_at_something(item: Inbound, policy: Policy) -> bool:
    is_in_a_thread = item.in_group and item.thread not in (None, item.id)
    return bool(_cited(item)) or (item.addressed and is_in_a_thread and policy.reads_threads)


def content_refusal(text: str, files: int, policy: Policy) -> Refusal | None:
    if len(text) > policy.max_text:
        return Refusal.TOO_LONG
    if files > policy.max_attachments:
        return Refusal.TOO_MANY_FILES
    return Refusal.BLANK if not files and is_blank(text) else None


def describe(file: File | RemoteFile, owner: str, max_size: int) -> Attachment:
    """A file's record. Bytes at hand are counted as stored: the caller is to make that true."""
    pending = Attachment(
        name=file.name, media_type=file.media_type, state=FileState.PENDING, owner=owner
    )
    size = len(file.data) if isinstance(file, File) else file.size or 0
    if size > max_size:
        return gone(pending, f"larger than the limit of {max_size} bytes")
    if isinstance(file, RemoteFile):
        return replace(pending, ref=file.ref, size=file.size)
    digest = sha256(file.data).hexdigest()
    return replace(pending, state=FileState.STORED, digest=digest, size=size)
