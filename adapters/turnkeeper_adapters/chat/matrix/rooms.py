"""Translating a room's events: who wrote, where, and whether it was meant for the bot."""

from contextlib import suppress
from dataclasses import dataclass

from turnkeeper import (
    Arrival,
    ChatHost,
    Cited,
    Deleted,
    Edited,
    Inbound,
    Rejected,
    Unconfirmed,
    Unreadable,
)
from turnkeeper_adapters.chat.matrix.api import ClientApi, is_event_id
from turnkeeper_adapters.chat.matrix.content import (
    Identity,
    files_of,
    for_bot,
    is_automated,
    words_of,
)
from turnkeeper_adapters.chat.matrix.events import (
    LIVE_LOCATIONS,
    cite,
    content_of,
    is_edit_of,
    related,
    time_of,
)
from turnkeeper_adapters.kit import Json, child, string

_ENCRYPTED = "encrypted"
"""The same id for all of a room's encrypted messages, so that only the first earns a notice."""


@dataclass
class Room:
    """A room that the bot is in. It must be shown every event, to keep track of the members."""

    api: ClientApi
    host: ChatHost
    me: str
    id: str
    members: dict[str, str] | None = None
    """Each one's display name, once they have been asked for."""

    async def translate(self, event: Json) -> list[Arrival]:
        """A field of the wrong type counts as missing. Only a call to the homeserver can fail."""
        event_id, sender = string(event, "event_id"), string(event, "sender")
        kind = string(event, "type")
        if "state_key" in event and kind not in LIVE_LOCATIONS:
            if kind == "m.room.member":
                self._note_member(string(event, "state_key"), child(event, "content"))
            return []
        if sender == self.me:
            return []
        if not event_id or not sender:
            return [self._unreadable(event_id or "malformed", "a malformed event")]
        if kind == "m.room.encrypted":
            record = self._unreadable(event_id, "an encrypted event")
            return [record, *await self._encryption_notice(sender)]
        if kind == "m.room.redaction":
            return [self._deletion(event)]
        if related(event, "m.replace"):
            return [await self._edit(event)]
        # What was missed comes with its latest edit, so its first words never start a turn.
        if content := content_of(event):
            return [await self._message(event, content)]
        return [self._unreadable(event_id, "a deleted message, or an event that is no message")]

    def _deletion(self, event: Json) -> Arrival:
        """The homeserver has checked the right to it. Room version 11 moved the field."""
        target = string(event, "redacts") or string(child(event, "content"), "redacts")
        if not is_event_id(target):
            return self._unreadable(string(event, "event_id"), "a malformed event")
        return Deleted(id=target, chat=self.id, scope=self.me)

    async def _edit(self, edit: Json) -> Arrival:
        """Only the original says who wrote it, when, and in which thread."""
        edit_id, target = string(edit, "event_id"), related(edit, "m.replace")
        original = await self._event(target) if is_event_id(target) else {}
        if not (is_edit_of(edit, original) and (content := content_of(original, edit))):
            return self._unreadable(edit_id, "an edit of what is gone, or is somebody else's")
        return Edited(id=edit_id, message=await self._message(original, content), at=time_of(edit))

    async def _message(self, event: Json, content: Json) -> Inbound:
        (words, fallback), files = words_of(content, self.me), files_of(content)
        sender, members = string(event, "sender"), await self._joined_members()
        in_group = len(members) > 2
        thread, replied_to = _relations(content)
        target = await self._event(replied_to) if replied_to else {}
        # The sender writes the fallback, so the homeserver's copy is the better one.
        quote = cite(target, self.me, members) if target else Cited(kind="reply", text=fallback)
        context = (quote,) if quote.text or quote.files else ()
        text, mentioned = for_bot(content, words, Identity(self.me, members.get(self.me, "")))
        points_at_something = context or (thread and in_group)
        return Inbound(
            id=string(event, "event_id"),
            chat=self.id,
            scope=self.me,
            thread=thread,
            user=sender,
            user_name=members.get(sender) or sender,
            handle=sender.removeprefix("@"),
            from_bot=is_automated(content),
            text=text if text or points_at_something else words,
            attachments=files,
            # There are no albums: files that were picked together arrive one after another.
            album="files" if files else None,
            in_group=in_group,
            addressed=not in_group or mentioned or quote.by_bot,
            context=context,
            sent_at=time_of(event),
        )

    async def _encryption_notice(self, sender: str) -> list[Arrival]:
        in_group = len(await self._joined_members()) > 2
        # A stranger's refusal would use the id up, and then nobody would be told.
        if not await self.host.allows(sender, self.id if in_group else None):
            return []
        notice = Inbound(
            id=_ENCRYPTED,
            chat=self.id,
            scope=self.me,
            user=sender,
            in_group=in_group,
            encrypted=True,
        )
        return [notice]

    def _unreadable(self, event_id: str, reason: str) -> Unreadable:
        return Unreadable(id=event_id, chat=self.id, scope=self.me, reason=reason)

    async def _joined_members(self) -> dict[str, str]:
        if self.members is None:
            self.members = await self.api.members(self.id)
        return self.members

    def _note_member(self, user: str, content: Json) -> None:
        if self.members is None:
            return
        if content.get("membership") == "join":
            self.members[user] = string(content, "displayname")
        else:
            self.members.pop(user, None)

    async def _event(self, event_id: str) -> Json:
        """Empty if it cannot be had. An outage is raised, so that the sync tries again."""
        path = ("rooms", self.id, "event", event_id)
        event: Json = {}
        try:
            event = await self.api.call("GET", *path)
        except Rejected:
            pass
        except Unconfirmed:
            # If the homeserver is well but for this event, every room would wait on it for good.
            await self.api.whoami()
            with suppress(Rejected, Unconfirmed):
                event = await self.api.call("GET", *path)
        self.host.beat()  # A long run of replies is progress, and must not pass for a hang.
        return event


def _relations(content: Json) -> tuple[str | None, str | None]:
    """The root of the message's thread, and the event that it replies to."""
    relation = child(content, "m.relates_to")
    root = string(relation, "event_id") if relation.get("rel_type") == "m.thread" else ""
    target = string(child(relation, "m.in_reply_to"), "event_id")
    # Everything in a thread poses as a reply to the message before. Only the root is worth quoting.
    if root and relation.get("is_falling_back") is True and target != root:
        target = ""
    return (root if is_event_id(root) else None), (target if is_event_id(target) else None)
