"""Translating a room's events: who wrote, where, and whether it was meant for the bot."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from turnkeeper import ChatHost, Inbound, Rejected, Unconfirmed, Unreadable
from turnkeeper_adapters.chat.matrix.api import ClientApi, is_event_id
from turnkeeper_adapters.chat.matrix.content import (
    Identity,
    files_of,
    for_bot,
    is_automated,
    is_written,
    words_of,
)
from turnkeeper_adapters.kit import Json, child, moment, number, string

Item: TypeAlias = Inbound | Unreadable

_POLLS = ("m.poll.start", "org.matrix.msc3381.poll.start")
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

    async def translate(self, event: Json) -> list[Item]:
        """A field of the wrong type counts as missing. Only a call to the homeserver can fail."""
        event_id, sender = string(event, "event_id"), string(event, "sender")
        kind, content = string(event, "type"), child(event, "content")
        if "state_key" in event:
            if kind == "m.room.member":
                self._note_member(string(event, "state_key"), content)
            return []
        if sender == self.me:
            return []
        if not event_id or not sender:
            return [self._unreadable(event_id or "malformed", "a malformed event")]
        if kind == "m.room.encrypted":
            record = self._unreadable(event_id, "an encrypted event")
            return [record, *await self._encryption_notice(sender)]
        if string(child(content, "m.relates_to"), "rel_type") == "m.replace":
            return [self._unreadable(event_id, "an edit of an earlier message")]
        if kind == "m.sticker":
            content = content | {"msgtype": "m.text", "body": f"[sticker: {_label(content)}]"}
        elif kind in _POLLS and content:  # As an empty message, it earns its sender a notice.
            content = content | {"msgtype": "m.text", "body": ""}
        elif kind != "m.room.message":
            return [self._unreadable(event_id, "an event that is not a message")]
        sent_at = moment(number(event, "origin_server_ts"), 1000)
        return [await self._message(event_id, sender, content, sent_at)]

    async def _message(
        self, event_id: str, sender: str, content: Json, sent_at: float | None
    ) -> Item:
        if not is_written(content):
            return self._unreadable(event_id, "a deleted message, or one that no person wrote")
        (text, fallback), files = words_of(content), files_of(content)
        members = await self._joined_members()
        in_group = len(members) > 2
        thread, replied_to = _relations(content)
        target = await self._event(replied_to) if replied_to else {}
        text, mentioned = for_bot(content, text, Identity(self.me, members.get(self.me, "")))
        return Inbound(
            id=event_id,
            chat=self.id,
            scope=self.me,
            thread=thread,
            user=sender,
            user_name=members.get(sender) or sender,
            from_bot=is_automated(content),
            text=text,
            attachments=files,
            # There are no albums: files that were picked together arrive one after another.
            album="files" if files else None,
            in_group=in_group,
            addressed=not in_group or mentioned or string(target, "sender") == self.me,
            # The sender writes the fallback, so the homeserver's copy is the better one.
            quoted=(_latest_words(target) if target else fallback) or None,
            sent_at=sent_at,
        )

    async def _encryption_notice(self, sender: str) -> list[Item]:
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
            answer = await self.api.call("GET", "rooms", self.id, "joined_members")
            joined = child(answer, "joined")
            self.members = {user: string(joined[user], "display_name") for user in joined}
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


def _latest_words(event: Json) -> str:
    """A streamed answer is an edited one, whose first form holds just its opening words."""
    edit = child(child(child(event, "unsigned"), "m.relations"), "m.replace")
    content = child(child(edit, "content"), "m.new_content") or child(event, "content")
    return words_of(content)[0] or _label(content)


def _label(content: Json) -> str:
    """What stands for a file or a sticker."""
    return string(content, "body")
