"""The odd and broken mails that CPython tests its own parser with, through a real mailbox."""

import re

import pytest

from tests.fakes.email.mails import head
from tests.real.programs.debian import debian_tree
from turnkeeper import is_blank

_ABOUT_THE_SENDER = re.compile(rb"(?im)^(?!content-|subject:|mime-)\S.*\n(?:[ \t].*\n)*")


@pytest.mark.slow
async def test_each_is_answered_and_none_is_a_blank_prompt(desk, driver):
    files = sorted(debian_tree("python-tests", "libpython3.11-testsuite").rglob("msg_*.txt"))
    assert len(files) > 40
    await desk.start(most_in_a_row=0)
    for file in files:
        top, _, body = file.read_bytes().replace(b"\r\n", b"\n").partition(b"\n\n")
        top = _ABOUT_THE_SENDER.sub(b"", top + b"\n").replace(b"/report", b"/mixed")
        await driver.deliver(head() + top + b"\n" + body)
    texts = await desk.texts(len(files))
    assert len([text for text in texts if not text.startswith("got")]) == 1  # msg_18 is empty.
    assert not [
        it for it in desk.requests if is_blank(it.text) and not (it.attachments or it.context)
    ]
