"""The fake as the conformance suite drives it."""

from tests.fakes.whatsapp.rules import choices
from tests.fakes.whatsapp.server import TOKEN, FakeWhatsApp
from tests.fakes.whatsapp.webhooks import APP_SECRET, VERIFY_TOKEN
from turnkeeper import File
from turnkeeper.testing import Chat, Feature, Shown


class WhatsAppDriver(FakeWhatsApp):
    lacks = frozenset(
        {
            Feature.GROUPS,
            Feature.THREADS,
            Feature.BOTS,
            Feature.LONG_PASTES,
            Feature.PINGS,
            Feature.PREVIEWS,
            Feature.LISTENING,
            Feature.RETRY_AFTER,
            Feature.SHOWN_ONCE,
        }
    )
    max_text = 4096
    secrets = (TOKEN, APP_SECRET, VERIFY_TOKEN)

    def settings(self, url):
        self.webhooks.url = url
        self.changes.announce()
        return {"type": "whatsapp", **self.table, "status_wait": "300ms"}

    def who(self, chat):
        return next(person for person in self.people if person.user_id == chat.id)

    async def private_chat(self):
        """Every other person has no phone number to show."""
        person = self.person(username="ann" if len(self.people) % 2 else None)
        return Chat(person.user_id, person.user_id)

    async def say(self, chat, text, *, mention=False, files=(), reply_to=None):
        person = self.who(chat)
        if not files:
            return self.write_text(person, text, reply_to=reply_to)
        first = self.write_file(person, files[0], text, reply_to=reply_to)
        for file in files[1:]:
            self.write_file(person, file)
        return first

    async def deliver_again(self, chat, message_id):
        self.webhooks.push(self.written[message_id])

    async def edit(self, chat, message_id, text):
        self.write_edit(self.who(chat), message_id, text)

    async def delete(self, chat, message_id):
        self.write(self.who(chat), "revoke", {"original_message_id": message_id})

    async def forward(self, chat, text, *, files=(), comment=""):
        person, context = self.who(chat), {"forwarded": True}
        if not files:
            self.write_text(person, text, context=context)
        for number, file in enumerate(files):
            self.write_file(person, file, "" if number else text, context=context)
        if comment:
            self.write_text(person, comment)

    async def reactions(self, chat, message_id):
        return [self.reacted[message_id]] if message_id in self.reacted else []

    async def press(self, chat, message, command):
        [sent] = [sent for sent in self.sent if sent.id == message.id]
        [button] = [button for button in _buttons(sent) if button["id"] == command]
        self.tap(sent.person, sent.id, button, f"{sent.params['interactive']['type']}_reply")

    async def shown(self, chat):
        return [self._shown(sent) for sent in self.sent if sent.person.user_id == chat.id]

    def _shown(self, sent):
        kind, files = sent.params["type"], []
        content = sent.params[kind]
        if kind == "text":
            text = content["body"]
        elif kind == "interactive":
            text = content["body"]["text"]
        else:
            text, file = content.get("caption", ""), self.media[content["id"]]
            files.append(File(content.get("filename", ""), file.media_type, file.data))
        return Shown(
            id=sent.id,
            text=text.replace("\u2060", ""),
            files=files,
            buttons=[button["id"] for button in _buttons(sent)],
            labels=[button["title"] for button in _buttons(sent)],
        )

    async def saw_typing(self, chat):
        return any(
            call.get("typing_indicator") == {"type": "text"} and call["message_id"] in self.written
            for call in self.calls_to("read")
        )

    def throttle_send(self, seconds):
        return self.fail("send", 130429)

    def break_sends(self):
        return self.fail("send", 2, 503, times=None)

    def reject_send(self):
        return self.fail("send", 131009)

    def drop_send(self, skip):
        return self.drop("send", after=True, skip=skip)

    def hold_send(self, skip):
        return self.hold("send", after=True, skip=skip)

    async def block(self, chat, blocked):
        self.fails_late = False
        self.who(chat).window_open = not blocked

    async def revoke(self, revoked):
        self.revoked = revoked


def _buttons(sent):
    return choices(sent.params.get("interactive", {}))
