"""The way to each server: TLS, a proxy, logins, outages and refusals."""

import asyncio
from base64 import b64encode
from functools import partial

import pytest
from aiohttp import web

from tests.fakes.chat_host import FakeChatHost
from tests.fakes.email import EmailDriver, dovecot
from tests.fakes.email.mails import ANN, mail
from tests.fakes.email.relay import Relay
from tests.fakes.platform import FakePlatform
from tests.real.programs.tinyproxy import SOURCE, Tinyproxy
from tests.unit.chat.email.conftest import Desk
from turnkeeper import ChatClosed, File, Outgoing, Rejected, Route, TryLater, Unconfirmed
from turnkeeper.outbound import dial
from turnkeeper_adapters.chat.email import EmailAdapter

PART = Outgoing(id="p1", route=Route("email", ANN), kind="answer", text="hello")


def adapter(driver, proxy=None, **changes):
    host, table = FakeChatHost(), driver.settings() | changes
    host.dial = partial(dial, proxy)
    del table["type"]
    return EmailAdapter(EmailAdapter.Settings(**table), host)


@pytest.fixture
def trusted(driver, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(driver.dovecot.tls / "ca.crt"))


@pytest.fixture
async def proxy(driver):
    async with Relay(driver.changes) as proxy:
        proxy.url = f"http://keeper:p%40ss@127.0.0.1:{proxy.port}"
        yield proxy


async def with_tls(driver):
    driver.smtp.stop()
    driver.smtp.tls = "implicit"
    await driver.smtp.start()
    imap, smtp = driver.dovecot.tls_port, driver.smtp.port
    return {"imap": f"imaps://127.0.0.1:{imap}", "smtp": f"smtps://127.0.0.1:{smtp}"}


def by_name(driver):
    """Not loopback, as far as the adapter can tell. Only for use with `proxy`."""
    imap, smtp = driver.dovecot.port, driver.smtp.port
    return {"imap": f"imap://{dovecot.NAME}:{imap}", "smtp": f"smtp://{dovecot.NAME}:{smtp}"}


async def test_tls_with_a_private_ca(desk, driver, trusted):
    await desk.start(**await with_tls(driver))
    await driver.deliver(mail())
    assert await desk.texts(1) == ["got hello"]


async def test_a_certificate_that_is_not_trusted_gets_no_password(driver):
    untrusting = adapter(driver, **await with_tls(driver))
    with pytest.raises(TryLater, match=r"imaps://.* is not trusted .*SSL_CERT_FILE"):
        await untrusting.check()
    with pytest.raises(TryLater, match=r"smtps://.* is not trusted"):
        await untrusting.send(PART)


async def test_a_proxy_carries_both_and_off_loopback_both_start_tls(desk, driver, proxy, trusted):
    driver.smtp.tls = "starttls"
    await desk.start(proxy=proxy.url, **by_name(driver))
    await driver.deliver(mail())
    [sent] = await driver.sent(1)
    assert sent.had_tls
    log = (driver.dovecot.folder / "log").read_text().splitlines()
    assert [line for line in log if f"Login: user=<{driver.address}>" in line and " TLS," in line]
    targets = {f"{dovecot.NAME}:{port}" for port in (driver.dovecot.port, driver.smtp.port)}
    assert {request.split()[1] for request in proxy.requests} == targets
    assert all(b64encode(b"keeper:p@ss").decode() in request for request in proxy.requests)


async def test_off_loopback_nothing_goes_without_tls(driver, proxy, trusted):
    with pytest.raises(TryLater, match="offers no STARTTLS"):
        await adapter(driver, proxy.url, **by_name(driver)).send(PART)

    async def greet(reader, writer):
        writer.write(b"* OK Hello\r\n")
        async for line in reader:
            commands.append(line.split()[1])
            writer.write(b"* CAPABILITY IMAP4rev1\r\n%b OK Done\r\n" % line.split()[0])
        writer.close()

    commands = []
    async with await asyncio.start_server(greet, "127.0.0.1", 0) as plain:
        url = f"imap://{dovecot.NAME}:{plain.sockets[0].getsockname()[1]}"
        with pytest.raises(TryLater, match="offers no STARTTLS"):
            await adapter(driver, proxy.url, imap=url).check()
    assert set(commands) == {b"CAPABILITY"}


async def test_a_certificate_for_another_name_is_refused_after_starttls(driver, proxy, trusted):
    driver.smtp.tls = "starttls"
    urls = {key: url.replace("mail.", "other.") for key, url in by_name(driver).items()}
    misled = adapter(driver, proxy.url, **urls)
    for call in (misled.check, partial(misled.send, PART)):
        with pytest.raises(TryLater, match=r"not trusted .*mismatch"):
            await call()


async def test_a_proxy_that_refuses_is_named(driver, proxy):
    proxy.fault("refuse")
    with pytest.raises(TryLater, match="the proxy gave no tunnel: HTTP 403"):
        await adapter(driver, proxy.url).send(PART)


class Issuer(FakePlatform):
    """Gives out tokens, and tells Dovecot whose they are."""

    def __init__(self):
        super().__init__()
        self.forms, self.tokens, self.user = [], set(), ""

    def add_routes(self, router):
        router.add_post("/token", self._issue)
        router.add_post("/introspect", self._introspect)

    async def _issue(self, request):
        self.forms.append(dict(await request.post()))
        self.tokens.add(token := f"access-token-{len(self.forms)}")
        return web.json_response({"access_token": token, "expires_in": 3600})

    async def _introspect(self, request):
        is_active = (await request.post())["token"] in self.tokens
        return web.json_response({"active": is_active, "username": self.user})


