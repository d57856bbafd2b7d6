"""Who is let in, by a mail's headers alone."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fakes.email.mails import ANN, CHECKER, mail, verdict
from turnkeeper_adapters.chat.email.headers import Head

BOT = "bot@example.org"
FAILED = f"{CHECKER}; spf=fail smtp.mailfrom={ANN}; dmarc=fail header.from=example.org"


def objection(verified_by=CHECKER, **headers):
    return Head(mail(**headers), 0).objection(BOT, verified_by)


@pytest.mark.parametrize(
    "results",
    [
        f"{CHECKER}; dmarc=pass (p=none dis=none) header.from=example.org",
        f'{CHECKER.upper()} 1;\r\n dkim=pass header.i=@Example.org header.b="a;b=(";\r\n spf=none',
        f"{CHECKER}; spf=pass ({CHECKER}: {ANN} designates (it)) smtp.mailfrom={ANN}",
        f"{CHECKER}; auth=pass smtp.auth={ANN}",
        ["relay.example.org; dkim=none", verdict(ANN)],
    ],
)
def test_a_pass_for_the_senders_domain_lets_them_in(results):
    assert not objection(Authentication_Results=results)


@pytest.mark.parametrize(
    "results",
    [
        None,
        FAILED,
        [FAILED, verdict(ANN)],
        [f"{CHECKER}; none", verdict(ANN)],
        verdict("eve@example.net"),
        verdict("eve@notexample.org"),
        verdict("eve@example.org.example.net"),
        verdict("eve@sub.example.org"),
        verdict(ANN).replace(CHECKER, f"{CHECKER}.example.net"),
        f"other.example.net ({CHECKER}); dmarc=pass header.from=example.org",
        f"{CHECKER}; spf=pass smtp.helo=example.org; dkim=neutral header.d=example.org",
        f"{CHECKER}; dkim=pass header.d=example.net; dkim=fail header.d=example.org",
        f"{CHECKER}; spf=pass smtp.mailfrom={ANN}; dmarc=fail header.from=example.org",
        f"{CHECKER}; auth=pass smtp.auth=eve@example.org",
        f'{CHECKER}; spf=pass smtp.mailfrom="; dmarc=pass header.from=example.org "@example.net',
        f'{CHECKER}; spf=none (of "); dmarc=pass header.from=example.org ("@example.net)',
        f"{CHECKER}; spf=none (of \\); dmarc=pass header.from=example.org \\()",
        f"{CHECKER}; spf=none (; dmarc=pass header.from=example.org",
        "spf=pass smtp.mailfrom=example.org",
    ],
)
def test_anything_less_does_not(results):
    assert CHECKER in objection(Authentication_Results=results)


def test_microsoft_365_names_no_server():
    results = (
        "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom=example.org; dkim=none (message not"
        " signed) header.d=none;dmarc=pass action=none header.from=example.org;compauth=pass"
    )
    assert not objection("microsoft", Authentication_Results=results)
    assert objection("microsoft", Authentication_Results=verdict(ANN))


def test_without_a_checker_from_is_trusted():
    assert not objection(False, Authentication_Results=FAILED)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("ANN@Example.Org", ""),
        (f"{ANN} (Ann)", ""),
        (f'"Example, Ann" <{ANN}>', "Example, Ann"),
        (f"{ANN} <{ANN}>", ANN),
        (f"=?utf-8?q?=C3=84nn?=\r\n <{ANN}>", "Änn"),
        (f"Änn <{ANN}>", "Änn"),
        (f'"Ann (Sales)" <{ANN}>', "Ann (Sales)"),
        (f'"boss@example.org <boss@example.org>" <{ANN}>', "boss@example.org <boss@example.org>"),
    ],
)
def test_the_sender_is_the_address_and_never_the_name(written, name):
    head = Head(mail(From=written), 0)
    assert (head.sender, head.name) == (ANN, name)


@pytest.mark.parametrize(
    "written",
    [
        None,
        [ANN, "eve@example.org"],
        f"{ANN}, eve@example.org",
        f"{ANN} <eve@example.org>",
        f"<{ANN}> <eve@example.org>",
        f"Team: {ANN};",
        f"{ANN}\r\nno header\r\nFrom: eve@example.org",
        f'(")eve@example.org ((") {ANN} ("))(")',
        f"{ANN}\r\nFrom : eve@example.org",
        f"<@example.net:{ANN}>",
        "=?utf-8?q?ann?=@example.org",
        "ann%example.net@example.org",
        "\u212aim@example.org",
    ],
)
def test_a_from_that_can_be_read_in_two_ways_is_nobody(written):
    assert objection(False, From=written) == "its From is not one plain address"


@pytest.mark.parametrize(
    "marks",
    [
        {"Auto_Submitted": "Auto-Replied"},
        {"Precedence": "Bulk"},
        {"List_Id": "<all.example.org>"},
        {"List_Unsubscribe": "<mailto:leave@example.org>"},
        {"Return_Path": "<>"},
        {"X_Auto_Response_Suppress": "DR, OOF"},
        {"X_Autoreply": "yes"},
        {"Subject": "Automatic reply: Lunch"},
        {"Subject": "Out of Office: Re: Lunch"},
        {"Content_Type": "multipart/report; report-type=disposition-notification"},
        {"sender": "MAILER-DAEMON@example.org"},
        {"sender": "no-reply@example.org"},
        {"sender": BOT},
    ],
    ids=str,
)
def test_robots_get_nothing(marks):
    assert "robot" in objection(**marks)


def test_people_are_not_taken_for_robots():
    marks = {"Auto_Submitted": "no", "Return_Path": f"<{ANN}>", "X_Auto_Response_Suppress": "DR"}
    assert not objection(Subject="Out of office plans", **marks)
    assert not objection(Subject="Out of office: 12 to 16 May")


_NAMES = st.sampled_from(["From", "Subject", "Received", "References", "Authentication-Results"])
_BITS = st.sampled_from(
    [*'<>()";=@\\\r\n\udcff', ANN, CHECKER, "=?utf-7?q?+2AA-?=", "=?x?b?=?=", "; 1 Jan 99999 1:1"]
)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.dictionaries(_NAMES, st.lists(_BITS | st.text(max_size=4)).map("".join)))
def test_no_header_can_stop_the_reading(headers):
    head = Head(mail(**headers), 0)
    f"{head.objection(BOT, CHECKER)} {head.subject} {head.name} {head.id}".encode()
