"""The fake as the conformance suite drives it."""

from base64 import b64decode

from tests.fakes.teams import rules
from tests.fakes.teams.identity import APP_SECRET
from tests.fakes.teams.server import FakeTeams
from turnkeeper import File
from turnkeeper.testing import Chat, Feature, Shown

_ANOTHER_BOT = {"id": "28:0d469698-ab9d-479a-b0d8-758b6e6b1234", "name": "Other"}


class TeamsDriver(FakeTeams):
    """Its bot has the permissions with which it hears all of a group."""

    lacks = frozenset({Feature.LONG_PASTES, Feature.LISTENING, Feature.BACKLOG, Feature.SHOWN_ONCE})
    max_text = 18_000
    consents = True
    """Whether people press Allow on each file's card when they see it."""

    @property
    def secrets(self):
        return [APP_SECRET, *self.identity.issued]

    def settings(self, url):
        self.endpoint = url
        return {"type": "teams", **self.table}

    async def private_chat(self):
        conversation = self.open()
        return Chat(conversation.id, conversation.member["aadObjectId"])

    async def group(self, *, thread=False):
        conversation = self.open("channel" if thread else "groupChat")
        root = self.message(conversation, "a post")["id"] if thread else None
        return Chat(conversation.id, conversation.member["aadObjectId"], root)

    async def say(self, chat, text, *, as_bot=False, **options):
        sender = {"from": _ANOTHER_BOT} if as_bot else {}
        conversation = self.conversations[chat.id]
        activity = self.message(conversation, text, thread=chat.thread, **sender, **options)
        await self.deliver(activity)
        return activity["id"]

    async def deliver_again(self, chat, message_id):
        await self.deliver(self.delivered[message_id])

    async def edit(self, chat, message_id, text):
        await self.deliver(self.edited(self.conversations[chat.id], message_id, text))

    async def delete(self, chat, message_id):
        await self.deliver(self.deleted(self.conversations[chat.id], message_id))

    async def press(self, chat, message, command):
        conversation = self.conversations[chat.id]
        actions = rules.Reading(conversation.messages[message.id]).actions
        [data] = [it["data"] for it in actions if command in it["data"].values()]
        await self.deliver(self.pressed(conversation, message.id, data))

    def offers(self, chat):
        """The ids of the cards that ask for consent to a file."""
        messages = self.conversations[chat.id].from_bot()
        return [it["id"] for it in messages if rules.CONSENT in map(_kind, _attachments(it))]

    async def shown(self, chat):
        conversation = self.conversations[chat.id]
        for offer in self.offers(chat) if self.consents else ():
            await self.deliver(self.consent(conversation, offer))
        return [self._shown(conversation, message) for message in conversation.from_bot()]

    def _shown(self, conversation, message):
        reading = rules.Reading(message)
        calls = [it["activity"] for it in self.calls_to("update") if it["id"] == message["id"]]
        pings = any("at" in rules.Reading(version).tags for version in (message, *calls))
        return Shown(
            id=message["id"],
            text=reading.text,
            thread=message["thread"],
            files=list(filter(None, map(self._file, _attachments(message)))),
            buttons=[command for it in reading.actions for command in it["data"].values()],
            labels=[it["title"] for it in reading.actions],
            pinged=[conversation.member["name"]] if pings else [],
        )

    def _file(self, attachment):
        kind, name = _kind(attachment), attachment.get("name")
        if kind == rules.FILE_INFO:
            return File(name, "", self.drive.items[attachment["content"]["uniqueId"]])
        if kind.startswith("image/"):
            return File(name, kind, b64decode(attachment["contentUrl"].partition(",")[2]))
        return None

    async def saw_typing(self, chat):
        return any(call["chat"] == chat.id for call in self.calls_to("typing"))

    def pings(self, chat):
        return f"<at>{self.conversations[chat.id].member['name']}</at>"

    def throttle_send(self, seconds):
        return self.fail("send", 429, "Throttled", headers={"Retry-After": str(seconds)})

    def break_sends(self):
        return self.fail("send", 503, "ServiceUnavailable", times=None)

    def reject_send(self):
        return self.fail("send", 400, "BadArgument")

    def drop_send(self, skip):
        return self.drop("send", after=True, skip=skip)

    def hold_send(self, skip):
        return self.hold("send", after=True, skip=skip)

    async def block(self, chat, blocked):
        refusal = {"error": {"code": "ConversationBlockedByUser", "message": "User blocked it."}}
        self.conversations[chat.id].closed = (403, refusal) if blocked else None

    async def revoke(self, revoked):
        self.identity.revoked = revoked


def _attachments(message):
    return message.get("attachments", ())


def _kind(attachment):
    return attachment["contentType"]
