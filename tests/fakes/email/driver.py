"""A mailbox on a real Dovecot and an SMTP server, as the conformance suite drives them."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

from tests.fakes.email import dovecot, mails
from tests.fakes.email.relay import Relay
from tests.fakes.email.smtp import SmtpServer
from tests.fakes.platform import Changes
from turnkeeper import File
from turnkeeper.testing import Chat, Feature, Shown

_HAS = {"QUOTES", "FILES", "BLOCKING", "CREDENTIALS", "LISTENING", "BACKLOG"}


class EmailDriver:
    """All that one person says is one thread, with no subject."""

    lacks = frozenset(feature for feature in Feature if feature.name not in _HAS)
    secrets = (dovecot.PASSWORD,)

    def __init__(self, server=None):
        self.dovecot = server or dovecot.shared()
        self.address = f"bot-{uuid4().hex[:12]}@example.org"
        self.changes = Changes()
        self.smtp = SmtpServer(self.changes, self.dovecot.tls)
        self.relay = Relay(self.changes, self.dovecot.port)
        self._people = 0
        self._roots, self._texts, self._written = {}, {}, {}
        self._session = None
        self._one_at_a_time = asyncio.Lock()

    async def __aenter__(self):
        self._stack = AsyncExitStack()
        await self._stack.enter_async_context(self.relay)
        await self.smtp.start()
        self._stack.callback(self.smtp.stop)
        self._stack.callback(self.log_out)
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def settings(self, url=None):
        return {
            "type": "email",
            "address": self.address,
            "imap": f"imap://127.0.0.1:{self.relay.port}",
            "smtp": f"smtp://127.0.0.1:{self.smtp.port}",
            "password": dovecot.PASSWORD,
            "verified_by": mails.CHECKER,
            "poll_interval": 0.05,
            "imap_timeout": 2,
        }

    async def imap(self, command, *arguments):
        """As the mailbox's owner, by a method of imaplib."""

        def run():
            self._session = self._session or self.dovecot.session(self.address)
            status, data = getattr(self._session, command)(*arguments)
            assert status == "OK", data
            return data

        async with self._one_at_a_time:
            return await asyncio.to_thread(run)

    def log_out(self):
        if self._session:
            self._session.shutdown()
        self._session = None

    async def deliver(self, raw, stored_at=None):
        await self.imap("append", "INBOX", None, stored_at, raw)

    async def delete_first(self):
        await self.imap("select")
        await self.imap("store", "1", "+FLAGS", r"\Deleted")
        await self.imap("expunge")

    async def sent(self, count):
        """Wait until the bot has sent so many mails, and return them all."""
        await self.changes.until(lambda: len(self.smtp.sent) >= count)
        return self.smtp.sent

    async def private_chat(self):
        self._people += 1
        address = f"person{self._people}@example.org"
        return Chat(address, address)

    async def say(self, chat, text, *, mention=False, files=(), reply_to=None, **headers):
        message_id = f"{uuid4().hex}@example.org"
        self._texts[message_id] = text
        if root := self._roots.get(chat.id):
            headers |= {"References": f"<{root}>", "In_Reply_To": f"<{reply_to or root}>"}
        self._roots.setdefault(chat.id, message_id)
        if reply_to:
            text = mails.above_a_quote(text, self._texts[reply_to])
        raw = mails.mail(text, chat.user, files=files, Message_ID=f"<{message_id}>", **headers)
        self._written[message_id] = raw
        await self.deliver(raw)
        return message_id

    async def forward(self, chat, text, *, files=(), comment=""):
        copy = (
            "From: Cy <cy@example.net>\nDate: Mon, 4 May 2026\nSubject: Offer\nTo: <a@example.org>"
        )
        body = f"{comment}\n\n---------- Forwarded message ---------\n{copy}\n\n{text}"
        await self.say(chat, body, files=files, Subject="Fwd: Offer")

    async def deliver_again(self, chat, message_id):
        await self.deliver(self._written[message_id])

    async def shown(self, chat):
        return [self._shown(sent) for sent in self.smtp.sent if sent.recipients == [chat.id]]

    def _shown(self, sent):
        message_id = sent.mail["Message-ID"].strip("<>")
        self._texts[message_id] = sent.text
        files = [
            File(part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
            for part in sent.mail.iter_attachments()
        ]
        return Shown(id=message_id, text=sent.text, files=files)

    def throttle_send(self, seconds):
        return self.smtp.fault("MAIL", "450 4.7.1 Slow down")

    def break_sends(self):
        return self.smtp.fault("DATA", "451 4.3.0 Try again later", times=None)

    def drop_send(self, skip):
        return self.smtp.fault("DATA", "drop", after=True, skip=skip)

    def hold_send(self, skip):
        return self.smtp.fault("DATA", "hold", after=True, skip=skip)

    def hang_receiving(self):
        return self.relay.fault("hang")

    def refuse_connections(self):
        return self.relay.fault("refuse")

    async def block(self, chat, blocked):
        (self.smtp.no_such_users.add if blocked else self.smtp.no_such_users.discard)(chat.id)

    async def revoke(self, revoked):
        self.smtp.revoked = revoked
