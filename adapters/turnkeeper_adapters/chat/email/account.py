"""What IMAP and SMTP share: the way to a server, and the login."""

import re
import socket
import ssl
from typing import NamedTuple

from yarl import URL

from turnkeeper import ChatHost, SetupError, TryLater
from turnkeeper_adapters.chat.email.settings import EmailSettings
from turnkeeper_adapters.kit import AccessTokens

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")


class Link(NamedTuple):
    socket: socket.socket
    host: str
    has_tls: bool
    needs_starttls: bool
    secret: str
    """The password, or an access token."""


class Account:
    def __init__(self, settings: EmailSettings, host: ChatHost) -> None:
        if bool(settings.password) == bool(oauth := settings.oauth):
            raise SetupError("password", "give either this key or an oauth table")
        self.user = settings.user or settings.address
        self.tls = ssl.create_default_context()
        self.tokens = oauth and AccessTokens(host, "token_url", oauth.token_url, oauth.form())
        self._password = settings.password.get_secret_value() if settings.password else ""
        self._host = host

    async def link(self, server: str) -> Link:
        secret = await self.tokens.get() if self.tokens else self._password
        url = URL(server)
        host, has_tls = url.raw_host or "", url.scheme.endswith("s")
        try:
            connection = await self._host.dial(host, url.explicit_port or _PORTS[url.scheme])
        except OSError as error:
            raise out_of_reach(server, error) from None
        return Link(connection, host, has_tls, not (has_tls or _LOOPBACK.fullmatch(host)), secret)

    def refused(self, server: str, link: Link) -> TryLater:
        if self.tokens:
            self.tokens.refused(link.secret)
        keys = "oauth and its rights" if self.tokens else "password"
        return TryLater(f"{server} refused the login; check user and {keys}")


def out_of_reach(server: str, error: BaseException) -> TryLater:
    """In the system's words but not the server's, which may quote a mail or a login."""
    error = error.__cause__ if isinstance(error.__cause__, OSError) else error
    if isinstance(error, ssl.SSLCertVerificationError):
        return TryLater(f"{server} is not trusted ({error.verify_message}); see SSL_CERT_FILE")
    said = str(error) if type(error).__module__ in ("builtins", "socket") else ""
    return TryLater(f"no working connection to {server} ({said or type(error).__name__})")
