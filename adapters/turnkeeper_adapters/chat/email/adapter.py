"""The adapter as the gateway sees it: its traits and methods."""

import asyncio
import re
from collections import Counter

from turnkeeper import ChatClosed, ChatHost, Outgoing, Traits, TryLater
from turnkeeper_adapters.chat.email import imap, sending, threads
from turnkeeper_adapters.chat.email.account import Account
from turnkeeper_adapters.chat.email.headers import ADDRESS, Head
from turnkeeper_adapters.chat.email.mailbox import Mailbox
from turnkeeper_adapters.chat.email.settings import EmailSettings
from turnkeeper_adapters.kit import needing_the_store, poll

_SENDS_AT_ONCE = 3  # Providers allow an account few connections.
_WAIT_FOR_A_TURN = 60
_BOUNCES_WITHIN = 7 * 86400
_MAILS_CHECKED = 10


class EmailAdapter:
    Settings = EmailSettings

    def __init__(self, settings: EmailSettings, host: ChatHost) -> None:
        self.traits = Traits(
            dialect="html",
            send_deadline=300,
            replies=True,
            forwards=True,
            few_notices=True,
            wildcard_of=lambda user: f"*@{user.partition('@')[2]}",
            most_in_a_row=settings.most_in_a_row,
        )
        self.beat_within = settings.poll_interval + 2 * settings.imap_timeout + 30
        self._settings = settings
        self._host = host
        self._account = Account(settings, host)
        self._sends = asyncio.Semaphore(_SENDS_AT_ONCE)
        self._failures: Counter[int] = Counter()

    async def listen(self) -> None:
        settings = self._settings
        async with imap.connected(self._account, settings) as connection:
            mailbox = Mailbox(self._host, settings, connection, self._failures)

            async def cycle() -> float:
                await mailbox.read(f"{settings.address}/{settings.folder}")
                return settings.poll_interval

            await poll(cycle)

    async def send(self, part: Outgoing) -> str:
        chat, address = part.route.chat, self._settings.address
        if not re.fullmatch(ADDRESS, chat):
            raise ChatClosed("an email chat is an address, such as ann@example.org")
        with needing_the_store():
            topic = await threads.topic(self._host, chat, part.route.thread)
            if part.kind == "answer":
                await self._host.remember(f"sent:{chat}:{part.id}", part.receipt, _BOUNCES_WITHIN)
        message_id = threads.message_id(part, address)
        try:
            await asyncio.wait_for(self._sends.acquire(), _WAIT_FOR_A_TURN)
        except TimeoutError:
            raise TryLater("the SMTP server is slow, and other mails are ahead") from None
        try:
            mail = await asyncio.to_thread(sending.compose, part, address, message_id, topic)
            async with sending.logged_in(self._account, self._settings.smtp, address) as smtp:
                await sending.submit(smtp, address, chat, mail)
        finally:
            self._sends.release()
        return message_id

    async def check(self) -> str:
        settings, server = self._settings, self._settings.verified_by
        async with imap.connected(self._account, settings) as connection:
            await connection.examine()
            uids = (await connection.search("ALL"))[:_MAILS_CHECKED]
            starts = [(await connection.piece(uid))[0] for uid in uids]
        async with sending.logged_in(self._account, settings.smtp, settings.address):
            done = f"logged in to IMAP and SMTP as {self._account.user}"
        if not server:
            return f"{done}; From is trusted as it stands"
        named = [Head(start, 0).results() for start in starts]
        checked = sum(server in each for each in named)
        if named and not checked:
            others = ", ".join(sorted({repr(name[:80]) for each in named for name in [*each][:1]}))
            raise TryLater(
                f"no recent mail has Authentication-Results from {server}, so none would be let in;"
                f" for verified_by they name {others or 'no server'}"
            )
        return f"{done}; {server} has checked {checked} of the last {len(named)} mails"
