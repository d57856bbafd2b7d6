"""People and robots write to a real mailbox."""

import asyncio

import pytest

from tests.fakes.email.mails import ANN, CHECKER, above_a_quote, head, mail, reply_to
from turnkeeper import Ask, Buttons, Choice, Config, File

FORGED = f"{CHECKER}; dmarc=fail header.from=example.org"
FIRST = "<first@example.org>"


async def test_an_answer_is_one_mail_in_the_thread_as_text_and_html_with_its_files(desk, driver):
    chart = File("Übersicht.png", "image/png", b"\x89PNG" + bytes(range(256)))

    async def script(_):
        yield (
            "**Ask** ann@roomy.example <b>\n\n![x](https://example.org/x.png)\n\n" + "word " * 9000
        )
        yield chart

    desk.script = script
    await desk.start()
    long_id = f"<{'x' * 120}@example.org>"
    elsewhere = {"Reply_To": "eve@example.net", "Cc": "cy@example.org", "Sender": "eve@example.net"}
    await driver.deliver(mail(Subject="Grüße", Message_ID=long_id, **elsewhere))
    await desk.texts(1)
    [sent] = driver.smtp.sent
    assert (sent.sender, sent.recipients, sent.mail["To"]) == (driver.address, [ANN], ANN)
    assert (sent.mail["Subject"], sent.mail["Auto-Submitted"]) == ("Re: Grüße", "auto-replied")
    assert f"In-Reply-To: {long_id}\r\nReferences: {long_id}\r\n".encode() in sent.raw
    assert sent.text.startswith("Ask ann@roomy.example <b>")
    html = sent.mail.get_body(["html"]).get_content()
    assert "<strong>Ask</strong>" in html
    assert "&lt;b&gt;" in html
    assert "<img" not in html
    assert sent.text.count("word") == html.count("word") == 9000
    [file] = sent.mail.iter_attachments()
    assert (file.get_filename(), file.get_content()) == (chart.name, chart.data)


async def test_each_thread_is_a_conversation_of_one_person(desk, driver):
    await desk.start()
    await driver.deliver(mail("one", Subject="Plan", Message_ID=FIRST))
    [answer] = await driver.sent(1)
    await driver.deliver(mail(above_a_quote("two", answer.text), **reply_to(answer)))
    second = (await driver.sent(2))[1]
    await driver.deliver(mail("three", "bob@example.org", **reply_to(answer)))
    await driver.deliver(mail("four", Subject="Plan"))
    await desk.texts(4)
    histories = {request.text: len(request.history) for request in desk.requests}
    assert histories == {"Plan\n\none": 0, "two": 2, "three": 0, "Plan\n\nfour": 0}
    assert second.mail["References"].split() == [FIRST, second.mail["In-Reply-To"]]
    assert second.mail["Subject"] == "Re: Plan"


async def test_no_subject_or_file_name_can_add_a_header(desk, driver):
    async def script(_):
        yield File("a\r\nBcc: eve@example.net", "text/plain\r\nBcc: eve@example.net", b"x")
        yield File("=?utf-8?q?b=0D=0ABcc:_eve@example.net?=", "message/rfc822", b"y")

    desk.script = script
    await desk.start()
    twice_encoded = "=?utf-8?q?=3D=3Futf-8=3Fq=3F=3D0D=3D0ABcc:_eve@example.net=3F=3D?="
    await driver.deliver(mail(Subject=f"=?utf-8?q?a=0D=0ABcc:_e@example.net?= {twice_encoded}"))
    [sent] = await driver.sent(1)
    assert not [part for part in sent.mail.walk() if part["Bcc"] or part.defects]
    assert [part.get_payload(decode=True) for part in sent.mail.iter_attachments()] == [b"x", b"y"]


