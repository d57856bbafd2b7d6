"""Replies as mail clients write them, and people's own words that only look like a client's."""

from base64 import encodebytes

import pytest

from tests.fakes.chat_host import FakeChatHost
from tests.fakes.email.mails import head, mail
from tests.unit.chat.email.test_reading import ours, quotes, read

GMAIL = "On Mon, May 4, 2026 at 10:02\u202fAM Bot <bot@example.org> wrote:"
OUTLOOK = (
    "From: Bot <bot@example.org>\nSent: Monday, May 4, 2026 10:02 AM\n"
    "To: Ann <ann@example.org>\nSubject: Re: Plan\n\nthe plan"
)


@pytest.mark.parametrize(
    "line",
    [
        GMAIL,
        "Am Mo., 4. Mai 2026 um 10:02 Uhr schrieb The Support Bot <\nbot@example.org>:",
        "On Mon, May 4, 2026 at 10:02 AM The Support Bot <bot@example.org>\nwrote:",
        "Le 04/05/2026 à 10:02, Bot a écrit\xa0:",
        "El 4/5/26 a las 10:02, Bot escribió:",
        "пн, 4 мая 2026 г. в 10:02, Bot <bot@example.org>:",  # noqa: RUF001
        "2026年5月4日(月) 10:02 Bot <bot@example.org>:",
        "Bot <bot@example.org> 于2026年5月4日周一 10:02写道\uff1a",
    ],
)
async def test_a_clients_line_above_the_quote_is_not_the_senders(line):
    message = await read(mail(f"why?\n\n{line}\n\n> the plan", **ours()))
    assert (message.text, quotes(message)) == ("why?", [("reply", "the plan")])


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Send this to bob@example.org:\n> the plan", "Send this to bob@example.org:"),
        ("Move this to 10:30:\n> the plan", "Move this to 10:30:"),
        (f"On 5 May 2026 I am away\n{GMAIL}\n> the plan", "On 5 May 2026 I am away"),
        (f"-- \nAnn\n\n{GMAIL}\n> the plan\n\nwhy?", "why?"),
        (f"why?\n\nSent from my iPhone\n\n{GMAIL}\n> the plan\n\nand when?", "why?\n\nand when?"),
        (f"why?\n\n{OUTLOOK}", "why?"),
        (f"why?\n\nGet Outlook for iOS<https://example.org/a>\n{'_' * 32}\n{OUTLOOK}", "why?"),
        (f"It printed\n> failed\n\n{OUTLOOK}", "It printed\n> failed"),
        (f"why?\n-- \nAnn\n\nPS: and when?\n\n{GMAIL}\n> the plan", "why?\n\nPS: and when?"),
    ],
)
async def test_no_word_of_the_senders_goes_with_the_quote_or_the_signature(body, text):
    message = await read(mail(body, **ours()))
    assert (message.text, quotes(message)) == (text, [("reply", "the plan")])


@pytest.mark.parametrize(
    "text",
    [
        f"See below.\n\n-- \nAnn\n\n{GMAIL}\n> red?\nno\n> blue?\nyes",
        "Write this for me:\n\nFrom: Sales\nTo: Bob\nSubject: Lunch at 12:30\n\nDear Bob",
        "How many?\n>100 would be best",
        "Where is the parcel?\nSent from my office on Monday",
    ],
)
async def test_a_reply_that_has_no_thread_to_cut_off_stays_whole(text):
    message = await read(mail(text, **ours()))
    assert (message.text, message.context) == (text, ())


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        ("Order", "Re: Order cancelled", "Order cancelled\n\nhello"),
        ("Order", "回复: Order [EXTERNAL]", "hello"),
        (None, "Re: The first line of the bot's answer", "hello"),
    ],
)
async def test_a_replys_subject_counts_if_its_sender_has_changed_it(first, second, text):
    host = FakeChatHost()
    thread = (await read(mail(Subject=first), host)).thread
    assert (await read(mail(**ours(thread=thread) | {"Subject": second}), host)).text == text


async def test_a_saved_mail_that_is_attached_in_base64_is_read():
    top = head(Content_Type="message/rfc822", Content_Transfer_Encoding="base64")
    message = await read(top + b"\r\n" + encodebytes(mail("pay now", Subject="Bill")))
    assert quotes(message) == [("forward", "Bill\n\npay now")]


@pytest.mark.parametrize(
    "copy",
    [
        "-------- Forwarded Message --------\nSubject: \tBill\nDate: \tMon, 4 May 2026 10:02:11\n"
        "From: \tCy <cy@example.net>\nTo: \tann@example.org\n\n\n\npay now",
        "Begin forwarded message:\n\n> From: Cy <cy@example.net>\n> Subject: Bill\n> \n> pay now",
        "Fra: Cy <cy@example.net>\nSendt: 4. maj 2026 10.02\nTil: Ann\nEmne: Bill\n\npay now",
    ],
    ids=["Thunderbird", "Apple Mail", "Outlook"],
)
async def test_a_forward_is_somebody_elses_words(copy):
    message = await read(mail(f"a scam?\n\n{copy}", Subject="Fwd: Bill"))
    [forward] = message.context
    assert (message.text, forward.kind) == ("a scam?", "forward")
    assert forward.text.endswith("pay now")
    assert "cy@example.net" in forward.author + forward.text
