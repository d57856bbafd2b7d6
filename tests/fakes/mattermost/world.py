"""People, channels and posts, kept and listed as the server's SQL store does."""

import json
import re
import secrets
import time
from base64 import b32encode
from collections import defaultdict
from copy import deepcopy

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark", {"html": False})


def new_id():
    return b32encode(secrets.token_bytes(16)).decode().lower()[:26]


def mentions_in(message):
    """The names that the server finds: in any text but code, with escapes and entities undone."""
    tokens = [token for block in _MARKDOWN.parse(message) for token in block.children or ()]
    text = " ".join(token.content for token in tokens if token.type == "text")
    words = [word.lstrip(":.-_") for word in re.findall(r"[\w:.@-]+", text)]
    words += [piece for word in words if word[:1] != "@" for piece in re.split("[.:-]", word)]
    return [word[1:].rstrip(".-:_").lower() for word in words if re.match(r"@[\w.-]", word)]


class World:
    def __init__(self, publish):
        self.users, self.channels, self.files = {}, {}, {}
        self.posts = {}
        """Every row: also deleted posts, and the wordings that edits replaced."""
        self.members = defaultdict(set)
        self.pinged = defaultdict(list)
        self.ahead = 0
        """Milliseconds by which the server's clock differs from ours."""
        self._publish = publish
        self._last = 0
        self.bot = self.user("turnkeeper", is_bot=True)

    def now(self):
        """No two things happen in one millisecond, unless a test gives them their time."""
        self._last = max(self._last + 1, int(time.time() * 1000))
        return self._last + self.ahead

    def user(self, username=None, **fields):
        user = {"id": new_id(), "username": username or f"user{len(self.users)}", "locale": "en"}
        self.users[user["id"]] = {**user, "first_name": "", "last_name": "", **fields}
        return self.users[user["id"]]

    def channel(self, kind="O", *, with_bot=True):
        channel = {"id": new_id(), "type": kind, "create_at": self.now(), "delete_at": 0}
        self.channels[channel["id"]] = channel = {**channel, "last_post_at": 0}
        if with_bot:
            self.members[channel["id"]].add(self.bot["id"])
        return channel

    def dm(self, user=None):
        channel, user = self.channel("D"), user or self.user()
        channel["name"] = "__".join(sorted([user["id"], self.bot["id"]]))
        self.members[channel["id"]].add(user["id"])
        return channel

    def person_in(self, channel):
        if not (people := self.members[channel["id"]] - {self.bot["id"]}):
            self.members[channel["id"]].add(self.user()["id"])
            return self.person_in(channel)
        return self.users[min(people)]

    def add_bot(self, channel):
        self.members[channel["id"]].add(self.bot["id"])
        props = {"addedUserId": self.bot["id"], "addedUsername": self.bot["username"]}
        self.say(channel, "@turnkeeper added", type="system_add_to_channel", props=props)

    def file(self, name, media_type, data):
        info = {"id": new_id(), "name": name, "mime_type": media_type, "size": len(data)}
        self.files[info["id"]] = info, data
        return info

    def say(self, channel, message, *, author=None, root=None, files=(), at=None, **fields):
        """`files` are (name, media type, bytes)."""
        author, at = author or self.person_in(channel), at or self.now()
        post = {
            **dict.fromkeys(("edit_at", "delete_at"), 0),
            **dict.fromkeys(("original_id", "type", "pending_post_id"), ""),
            "id": new_id(),
            "create_at": at,
            "update_at": at,
            "message": message,
            "user_id": author["id"],
            "channel_id": channel["id"],
            "props": {},
            "root_id": root["id"] if root else "",
            "file_ids": [self.file(*file)["id"] for file in files],
            **fields,
        }
        if author.get("is_bot"):
            post["props"] = {**post["props"], "from_bot": "true"}
        self.posts[post["id"]] = post
        channel["last_post_at"] = max(channel["last_post_at"], at)
        if root:
            root["update_at"] = at
        self.pinged[post["id"]] += mentions_in(message) if author is self.bot else []
        self.announce("posted", post)
        return post

    def edit(self, post, message):
        at = self.now()
        old = {**deepcopy(post), "id": new_id(), "original_id": post["id"]}
        self.posts[old["id"]] = {**old, "update_at": at, "delete_at": at}
        post["edit_at"] = at if message != post["message"] else post["edit_at"]
        post.update(message=message, update_at=at)
        self.channels[post["channel_id"]]["last_post_at"] = at
        self.pinged[post["id"]] += mentions_in(message)
        self.announce("post_edited", post)

    def delete(self, post):
        """Its replies go with it, without events of their own. `last_post_at` stays."""
        self.announce("post_deleted", post)
        at = self.now()
        for each in self.posts.values():
            if post["id"] in (each["id"], each["root_id"]):
                each.update(delete_at=at, update_at=at)

    def announce(self, event, post):
        channel = self.channels[post["channel_id"]]
        data = {"post": json.dumps(self.for_client(post))}
        if event == "posted":
            sender = self.users[post["user_id"]]["username"]
            data |= {"channel_type": channel["type"], "sender_name": f"@{sender}"}
        if self.bot["id"] in self.members[channel["id"]]:
            self._publish(event, data, channel["id"])

    def for_client(self, post):
        if post["delete_at"]:
            return {**post, "message": "", "metadata": {}}
        files = [self.files[each][0] for each in post["file_ids"]]
        return {**post, "metadata": {"files": files} if files else {}}

    def rows(self, channel_id):
        return [post for post in self.posts.values() if post["channel_id"] == channel_id]

    def visible(self, channel_id):
        """Oldest first. Nothing orders the posts of one millisecond."""
        rows = [post for post in self.rows(channel_id) if not post["delete_at"]]
        return sorted(rows, key=lambda post: (post["create_at"], post["id"]))

    def since(self, channel_id, time):
        """The limit comes before the sorting, so which 1000 they are is anyone's guess."""
        changed = [post for post in self.rows(channel_id) if post["update_at"] > time]
        chosen = sorted(changed, key=lambda post: post["id"])[:1000]
        return self.listed(sorted(chosen, key=lambda post: -post["create_at"]))

    def page(self, channel_id, page, per_page, before=None, after=None):
        """An anchor stands for its time, also when it is deleted. An erased one matches nothing."""
        posts = self.visible(channel_id)
        if (before or after) and (before or after) not in self.posts:
            return self.listed([])
        if after:
            later = [post for post in posts if post["create_at"] > self.posts[after]["create_at"]]
            return self.listed(later[page * per_page :][:per_page][::-1])
        if before:
            posts = [post for post in posts if post["create_at"] < self.posts[before]["create_at"]]
        return self.listed(posts[::-1][page * per_page :][:per_page])

    def thread(self, post, per_page, start):
        """With `start`, a time and an id, it goes up from there. The post itself is always in."""
        root_id = post["root_id"] or post["id"]
        posts = [
            it for it in self.visible(post["channel_id"]) if root_id in (it["id"], it["root_id"])
        ]
        if start:
            posts = [it for it in posts if (it["create_at"], it["id"]) < start][::-1]
        return self.listed([post, *(it for it in posts[:per_page] if it is not post)])

    def listed(self, posts):
        roots = [self.posts[post["root_id"]] for post in posts if post["root_id"]]
        return {
            "order": [post["id"] for post in posts],
            "posts": {post["id"]: self.for_client(post) for post in (*roots, *posts)},
        }
