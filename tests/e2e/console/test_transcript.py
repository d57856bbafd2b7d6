"""The bounds and the order of the web chat's transcript."""

import pytest

from tests.fakes.chat_host import FakeChatHost
from turnkeeper import Button, Limits
from turnkeeper_adapters.chat.web.reading import in_reading_order, is_spent
from turnkeeper_adapters.chat.web.transcript import (
    KEPT_FOR,
    MAX_FILE,
    MOST_CHARACTERS,
    MOST_ENTRIES,
    Entry,
    Transcript,
)


def entry(id, at, kind="answer", text="hello", **fields):
    return Entry(id=id, chat="c1", kind=kind, at=at, text=text, **fields)


class ExpiringHost(FakeChatHost):
    async def remember(self, key, value, ttl=None):
        assert value is None or ttl == KEPT_FOR
        await super().remember(key, value, ttl)


@pytest.mark.parametrize(("length", "kept"), [(1, MOST_ENTRIES), (MOST_CHARACTERS // 4, 4)])
async def test_the_oldest_entries_make_room(length, kept):
    transcript = Transcript(ExpiringHost())
    for n in range(kept + 2):
        await transcript.add(entry(str(n), n, text="x" * length))
    assert [each.at for each in await transcript.read("c1")] == list(range(2, kept + 2))


async def test_files_make_room_for_newer_files_and_take_no_text_with_them():
    transcript = Transcript(ExpiringHost(limits=Limits(attachments=6)))
    await transcript.add(entry("text", 0))
    for n in range(1, 9):
        await transcript.add(entry(str(n), n, text="", files=("f",), data=bytes(MAX_FILE)))
    kept = await transcript.read("c1")
    assert [each.at for each in kept] == list(range(9))
    assert [each.at for each in kept if each.data] == list(range(3, 9))


async def test_the_longest_answer_evicts_neither_itself_nor_its_question():
    transcript = Transcript(ExpiringHost(limits=Limits(answer=3 * MOST_CHARACTERS)))
    await transcript.add(entry("m", 0, "user"))
    await transcript.add(entry("a", 1, text="x" * 3 * MOST_CHARACTERS))
    assert [each.id for each in await transcript.read("c1")] == ["m", "a"]


async def test_an_entry_of_the_first_release_is_read():
    host = ExpiringHost()
    host.state["bot:c1:a"] = (
        '{"id":"a","chat":"c1","kind":"answer","at":1.0,"text":"hello","reply_to":null,'
        '"buttons":[],"files":["f"],"data":"AP8="}'
    )
    assert await Transcript(host).read("c1") == [entry("a", 1, files=("f",), data=b"\x00\xff")]


async def test_a_repeated_send_leaves_an_edit_as_it_is():
    transcript = Transcript(ExpiringHost())
    await transcript.add(entry("p1", 1, "preview", "…"))
    await transcript.replace(entry("p1", 1, text="whole"))
    await transcript.add(entry("p1", 2, "preview", "…"))
    assert await transcript.read("c1") == [entry("p1", 1, text="whole")]


def test_a_message_that_was_recorded_late_stands_before_its_notice_and_answer():
    answer, notice = entry("a", 1, reply_to="m"), entry("n", 2, "notice", reply_to="m")
    message = entry("m", 3, "user")
    assert in_reading_order([answer, notice, message]) == [message, notice, answer]


def offer(*commands, at=2, kind="notice"):
    return entry("q", at, kind, reply_to="m", buttons=tuple(Button("", it) for it in commands))


@pytest.mark.parametrize("began", [1, 3])
def test_an_open_question_stands_below_its_turns_preview(began):
    preview, question = entry("p", began, "preview", reply_to="m"), offer("/approve 7f", "/deny 7f")
    assert in_reading_order([question, preview]) == [preview, question]
    press = entry("u", 4, "user", command="/deny 7f")
    assert in_reading_order([press, question, preview]) == [question, preview, press]


QUESTION, FAILURE = offer("/approve 7f", "/deny 7f"), offer("/retry 7f")
STOP = entry("s", 5, "user", "/stop")


@pytest.mark.parametrize(
    ("buttons", "others", "spent"),
    [
        (QUESTION, [entry("u", 3, "user", "Approve", command="/approve 7f")], True),
        (QUESTION, [entry("u", 3, "user", "/deny 7f")], True),
        (QUESTION, [entry("u", 3, "user", "/deny 00")], False),
        (QUESTION, [entry("n", 3, "notice", "I denied request 7f.", reply_to="m")], True),
        (QUESTION, [entry("a", 3, text="meanwhile", reply_to="m")], False),
        (QUESTION, [STOP], True),
        (FAILURE, [entry("u", 1, "user", command="/retry 7f")], False),
        (FAILURE, [entry("u", 3, "user", command="/retry 7f")], True),
        (FAILURE, [entry("u", 3, "user", command="/retry 7f"), STOP], False),
        (FAILURE, [entry("a", 3, reply_to="m"), STOP], True),
        (offer("/choose 7f 0", kind="answer"), [entry("u", 3, "user", "/choose 7f 0")], False),
    ],
)
def test_buttons_are_spent_by_what_came_later(buttons, others, spent):
    assert is_spent(buttons, [buttons, *others]) is spent
