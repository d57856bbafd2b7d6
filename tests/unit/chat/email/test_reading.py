"""Mail as people send it, and what the agent gets of it."""

import pytest

from tests.fakes.chat_host import FakeChatHost
from tests.fakes.email.mails import above_a_quote, head, mail
from turnkeeper import Button, File, Outgoing, Route
from turnkeeper_adapters.chat.email import reading, threads
from turnkeeper_adapters.chat.email.headers import Head

PDF = File("Bericht für Mai.pdf", "application/pdf", b"%PDF\xff\x00")
OUTLOOK = "From: Bot <bot@example.org>\nSent: Monday\nTo: Ann\nSubject: Re: Plan\n\nthe plan\n"


async def read(raw, host=None):
    async def whole():
        return raw

    return await reading.message(host or FakeChatHost(), Head(raw, 0), whole)


def ours(command=None, thread="abc"):
    """The headers of a reply to a mail of the bot's."""
    buttons = (Button("", command),) if command else ()
    route = Route("email", "ann@example.org", thread)
    part = Outgoing(id="p1", route=route, kind="notice", text="", buttons=buttons)
    return {
        "In_Reply_To": f"<{threads.message_id(part, 'bot@example.org')}>",
        "Subject": "Re: Plan",
    }


def quotes(message):
    return [(each.kind, each.text) for each in message.context]


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("plain; charset=iso-8859-1", "Grüße, 5 €".encode("cp1252"), "Grüße, 5 €"),
        ("plain; charset=koi8-r", "Привет".encode("koi8-r"), "Привет"),
        ("plain; charset=iso-2022-jp", "日本語".encode("iso-2022-jp"), "日本語"),
        ("plain; charset=gb2312", "喆".encode("gbk"), "喆"),
        ("plain; charset=shift_jis", "①".encode("cp932"), "①"),
        ("plain; charset=iso-8859-8-i", "שלום".encode("cp1255"), "שלום"),
        ("plain; charset=us-ascii", b"\xe9\x81", "é\x81"),
        ("plain; charset=us-ascii", "Grüße".encode(), "Grüße"),
        ("plain; charset=utf-8", "Grüße ü".encode()[:-1], "Grüße \ufffd"),
        ("plain; charset=unheard-of", "Grüße".encode("cp1252"), "Grüße"),
        ("plain; format=flowed", b"one \r\nline\r\n From me\r\n-- \r\nAnn", "one line\nFrom me"),
        ("plain; format=flowed; delsp=yes", b"un \r\ncut", "uncut"),
        (
            "html",
            b"<title>x</title><style>p{}</style><p>a_b&nbsp;&lt;<br>see"
            b' <a href="https://example.org/1">this</a><img src="https://example.org/pixel">',
            "a_b <\nsee [this](https://example.org/1)",
        ),
        pytest.param("html", b"<div>" * 900 + b"deep", "deep", id="deep"),
    ],
)
async def test_a_body_reads_as_it_was_written(kind, body, text):
    assert (await read(head(Content_Type=f"text/{kind}") + b"\r\n" + body)).text == text


@pytest.mark.parametrize(("items", "last"), [(1000, "1000. x"), (1001, "* x")])
async def test_a_list_too_long_to_number_quickly_gets_bullets(items, last):
    message = await read(mail(None, html="<ol>" + "<li>x</li>\n" * items))
    assert message.text.splitlines()[-1] == last


async def test_html_stands_in_only_for_text_that_is_blank():
    assert (await read(mail("plain", html="<p>rich</p>"))).text == "plain"
    assert (await read(mail(" ", html="<p>rich</p>"))).text == "rich"


async def test_files_come_with_their_names():
    note = File("note.txt", "text/plain", b"not the body")
    message = await read(mail("see these", files=[PDF, note]))
    assert (message.text, message.attachments) == ("see these", (PDF, note))


async def test_a_subject_is_part_of_the_message_when_it_is_new_to_the_thread():
    host, thread = FakeChatHost(), {"References": "<1@example.org>"}
    first = mail("", Subject="=?utf-8?q?Gr=C3=BC=C3=9Fe?=", Message_ID="<1@example.org>")
    mails = [
        first,
        first,  # As after a kill before it was stored.
        mail("more", Subject="AW: [EXTERN] Re: Grüße", **thread),
        mail("and this", Subject="Re: Lunch", **thread),
        mail("/help", Subject="Anything"),
    ]
    messages = [await read(raw, host) for raw in mails]
    assert [it.text for it in messages] == ["Grüße", "Grüße", "more", "Lunch\n\nand this", "/help"]
    assert [it.thread == messages[0].thread for it in messages] == [True] * 4 + [False]


@pytest.mark.parametrize("thread", ["abc", None])
async def test_a_reply_that_names_only_our_mail_finds_its_thread(thread):
    assert (await read(mail(**ours(thread=thread)))).thread == thread


