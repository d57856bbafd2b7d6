"""aiosmtpd on loopback, with a login. It relays nothing, and fails on request."""

import asyncio
import ssl
from base64 import b64decode
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage

from aiosmtpd.smtp import SMTP, AuthResult

from tests.fakes.email.dovecot import PASSWORD
from tests.fakes.platform import Fault
from tests.fakes.redis.server import free_port


@dataclass
class Sent:
    sender: str
    recipients: list[str]
    raw: bytes
    mail: EmailMessage
    had_tls: bool

    @property
    def text(self):
        return self.mail.get_body(["plain"]).get_content().replace("\r\n", "\n").strip()


class _Protocol(SMTP):
    command_size_limit = 12288  # RFC 4954, for a token.


class SmtpServer:
    """`tls` is None, "implicit" or "starttls"."""

    def __init__(self, changes, certificates):
        self.port = free_port()
        self.sent = []
        self.tls = None
        self.size_limit = 32 * 1024**2
        self.revoked = False
        self.tokens = set()
        self.no_such_users = set()
        self._changes = changes
        self._faults = []
        self._links = []
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificates / "server.crt", certificates / "server.key")

    async def start(self):
        implicit = self._context if self.tls == "implicit" else None
        self._server = await asyncio.get_running_loop().create_server(
            self._link, "127.0.0.1", self.port, ssl=implicit
        )

    def stop(self):
        self._server.close()
        for link in self._links:
            if link.transport:
                link.transport.abort()

    def _link(self):
        link = _Protocol(
            self,
            hostname="smtp.example.test",
            data_size_limit=self.size_limit,
            tls_context=self._context if self.tls == "starttls" else None,
            authenticator=self._has_password,
            auth_require_tls=False,
        )
        self._links.append(link)
        return link

    def _has_password(self, server, session, envelope, mechanism, login):
        is_right = login.password == PASSWORD.encode() and not self.revoked
        return AuthResult(success=is_right, handled=False)

    async def auth_XOAUTH2(self, server, arguments):  # noqa: N802
        token = b64decode(arguments[1]).decode().split("\1")[1].removeprefix("auth=Bearer ")
        return AuthResult(success=token in self.tokens, handled=False)

    def fault(self, command, reply, **aim):
        """`reply` is a line to answer with, "drop" or "hold". See `Fault` for the aim."""
        self._faults.append(Fault(self._changes, command, reply, **aim))
        return self._faults[-1]

    async def _strike(self, server, command, after=False):
        fault = next((each for each in self._faults if each.takes(command, {}, after)), None)
        if fault and fault.strike == "hold":
            await self._changes.until(lambda: fault.released, None)
            return None
        if fault and fault.strike == "drop":
            server.transport.abort()
        return fault and fault.strike

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        if refusal := await self._strike(server, "MAIL"):
            return refusal
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.no_such_users:
            return "550 5.1.1 No such user"
        if refusal := await self._strike(server, "RCPT"):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if refusal := await self._strike(server, "DATA"):
            return refusal
        raw, had_tls = envelope.original_content, server.transport.get_extra_info("ssl_object")
        mail = message_from_bytes(raw, policy=policy.default)
        self.sent.append(Sent(envelope.mail_from, envelope.rcpt_tos, raw, mail, bool(had_tls)))
        self._changes.announce()
        return await self._strike(server, "DATA", after=True) or "250 OK"
