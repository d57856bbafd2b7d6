"""Which of a real mailbox's mail is read, and that the mailbox stays as it was."""

import os
import shutil
from email.utils import formatdate
from time import time

import pytest

from tests.fakes.email.mails import mail
from turnkeeper_adapters.chat.email import imap, mailbox

HOUR = 3600


def received(hours_ago):
    return f"by mx.example.org; {formatdate(time() - hours_ago * HOUR)}"


async def test_earlier_mail_is_left_alone_and_no_flag_changes(desk, driver):
    await driver.deliver(mail("earlier"))
    await desk.start()
    await driver.deliver(mail("later"))
    assert await desk.texts(1) == ["got later"]
    await driver.imap("select", "INBOX", True)
    flags = await driver.imap("fetch", "1:*", "FLAGS")
    assert flags == [rb"1 (FLAGS (\Recent))", rb"2 (FLAGS (\Recent))"]


async def test_mail_that_somebody_has_opened_meanwhile_is_still_answered(desk, driver):
    await desk.start()
    await desk.gateway.stop()
    await driver.imap("append", "INBOX", r"(\Seen)", None, mail("opened"))
    await desk.start()
    assert await desk.texts(1) == ["got opened"]


@pytest.mark.parametrize("most_recent", [50, 1])
async def test_new_numbers_lose_nothing_and_repeat_nothing_that_the_store_has_forgotten(
    desk, driver, monkeypatch, most_recent
):
    monkeypatch.setattr(mailbox, "_MOST_RECENT", most_recent)
    await driver.deliver(mail("earlier", Received=received(10)))
    with monkeypatch.context() as patch:
        patch.setattr(mailbox, "time", lambda: time() - 9 * HOUR)
        await desk.start()
    for hours in (8, 7, 6):
        await driver.deliver(mail(f"{hours} hours ago", Received=received(hours)))
    await desk.texts(3)
    await desk.gateway.stop()
    async with desk.gateway.store() as store:
        await store.erase([], [it.key for it in await store.find("chat:ann@example.org", 9)])
    await driver.deliver(mail("unread", Received=received(5)))
    [before] = await driver.imap("status", "INBOX", "(UIDVALIDITY)")
    driver.log_out()

    # A careless move to another server: new dates, and the opposite order.
    folder = driver.dovecot.maildir(driver.address)
    files = sorted([*folder.glob("new/*"), *folder.glob("cur/*")], key=lambda it: it.name)
    for number, file in enumerate(reversed(files)):
        os.utime(shutil.move(file, folder / "new" / f"{number}.moved"))
    driver.dovecot.renumber(driver.address)
    assert await driver.imap("status", "INBOX", "(UIDVALIDITY)") != [before]

    await desk.start()
    await driver.deliver(mail("afterwards"))
    await desk.gateway.health(lambda _: "afterwards" in desk.prompts)
    await desk.gateway.idle()
    assert sorted(desk.prompts[3:]) == ["afterwards", "unread"]


async def test_a_mail_that_is_deleted_just_before_its_turn_blocks_nothing(
    desk, driver, monkeypatch
):
    await desk.start()
    await desk.gateway.stop()
    for words in ("deleted", "kept"):
        await driver.deliver(mail(words))
    search = imap.Imap.search

    async def search_and_delete(self, *criteria):
        monkeypatch.undo()
        found = await search(self, *criteria)
        await driver.delete_first()
        return found

    monkeypatch.setattr(imap.Imap, "search", search_and_delete)
    await desk.start()
    assert await desk.texts(1) == ["got kept"]


async def test_a_mail_with_endless_headers_blocks_nothing(desk, driver):
    await desk.start()
    await driver.deliver(mail("padded", X_Padding=["x" * 900] * 600))
    await driver.deliver(mail("next"))
    assert await desk.texts(1) == ["got next"]


async def test_a_mail_that_the_server_cannot_read_waits_and_holds_up_no_other(
    desk, driver, monkeypatch
):
    monkeypatch.setattr("turnkeeper.engine.receive.listener._MAX_BACKOFF", 0.05)
    await desk.start()
    await desk.gateway.stop()
    await driver.deliver(mail("damaged"))
    [file] = driver.dovecot.maildir(driver.address).glob("[nc][eu][wr]/*")
    file.chmod(0)
    await driver.deliver(mail("next"))
    await desk.launch()
    assert (await driver.sent(1))[0].text == "got next"
    assert "mail 1" in await desk.until("down")
    file.chmod(0o600)
    await driver.sent(2)
    await desk.until("ok")
    assert await desk.texts(2) == ["got next", "got damaged"]


@pytest.mark.parametrize("odd", [{}, {b"INTERNALDATE": None, b"RFC822.SIZE": None}])
async def test_a_mail_without_a_date_or_a_size_is_answered(desk, driver, monkeypatch, odd):
    fetch = imap.IMAPClient.fetch

    def sparse(*arguments):
        found = fetch(*arguments).items()
        return {uid: {b"BODY[]<0>": fields[b"BODY[]<0>"], **odd} for uid, fields in found}

    monkeypatch.setattr(imap.IMAPClient, "fetch", sparse)
    await desk.start()
    await driver.deliver(mail(Received=None))
    assert await desk.texts(1) == ["got hello"]
    assert desk.requests[0].sent_at > time() - HOUR
