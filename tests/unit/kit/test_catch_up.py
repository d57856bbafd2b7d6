"""Catch-up from one function that fetches a page."""

import pytest

from tests.fakes import chat_host
from turnkeeper import ChatClosed, Inbound, StoreUnavailable, TryLater
from turnkeeper_adapters.kit import CatchUp, Page, Sweep, catch_up

host = chat_host.host


class Scripted(CatchUp):
    """Answers each (stream, after) with a page or an error."""

    def __init__(self, host, pages):
        super().__init__(host)
        self.pages, self.asked = pages, []

    async def page(self, stream, after):
        self.asked.append((stream, after))
        if isinstance(page := self.pages[stream, after], Exception):
            raise page
        return page


def said(*texts):
    return [Inbound(id=text, chat="c", user="u", text=text) for text in texts]


def texts(host):
    return [message.text for message in host.messages]


THREE_PAGES = {
    ("a", None): Page(said("1", "2"), "2", more=True),
    ("a", "2"): Page([], "3", more=True),
    ("a", "3"): Page(said("4"), "4"),
}


async def test_pages_are_stored_in_order_and_an_empty_one_ends_nothing(host):
    await Scripted(host, THREE_PAGES).read("a")
    assert (texts(host), host.state, host.beats) == (["1", "2", "4"], {"after/a": "4"}, 3)


async def test_a_reading_that_was_cut_goes_on_from_the_stored_cursor(host):
    await Scripted(host, THREE_PAGES).read("a", most_pages=1)
    assert texts(host) == ["1", "2"]
    again = Scripted(host, THREE_PAGES)
    await again.read("a")
    assert again.asked == [("a", "2"), ("a", "3")]


async def test_no_cursor_moves_while_the_store_is_down(host):
    host.failure = StoreUnavailable("down")
    with pytest.raises(StoreUnavailable):
        await Scripted(host, THREE_PAGES).read("a")
    assert (host.state, host.beats) == ({}, 0)


@pytest.mark.parametrize("cursor", ["7", None])
async def test_a_page_that_gets_nowhere_is_not_asked_for_again_and_costs_no_write(host, cursor):
    host.state["after/a"], host.failure = "7", AssertionError("written")
    history = Scripted(host, {("a", "7"): Page([], cursor, more=True)})
    await history.read("a")
    assert (history.asked, host.beats) == ([("a", "7")], 1)


async def test_a_closed_stream_is_reported_and_an_outage_is_raised(host):
    history = Scripted(host, {("a", None): ChatClosed("removed"), ("b", None): TryLater("down")})
    await history.read("a")
    assert host.warnings == [("cannot catch up", {"chat": "a", "reason": "removed"})]
    with pytest.raises(TryLater):
        await history.read("b")


async def test_a_cursor_passes_a_thread_only_once_that_is_read(host):
    pages = {
        ("a", None): Page(said("parent"), "1", threads=[("a/1", "start")]),
        ("a/1", "start"): TryLater("down"),
    }
    with pytest.raises(TryLater):
        await Scripted(host, pages).read("a")
    assert (texts(host), host.state) == (["parent"], {})
    pages["a/1", "start"] = Page(said("reply"), "2")
    await Scripted(host, pages).read("a")
    assert (texts(host), host.state) == (["parent", "reply"], {"after/a": "1", "after/a/1": "2"})


class Swept(Scripted, Sweep):
    def __init__(self, host, pages, scope="bot"):
        Sweep.__init__(self, host, scope)
        self.pages, self.asked = pages, []


async def test_a_sweep_leaves_a_cursor_only_where_it_failed_and_reads_on_from_there(host):
    refusal = ChatClosed("not for the bot")
    pages = {
        ("a", "0"): Page(said("a1"), "1", more=True),
        ("a", "1"): refusal,
        ("b", "0"): Page(said("b1")),
    }
    sweep = Swept(host, pages)
    await sweep.sweep("abc", "ab", "0", {"all": "5"})
    sweep.beat()
    assert (texts(host), sweep.failing, host.beats) == (["a1", "b1"], {"a": refusal}, 0)
    assert host.state == {"all": "5", "behind:a:bot": "1"}

    await Swept(host, {}, "another bot").sweep("abc", "", "5", {})
    await Swept(host, {("a", "1"): Page(said("a2"))}).sweep("abc", "a", "5", {"all": "9"})
    assert (texts(host)[2:], host.state) == (["a2"], {"all": "9"})


async def test_only_a_short_rate_limit_is_waited_out_and_only_a_long_sweep_beats(host, monkeypatch):
    answers = [TryLater("", retry_after=0), "page", TryLater("", retry_after=60), "page"]

    async def call():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    monkeypatch.setattr(catch_up, "_QUIET_FOR", 600)
    assert (await Swept(host, {}).patiently(call), host.beats) == ("page", 0)
    with pytest.raises(TryLater):
        await Swept(host, {}).patiently(call)
    monkeypatch.setattr(catch_up, "_QUIET_FOR", -1)
    assert (await Swept(host, {}).patiently(call), host.beats) == ("page", 1)