@pytest.mark.parametrize(
    ("keys", "grant"),
    [({"refresh_token": "refresh-me"}, "refresh_token"), ({"scope": "a"}, "client_credentials")],
)
async def test_oauth_logs_in_to_both_and_a_refused_token_is_replaced(tmp_path, caplog, keys, grant):
    caplog.set_level("DEBUG", "imapclient")
    async with Issuer() as issuer:
        server = dovecot.Dovecot(f"{issuer.url}/introspect").start()
        async with EmailDriver(server) as driver:
            issuer.user, driver.smtp.tokens = driver.address, issuer.tokens
            client = {"client_id": "the-client", "client_secret": "the-secret", **keys}
            desk = Desk(driver, tmp_path)
            await desk.start(password=None, oauth={"token_url": f"{issuer.url}/token", **client})
            issuer.tokens.clear()
            await driver.deliver(mail())
            assert await desk.texts(1) == ["got hello"]
            await desk.gateway.close()
        assert "method=XOAUTH2" in (server.folder / "log").read_text()
        server.close()
    assert issuer.forms == [{"grant_type": grant, **client}] * 2
    assert not [record for record in caplog.records if record.name == "imapclient.imaplib"]


async def test_each_server_may_go_away(tmp_path):
    server = dovecot.Dovecot().start()
    async with EmailDriver(server) as driver:
        desk = Desk(driver, tmp_path)
        await desk.start(imap=f"imap://127.0.0.1:{server.port}")
        server.stop()
        assert "no working connection to imap://" in await desk.until("down")
        (server.maildir(driver.address) / "new/1.delivered").write_bytes(mail("meanwhile"))
        driver.smtp.stop()
        server.start()
        await desk.gateway.health(lambda it: "connection to smtp://" in str(it["problems"]))
        await driver.smtp.start()
        assert await desk.texts(1) == ["got meanwhile"]
        await desk.until("ok")
        await desk.gateway.close()
    server.close()


async def test_a_call_that_hangs_ends_with_its_task(driver):
    fault, hung = driver.hang_receiving(), adapter(driver, imap_timeout="1h")
    listening = asyncio.create_task(hung.listen())
    await fault.reached()
    listening.cancel()
    await asyncio.wait([listening])
    await asyncio.get_running_loop().shutdown_default_executor()  # It waits for every thread.
    assert listening.cancelled()


@pytest.mark.parametrize(
    ("command", "reply", "error"),
    [
        ("MAIL", "421 4.7.0 Too many", TryLater),
        ("MAIL", "553 5.7.1 Not your address", TryLater),
        ("MAIL", "552 5.3.4 Too large", Rejected),
        ("MAIL", "drop", TryLater),
        ("RCPT", "450 4.2.0 Greylisted", TryLater),
        ("RCPT", "550 5.1.1 No such user", ChatClosed),
        ("RCPT", "550 5.7.1 Relaying denied", TryLater),
        ("RCPT", "drop", TryLater),
        ("DATA", "452 4.3.1 Disk full", TryLater),
        ("DATA", "554 5.7.1 Spam: hello", Rejected),
        ("DATA", "550 5.4.5 Daily limit exceeded", TryLater),
        ("DATA", "drop", Unconfirmed),
    ],
)
async def test_a_refusal_is_classified_and_not_quoted(driver, command, reply, error):
    driver.smtp.fault(command, reply)
    with pytest.raises(error) as raised:
        await adapter(driver).send(PART)
    assert raised.type is error
    assert reply == "drop" or f"({reply[:9]})" in raised.value.reason


async def test_a_chat_that_is_no_address_is_closed(driver):
    part = Outgoing(id="p", route=Route("email", f"{ANN}\r\nBcc: e@x"), kind="answer", text="a")
    with pytest.raises(ChatClosed):
        await adapter(driver).send(part)


async def test_a_repeat_has_the_message_id_of_the_first(desk, driver):
    driver.drop_send(0)
    await desk.start()
    await driver.deliver(mail())
    assert await desk.texts(2) == ["got hello", "(may be a repeat)\ngot hello"]
    assert len({sent.mail["Message-ID"] for sent in driver.smtp.sent}) == 1


async def test_an_answer_whose_files_are_too_large_goes_without_them(desk, driver):
    async def script(_):
        yield "the report"
        yield File("report.pdf", "application/pdf", bytes(50_000))

    desk.script, driver.smtp.size_limit = script, 20_000
    await desk.start()
    await driver.deliver(mail(Subject="Report", Message_ID="<1@example.org>"))
    assert await desk.texts(1) == ['the report\n[The file "report.pdf" could not be sent.]']
    assert driver.smtp.sent[0].mail["References"] == "<1@example.org>"


async def test_doctor_tries_both_logins_the_folder_and_verified_by(driver):
    await driver.deliver(mail())
    assert "mx.example.org has checked 1 of the last 1" in await adapter(driver).check()
    mistakes = [
        ({"password": "wrong"}, r"imap://\S+ refused the login"),
        ({"folder": "Büro"}, "cannot open the folder"),
        ({"verified_by": "mail.example.org"}, "they name 'mx.example.org'"),
        ({}, r"smtp://\S+ refused the login"),
    ]
    for changes, cause in mistakes:
        driver.smtp.revoked = not changes
        with pytest.raises(TryLater, match=cause):
            await adapter(driver, **changes).check()
    assert not driver.smtp.sent


@pytest.mark.slow
async def test_tls_through_a_real_proxy(desk, driver, trusted, tmp_path):
    async with Tinyproxy(tmp_path / "proxy") as proxy:
        await desk.start(proxy=proxy.url, **await with_tls(driver))
        await driver.deliver(mail())
        assert await desk.texts(1) == ["got hello"]
    assert f"rip={SOURCE}" in (driver.dovecot.folder / "log").read_text()