@pytest.mark.parametrize(
    "body",
    [
        {"text": above_a_quote("why?", "the plan")},
        {"text": "why?\n\nSent from my iPhone\n\n> On 4 May 2026, Bot wrote:\n> the plan"},
        {"text": "Am 04.05.26 um 10:02 schrieb Bot:\n> the plan\n\nwhy?\n\n-- \nAnn\nSales"},
        {"text": f"why?\n\n{'_' * 32}\n{OUTLOOK}"},
        {"text": f"why?\n\n-----Original Message-----\n{OUTLOOK}"},
        {"text": None, "html": "why?<p>On 4 May 2026 Bot wrote:</p><blockquote>the plan"},
        {"text": None, "html": "why?<hr><b>Von:</b> Bot<br><b>Betreff:</b> Plan<p>the plan</p>"},
    ],
)
async def test_only_the_new_words_of_a_reply_are_the_message(body):
    message = await read(mail(**body, **ours()))
    [quote] = message.context
    assert (message.text, quote.kind, quote.by_bot) == ("why?", "reply", True)
    assert quote.text.endswith("the plan")


@pytest.mark.parametrize(
    ("text", "headers"),
    [
        ("> red?\nno\n> blue?\nyes", ours()),
        ("From: Berlin\nTo: Paris\nDate: Monday", ours()),
        ("Explain:\n> npm test\n> failed", {}),
    ],
)
async def test_what_only_looks_like_the_thread_stays_in_the_message(text, headers):
    message = await read(mail(text, **headers))
    assert (message.text, message.context) == (text, ())


async def test_words_next_to_a_quote_are_not_taken_for_part_of_it():
    raw = head(Content_Type="text/plain; format=flowed", **ours())
    message = await read(raw + b"\r\nAbout order 17:\r\n> the plan \r\nno")
    assert (message.text, quotes(message)) == ("About order 17:\n\nno", [("reply", "the plan")])


async def test_an_attached_mail_is_a_forward_and_its_subject_is_no_command():
    inner = mail("pay now", "cy@example.net", Subject="/new", files=[PDF])
    top = head(Subject="Fwd: /new", Content_Type="multipart/mixed; boundary=b")
    parts = b"\r\n--b\r\n\r\na scam?\r\n--b\r\nContent-Type: message/rfc822\r\n\r\n%b\r\n--b--"
    message = await read(top + parts % inner)
    assert (message.text, quotes(message)) == ("a scam?", [("forward", "/new\n\npay now")])
    assert message.context[0].files == (PDF,)
    assert "cy@example.net" in message.context[0].author


@pytest.mark.parametrize(
    ("words", "request_", "text"),
    [
        ("Yes.\n\nThanks,\nAnn", "/approve 0a1b2c", "/approve 0a1b2c"),
        ("no", "/approve 0a1b2c", "/deny 0a1b2c"),
        ("/Approve\nThanks", "/approve 0a1b2c", "/approve 0a1b2c"),
        ("/deny ffffff", "/approve 0a1b2c", "/deny ffffff"),
        ("/retry\n\nAnn", "/retry 0a1b2c", "/retry 0a1b2c"),
        ("/retry", "/approve 0a1b2c", "/retry"),
        ("Yes, but not the database", "/approve 0a1b2c", "Yes, but not the database"),
        ("Yes\nbut not the database", "/approve 0a1b2c", "Yes\nbut not the database"),
        ("yes", "/retry 0a1b2c", "yes"),
        ("yes", None, "yes"),
        ("", "/approve 0a1b2c", ""),
    ],
)
async def test_a_reply_answers_the_request_that_it_replies_to(words, request_, text):
    body = above_a_quote(words, "/approve 0a1b2c")
    assert (await read(mail(body, **ours(request_)))).text == text


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("multipart/mixed; boundary=b", b"--b\r\n\r\nx\r\n" * 300),
        ("message/rfc822", b"Content-Type: message/rfc822\r\n\r\n" * 5000 + b"\r\nx"),
        ("text/plain", b"x\r\n" * 1_000_001),
        ("text/html", b"<b>x" * 50_001),
    ],
    ids=["parts", "depth", "lines", "tags"],
)
async def test_a_mail_that_would_cost_too_much_is_handed_over_blank(kind, body):
    host = FakeChatHost()
    message = await read(head(Content_Type=kind) + b"\r\n" + body, host)
    assert (message.text, message.attachments) == ("", ())
    assert [fields["reason"] for _, fields in host.warnings] == ["OverflowError"]


async def test_an_encrypted_mail_is_named_as_one():
    assert (await read(head(Content_Type="multipart/encrypted; boundary=b") + b"\r\n")).encrypted


async def test_nothing_of_a_strangers_is_read_or_kept():
    host = FakeChatHost()
    host.allow = set()
    assert (await read(mail("hello", Subject="Hello"), host)).text == ""
    assert not host.state
