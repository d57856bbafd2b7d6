"""The fake Mattermost as the conformance suite drives it."""

import html
import re

from tests.fakes.mattermost.server import FakeMattermost
from turnkeeper import File
from turnkeeper.testing import Chat, Feature, Shown


def as_shown(message):
    """The web app undoes these escapes, and no others."""
    return html.unescape(re.sub(r"\\([`*{}\[\]()#+\-.!_>|~]|\\(?!\w))", r"\1", message))


class MattermostDriver:
    # A reply is to a thread, not to one post in it. Buttons would need a public address.
    lacks = frozenset({Feature.QUOTES, Feature.BUTTONS, Feature.LONG_PASTES})
    max_text = 4000
    secrets = (FakeMattermost.token,)

    async def __aenter__(self):
        self.mattermost = await FakeMattermost("/chat").__aenter__()
        self.mattermost.max_post_size = self.max_text
        self.world = self.mattermost.world
        return self

    async def __aexit__(self, *exc_info):
        await self.mattermost.__aexit__(*exc_info)

    def settings(self, url):
        table = {"token": self.mattermost.token, "base_url": self.mattermost.base_url}
        return {"type": "mattermost", "heartbeat": 0.2, **table}

    async def private_chat(self):
        channel = self.world.dm()
        return Chat(channel["id"], self.world.person_in(channel)["id"])

    async def group(self, *, thread=False):
        channel = self.world.channel()
        root = self.world.say(channel, "a topic")["id"] if thread else None
        return Chat(channel["id"], self.world.person_in(channel)["id"], root)

    async def say(self, chat, text, *, mention=False, files=(), reply_to=None, as_bot=False):
        world = self.world
        return world.say(
            world.channels[chat.id],
            f"@{world.bot['username']} {text}" if mention else text,
            author=world.user(is_bot=True) if as_bot else world.users[chat.user],
            root=world.posts.get(reply_to or chat.thread),
            files=[(file.name, file.media_type, file.data) for file in files],
        )["id"]

    async def deliver_again(self, chat, message_id):
        self.world.announce("posted", self.world.posts[message_id])

    async def edit(self, chat, message_id, text):
        self.world.edit(self.world.posts[message_id], text)

    async def delete(self, chat, message_id):
        self.world.delete(self.world.posts[message_id])

    async def reactions(self, chat, message_id):
        return sorted(self.mattermost.reactions[message_id])

    async def shown(self, chat):
        return list(map(self._shown, self.mattermost.shown(self.world.channels[chat.id])))

    async def saw_typing(self, chat):
        return chat.id in [call["channel_id"] for call in self.mattermost.calls_to("typing")]

    def pings(self, chat):
        name = self.world.users[chat.user]["username"]
        return f"@channel @here @all @{name} a**@{name}** &#64;all https://example.org/@{name}"

    def throttle_send(self, seconds):
        return self.mattermost.throttle("create", seconds)

    def break_sends(self):
        return self.mattermost.answer("create", b"Service Unavailable", 503, times=None)

    def reject_send(self):
        return self.mattermost.refuse("create", 400, "Post rejected by plugin. No bold words")

    def drop_send(self, skip):
        return self.mattermost.drop("create", skip=skip, after=True)

    def hold_send(self, skip):
        return self.mattermost.hold("create", skip=skip, after=True)

    def hang_receiving(self):
        for link in self.mattermost.sockets.links:
            link.silent = True
        return self.mattermost.hold("socket", times=None)

    def refuse_connections(self):
        return self.mattermost.answer("me", b"Bad Gateway", 502, times=None)

    async def block(self, chat, blocked):
        denied = self.mattermost.denied["post"]
        (denied.add if blocked else denied.discard)(chat.id)

    async def revoke(self, revoked):
        self.mattermost.revoked = revoked

    def _shown(self, post):
        files = [self.world.files[each] for each in post["file_ids"]]
        return Shown(
            id=post["id"],
            text=as_shown(post["message"]),
            thread=post["root_id"] or None,
            files=[File(info["name"], info["mime_type"], data) for info, data in files],
            pinged=self.world.pinged[post["id"]],
        )