async def test_an_approval_is_a_plain_reply_and_counts_only_for_its_own_request(desk, driver):
    async def script(_):
        read = yield Ask("1", "may I read")
        write = yield Ask("2", "may I write")
        yield f"read {read} and write {write}"

    async def answer(question, words):
        logo = File("logo.png", "image/png", b"x")
        text = above_a_quote(f"{words}\n\nBest,\nAnn", question.text)
        await driver.deliver(mail(text, files=[logo], **reply_to(question)))

    desk.script = script
    await desk.start()
    await driver.deliver(mail(Subject="Tidy up"))
    [first] = await driver.sent(1)
    await answer(first, "Yes")
    second = (await driver.sent(2))[1]
    await answer(first, "/approve")
    await driver.sent(3)
    await answer(second, "no")
    *_, stale, verdict = texts = await desk.texts(4)
    assert (len(texts), verdict) == (4, "read True and write False")
    assert "no longer open" in stale


async def test_choices_are_in_both_forms_of_the_answer(desk, driver):
    async def script(_):
        yield "**Which** <size>?"
        yield Buttons((Choice("Small", "s"),))

    desk.script = script
    await desk.start()
    await driver.deliver(mail())
    [sent] = await driver.sent(1)
    html = sent.mail.get_body(["html"]).get_content()
    assert "1. Small" in sent.text
    assert "1. Small" in html
    assert "&lt;size&gt;" in html


async def test_a_forgery_gets_nothing_spoils_nothing_and_is_explained(desk, driver, caplog):
    await desk.start(pairing=True)
    await driver.deliver(mail("forged", Message_ID=FIRST, Authentication_Results=FORGED))
    await driver.deliver(mail("forged", "cy@example.net", Authentication_Results=FORGED))
    await driver.deliver(mail("away", "bob@example.org", Auto_Submitted="auto-replied"))
    await driver.deliver(mail("real", Message_ID=FIRST))
    assert await desk.texts(1) == ["got real"]
    _, forged = await desk.why(ANN)
    assert forged["outcome"] == "refused"
    assert f"{CHECKER} does not vouch" in str(forged)
    assert "does not vouch" in caplog.text
    await driver.deliver(mail("hello", "cy@example.net"))
    offer = (await driver.sent(2))[1]
    assert offer.recipients == ["cy@example.net"]
    assert "turnkeeper pair" in offer.text


async def test_health_shows_that_verified_by_keeps_an_allowed_person_out(desk, driver):
    await desk.start(verified_by="mail.example.org")
    await driver.deliver(mail("spam", "eve@example.net"))
    await driver.deliver(mail("away", Auto_Submitted="auto-replied"))
    await driver.deliver(mail(Message_ID=FIRST, Authentication_Results="mail.example.org; none"))
    while len(await desk.why(ANN)) < 2:  # noqa: ASYNC110 - nothing announces a refusal
        await asyncio.sleep(0.02)
    assert (await desk.gateway.health(bool))["status"] == "ok"
    await driver.deliver(mail())
    report = await desk.gateway.health(lambda it: it["status"] == "degraded")
    assert "verified_by" in report["problems"][0]["fix"]
    assert not driver.smtp.sent


async def test_a_domain_in_allow_is_that_domain_alone_also_after_a_reload(desk, driver, tmp_path):
    await desk.start(allow=["*@Example.ORG"])
    for stranger in ("eve@notexample.org", "eve@sub.example.org", "example.org@example.net"):
        await driver.deliver(mail("stranger", stranger))
    await driver.deliver(mail("friend", "BOB@example.Org"))
    assert await desk.texts(1) == ["got friend"]
    assert desk.requests[0].user == "bob@example.org"

    desk.gateway.configure(adapters={"email": {"allow": ["*@Example.NET"]}})
    await desk.gateway.gateway.reload(Config.from_dict(desk.gateway.settings, folder=tmp_path))
    await driver.deliver(mail("no longer", "bob@example.org"))
    await driver.deliver(mail("newly", "cy@example.net"))
    assert await desk.texts(2) == ["got friend", "got newly"]


