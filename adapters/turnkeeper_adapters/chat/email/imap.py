"""One IMAP connection. IMAPClient blocks, so each call runs in a thread."""

import asyncio
import imaplib
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import time
from typing import Any

from imapclient import IMAPClient, exceptions  # type: ignore[import-untyped]

from turnkeeper import TryLater
from turnkeeper_adapters.chat.email.account import Account, out_of_reach
from turnkeeper_adapters.chat.email.settings import EmailSettings
from turnkeeper_adapters.kit import moment

PIECE = 512 * 1024


class Imap:
    def __init__(self, settings: EmailSettings) -> None:
        self.client: Any = None
        self._settings = settings

    async def call(self, work: Callable[..., Any], *arguments: object) -> Any:
        try:
            return await asyncio.to_thread(work, *arguments)
        except (OSError, imaplib.IMAP4.error) as error:
            raise out_of_reach(self._settings.imap, error) from error

    async def examine(self) -> tuple[int, int]:
        """Open the folder to read only. Returns its UIDVALIDITY, and the last UID given out."""
        try:
            state = await self.call(self.client.select_folder, self._settings.folder, True)
        except TryLater as error:
            if type(error.__cause__) is not imaplib.IMAP4.error:
                raise
            raise TryLater("the IMAP server cannot open the folder; check its name") from None
        after = state.get(b"UIDNEXT") or max(await self.search("UID", "*"), default=0) + 1
        return state[b"UIDVALIDITY"], after - 1

    async def search(self, *criteria: object) -> list[int]:
        """UIDs, the latest first."""
        return sorted(await self.call(self.client.search, criteria), reverse=True)

    async def piece(self, uid: int, offset: int = 0) -> tuple[bytes, int, float]:
        """Some of a mail, the size of all of it, and when it was stored."""
        wanted = [f"BODY.PEEK[]<{offset}.{PIECE}>", "RFC822.SIZE", "INTERNALDATE"]
        found = (await self.call(self.client.fetch, [uid], wanted)).get(uid, {})
        if not (bodies := [value for key, value in found.items() if key.startswith(b"BODY[]")]):
            raise TryLater("the IMAP server lists a mail, but does not give it")
        stored, size = found.get(b"INTERNALDATE"), found.get(b"RFC822.SIZE") or 0
        return bodies[0] or b"", size, moment(stored and stored.timestamp()) or time()


@asynccontextmanager
async def connected(account: Account, settings: EmailSettings) -> AsyncIterator[Imap]:
    link, imap = await account.link(settings.imap), Imap(settings)

    class Protocol(imaplib.IMAP4):
        def _create_socket(self, _: object) -> socket.socket:
            own = link.socket.dup()
            own.settimeout(settings.imap_timeout)
            return account.tls.wrap_socket(own, server_hostname=link.host) if link.has_tls else own

    class Client(IMAPClient):  # type: ignore[misc]
        def _create_IMAP4(self) -> Protocol:  # noqa: N802
            return Protocol(link.host)

    def log_in() -> None:
        imap.client = client = Client(link.host, ssl=False, timeout=settings.imap_timeout)
        client._imap.debug = 0  # Or tokens and mails would go to a logger.
        client.normalise_times = False
        if link.needs_starttls:
            if not client.has_capability("STARTTLS"):
                raise TryLater(f"{settings.imap} offers no STARTTLS; use imaps://")
            client.starttls(account.tls)
        with_password = client.plain_login if client.has_capability("AUTH=PLAIN") else client.login
        try:
            (client.oauth2_login if account.tokens else with_password)(account.user, link.secret)
        except exceptions.LoginError as error:
            if isinstance(error.__context__, imaplib.IMAP4.abort):
                raise error.__context__ from None
            raise account.refused(settings.imap, link) from None

    with link.socket:
        try:
            await imap.call(log_in)
            yield imap
        finally:
            with suppress(OSError):
                link.socket.shutdown(socket.SHUT_RDWR)  # Which ends any call that is still blocked.
            if imap.client:
                imap.client.socket().close()
