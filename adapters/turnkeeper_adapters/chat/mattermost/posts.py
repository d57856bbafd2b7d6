"""Translating posts: who wrote, where, and whether it is for the bot."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from turnkeeper import Arrival, Cited, Deleted, Edited, Inbound, PlatformError, RemoteFile
from turnkeeper_adapters.chat.mattermost.api import Api, Refused, is_id, time_of
from turnkeeper_adapters.kit import (
    Json,
    child,
    children,
    field,
    moment,
    number,
    starts_with_command,
    string,
)

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_GLANCE_DEADLINE = 2.0
_MOST_KNOWN = 5000


def is_system(post: Json) -> bool:
    """No user can give a post such a type."""
    return string(post, "type").startswith("system_")


class Reader:
    """What it has asked of people and threads holds for as long as it lives: one connection."""

    def __init__(self, api: Api, me: Json) -> None:
        self.bot = string(me, "id")
        self.direct: set[str] = set()
        """The channels in which the bot is alone with one person."""
        self.latest: deque[str] = deque(maxlen=100)
        """How the latest ids start. The store drops repeats too, but only of what it keeps."""
        self._api = api
        name = re.escape(string(me, "username"))
        self._mention = re.compile(rf"(?<![\w@])@{name}(?![\w@]|[.-]+\w)[\s,:]*", re.IGNORECASE)
        self._people: dict[str, Json] = {}
        self._is_called: dict[str, bool] = {}

    async def items(self, posts: Sequence[Json], since: int) -> list[Arrival]:
        """What has happened to these posts after a time."""
        # A post with an `original_id` is the wording that an edit replaced.
        posts = [it for it in posts if not (is_system(it) or string(it, "original_id"))]
        posts = [it for it in posts if string(it, "user_id") not in ("", self.bot)]
        await self._meet(posts)
        items: list[Arrival] = []
        for post in posts:
            start, edited = string(post, "id")[:10], time_of(post, "edit_at")
            is_new = time_of(post) > since and start not in self.latest
            if time_of(post, "delete_at"):
                chat = string(post, "channel_id")
                items.append(Deleted(id=string(post, "id"), chat=chat, scope=self.bot))
            elif is_new or edited > since:
                message = await self._message(post, is_new)
                if is_new:
                    items.append(message)
                if edited:  # Even a new one may have been stored in its earlier words.
                    items.append(Edited(id=str(edited), message=message, at=moment(edited, 1000)))
        # Only now, since a failure above means that none of them is stored.
        self.latest.extend(item.id[:10] for item in items if isinstance(item, Inbound))
        return items

    async def thread_before(self, root_id: str, post_id: str, limit: int) -> list[Cited]:
        if root_id == post_id or not (is_id(root_id) and is_id(post_id)):
            return []
        post = await self._api.call("GET", f"/posts/{post_id}")
        where: Json = {"fromPost": post_id, "fromCreateAt": time_of(post), "direction": "up"}
        thread = await self._api.posts(f"/posts/{root_id}/thread", 5, perPage=limit, **where)
        await self._meet(thread)
        return [self._cite("thread", each) for each in thread if not is_system(each)]

    async def _message(self, post: Json, is_new: bool) -> Inbound:
        chat, text = string(post, "channel_id"), string(post, "message").strip()
        is_direct, person = chat in self.direct, self._people.get(string(post, "user_id"), {})
        addressed = is_direct or bool(self._mention.search(_CODE.sub(" ", text)))
        if mention := self._mention.match(text):
            text = text[mention.end() :]
        # Clients keep "/word" for themselves, so "!word" stands in.
        if starts_with_command(text, "/!"):
            text, addressed = f"/{text[1:]}", True
        # A webhook posts under the id of whoever made it.
        props = child(post, "props")
        from_bot = "true" in (props.get("from_bot"), props.get("from_webhook"))
        root = await self._root(post, addressed) if is_new and not from_bot else ()
        return Inbound(
            id=string(post, "id"),
            chat=chat,
            thread=string(post, "root_id") or (None if is_direct else string(post, "id")),
            scope=self.bot,
            user=string(post, "user_id"),
            user_name=_name_of(person) or None,
            handle=string(person, "username") or None,
            language=string(person, "locale") or None,
            from_bot=from_bot,
            text=text,
            attachments=_files_of(post),
            in_group=not is_direct,
            addressed=addressed or bool(root),
            context=root,
            sent_at=moment(time_of(post), 1000),
        )

    async def _root(self, post: Json, addressed: bool) -> tuple[Cited, ...]:
        """A thread's first post, for the reply that calls the bot in or answers the bot's own."""
        called = self._is_called.get(root_id := string(post, "root_id"))
        if not is_id(root_id) or called or (called is False and not addressed):
            return ()
        root = child(post, "root")
        # Without a mention, it decides whether this is for the bot. So a passing failure is raised.
        with suppress(PlatformError if addressed else Refused):
            root = root or await self._glance("GET", f"/posts/{root_id}")
        if not root:
            return ()
        self._is_called[root_id] = addressed or string(root, "user_id") == self.bot
        if not self._is_called[root_id]:
            return ()
        await self._meet([root])
        return (self._cite("reply", root),)

    def _cite(self, kind: Literal["reply", "thread"], post: Json) -> Cited:
        props, user = child(post, "props"), string(post, "user_id")
        is_hook = props.get("from_webhook") == "true"
        # Integrations, such as those that post alerts, keep their words in cards.
        cards, keys = children(props, "attachments"), ("pretext", "title", "text")
        words = [string(post, "message"), *(string(card, key) for card in cards for key in keys)]
        return Cited(
            kind=kind,
            text="\n".join(filter(None, words)),
            author="a webhook" if is_hook else _name_of(self._people.get(user, {})),
            by_bot=user == self.bot and not is_hook,
            sent_at=moment(time_of(post), 1000),
            message_id=string(post, "id"),
            files=_files_of(post),
        )

    async def _meet(self, posts: Sequence[Json]) -> None:
        if len(self._people) + len(self._is_called) > _MOST_KNOWN:
            self._people, self._is_called = {}, {}
        if new := {string(post, "user_id") for post in posts} - self._people.keys():
            with suppress(PlatformError):  # A message can do without its sender's name.
                people = await self._glance("POST", "/users/ids", json=sorted(new))
                self._people |= {string(person, "id"): person for person in people}

    async def _glance(self, method: str, path: str, **options: Any) -> Any:
        return await self._api.call(method, path, deadline=_GLANCE_DEADLINE, **options)


def _name_of(person: Json) -> str:
    full = f"{string(person, 'first_name')} {string(person, 'last_name')}".strip()
    return full or string(person, "username")


def _files_of(post: Json) -> tuple[RemoteFile, ...]:
    """The server leaves out their descriptions where it could not read them."""
    described = {string(it, "id"): it for it in children(child(post, "metadata"), "files")}
    ids = filter(is_id, map(str, field(post, "file_ids", list) or ()))
    return tuple(
        RemoteFile(
            name=string(file, "name") or "file",
            media_type=string(file, "mime_type").partition(";")[0] or "application/octet-stream",
            ref=ref,
            size=number(file, "size"),
            is_voice=False,
        )
        for ref, file in ((each, described.get(each)) for each in ids)
    )