@pytest.mark.parametrize("words", ["I am away, ticket {}", "", "/help"])
async def test_a_responder_that_marks_nothing_is_not_answered_for_ever(desk, driver, words):
    await desk.start(most_in_a_row=3)
    for count in range(1, 5):
        await driver.deliver(mail(words.format(count)))
        last = (await driver.sent(count))[-1]
    assert "send that again in 3 h" in last.text
    await driver.deliver(mail(words.format(5), **reply_to(last)))
    await driver.deliver(mail("hello", "bob@example.org"))
    assert (await desk.texts(5))[4:] == ["got hello"]


async def test_the_bot_does_not_answer_its_own_kind(desk, driver):
    await desk.start(verified_by=False)
    await driver.deliver(mail("one"))
    [answer] = await driver.sent(1)
    await driver.deliver(answer.raw.replace(driver.address.encode(), b"twin@example.org"))
    await driver.deliver(mail("two"))
    assert await desk.texts(2) == ["got one", "got two"]


async def test_a_mail_past_the_limit_is_not_fetched_and_its_sender_is_told(desk, driver):
    desk.gateway.configure(limits={"body": "2MB"})
    await desk.start()
    large, fitting = (File("a", "x/y", bytes(range(250)) * n) for n in (20_000, 5000))
    await driver.deliver(mail(files=[large], Subject="Scan"))
    assert await desk.texts(1) == ["That message is too large for me: the limit is 2 MB."]
    assert driver.smtp.sent[0].mail["Subject"] == "Re: Scan"
    assert driver.relay.received < 1024**2
    await driver.deliver(mail(files=[fitting]))
    await driver.sent(2)
    assert [request.attachments for request in desk.requests] == [(fitting,)]


def report(sent, action="failed"):
    """As Postfix writes one."""
    kind = "multipart/report; report-type=delivery-status; boundary=b"
    status = f"Final-Recipient: rfc822; {ANN}\r\nAction: {action}\r\nStatus: 5.2.2\r\n"
    body = (
        f"\r\n--b\r\nContent-Type: message/delivery-status\r\n\r\n{status}"
        "\r\n--b\r\nContent-Type: message/rfc822\r\n\r\n"
    )
    top = head("MAILER-DAEMON@example.net", Content_Type=kind, To=sent.sender, Return_Path="<>")
    return top + body.encode() + sent.raw + b"\r\n--b--\r\n"


async def test_a_bounce_of_our_own_answer_makes_it_undeliverable(desk, driver):
    await desk.start()
    await driver.deliver(mail(Message_ID=FIRST))
    [answer] = await driver.sent(1)
    await driver.deliver(report(answer, "delayed"))
    await driver.deliver(report(answer).replace(b"<tk.", b"<tk.0"))
    await driver.deliver(mail("hello", "bob@example.org"))
    await desk.texts(2)
    assert await desk.gateway.outcome(FIRST[1:-1]) == "answered"
    await driver.deliver(report(answer))
    entries = await desk.gateway.timeline(FIRST[1:-1], lambda it: "bounced" in str(it))
    assert "the mail bounced (5.2.2)" in [entry.reason for entry in entries]
    assert await desk.gateway.outcome(FIRST[1:-1]) == "undeliverable"
    assert len(await desk.texts(2)) == 2


async def test_the_operators_mail_starts_a_conversation_that_a_reply_goes_on_with(desk, driver):
    await desk.start()
    body = {"adapter": "email", "chat": ANN, "text": "Your order is late\n\nSorry."}
    response = await desk.gateway.admin("POST", "/messages", json=body | {"idempotency_key": "k"})
    assert response.status < 300, response.data
    [sent] = await driver.sent(1)
    assert (sent.mail["Subject"], sent.mail["In-Reply-To"]) == ("Your order is late", None)
    await driver.deliver(mail("how late?", **reply_to(sent)))
    answer = (await driver.sent(2))[1]
    assert (answer.text, answer.mail["Subject"]) == ("got how late?", "Re: Your order is late")
    assert [quote.kind for quote in desk.requests[0].context] == ["operator"]
