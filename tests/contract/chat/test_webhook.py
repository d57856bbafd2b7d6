"""The webhook adapter under the conformance suite, with a caller that keeps replies by their id."""

import time
from base64 import b64decode, b64encode
from itertools import count

import aiohttp
import pytest
from standardwebhooks import Webhook

from tests.contract.chat import pacing
from tests.fakes.platform import FakePlatform, respond
from turnkeeper import File
from turnkeeper.testing import Chat, ChatConformance, Feature, Shown

SECRET = "whsec_" + b64encode(b"a secret for the webhook tests").decode()

hasty = pacing.hasty


class WebhookDriver(FakePlatform):
    lacks = frozenset(Feature) - {
        Feature.FILES,
        Feature.QUOTES,
        Feature.RETRY_AFTER,
        Feature.SHOWN_ONCE,
    }
    secrets = (SECRET,)

    def __init__(self):
        super().__init__()
        self._ids = map(str, count(1))
        self._messages = {}
        self._replies = {}

    def add_routes(self, router):
        router.add_post("/replies", self._take_reply)

    async def _take_reply(self, request):
        reply = Webhook(SECRET).verify(await request.read(), dict(request.headers))

        def keep():
            assert self._replies.setdefault(reply["id"], reply) == reply
            return respond({})

        return await self.handle(request, "reply", reply, keep)

    def settings(self, url):
        self._gateway = url
        return {"type": "webhook", "secret": SECRET, "reply_url": f"{self.url}/replies"}

    async def private_chat(self):
        return Chat(next(self._ids), next(self._ids))

    async def say(self, chat, text, *, mention=False, files=(), reply_to=None, context=()):
        message_id = next(self._ids)
        if reply_to:
            earlier = self._messages.get(reply_to) or self._replies[reply_to] | {"by_bot": True}
            context = [earlier | {"kind": "reply", "message_id": reply_to}]
        self._messages[message_id] = {
            "id": message_id,
            "chat": chat.id,
            "user": chat.user,
            "text": text,
            "sent_at": time.time(),
            "attachments": list(map(_attachment, files)),
            "context": context,
        }
        await self.deliver_again(chat, message_id)
        return message_id

    async def forward(self, chat, text, *, files=(), comment=""):
        entry = {"kind": "forward", "text": text, "attachments": list(map(_attachment, files))}
        await self.say(chat, comment, context=[entry])

    async def deliver_again(self, chat, message_id):
        body, headers = self._messages[message_id], {"Authorization": f"Bearer {SECRET}"}
        async with aiohttp.request("POST", self._gateway, json=body, headers=headers) as response:
            assert response.status in (200, 202, 403)

    async def shown(self, chat):
        return [
            Shown(id=reply["id"], text=reply["text"], files=list(map(_file, reply["attachments"])))
            for reply in self._replies.values()
            if reply["chat"] == chat.id
        ]

    def throttle_send(self, seconds):
        return self.answer("reply", {}, 429, headers={"Retry-After": str(seconds)})

    def break_sends(self):
        return self.answer("reply", {}, 503, times=None)

    def drop_send(self, skip):
        return self.drop("reply", after=True, skip=skip)

    def hold_send(self, skip):
        return self.hold("reply", after=True, skip=skip)


def _attachment(file):
    return {"name": file.name, "media_type": file.media_type, "data": b64encode(file.data).decode()}


def _file(attachment):
    return File(attachment["name"], attachment["media_type"], b64decode(attachment["data"]))


@pytest.mark.usefixtures("hasty")
class TestWebhook(ChatConformance):
    driver_class = WebhookDriver
    tells_time = True
