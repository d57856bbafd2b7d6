"""`status`, `retry --all`, `stop` and `export`."""

import pytest

from tests.e2e.behaviours import NOTICES, held, refuse, reply
from turnkeeper.operator import chats


@pytest.fixture
def after_outage(start, agent):
    async def failed(*chats, **settings):
        agent.behaviour = refuse
        gateway = await start(**settings)
        for number, chat in enumerate(chats):
            await gateway.ask(f"m{number}", f"text {number}", chat)
        agent.behaviour = reply
        return gateway

    return failed


async def test_status_shows_an_outage_as_one_cause_and_retry_clears_it(
    turnkeeper, after_outage, replies, either_store
):
    gateway = await after_outage("a", "b", "a")
    status = await turnkeeper("status")
    for words in ("Failed: 3", "3 ✗ failed the agent answered HTTP 400 2 chats on api", "--all"):
        assert words in status.words
    assert len((await turnkeeper("status", "--json")).data["failed"]) == 3

    assert "Queued 3 turns" in (await turnkeeper("retry", "--all", "--since", "2h", "-y")).words
    await gateway.idle()
    assert sorted(replies.answers()) == [f"re: text {number}" for number in range(3)]
    assert "No turn is open or unanswered" in (await turnkeeper("status")).words
    assert "Nothing" in (await turnkeeper("retry", "--all")).words


async def test_retrying_all_asks_first_with_the_count(turnkeeper, after_outage):
    gateway = await after_outage("a", "b")
    await gateway.stop()
    declined = await turnkeeper("retry", "--all", stdin="n\n")
    assert (declined.code, "Retry 2 unanswered messages?" in declined.err) == (1, True)
    assert (await turnkeeper("retry", "--all", "--json", "--since", "0")).data["matched"] == 0
    assert "Queued 2 turns" in (await turnkeeper("retry", "--all", stdin="y\n")).words

    again = (await turnkeeper("retry", "--all", "--json", "--yes")).data
    assert (again["retried"], again["duplicates"]) == (0, 2)
    assert "A retry is queued" in (await turnkeeper("why", "m0")).words


async def test_more_retries_than_a_chats_queue_takes_wait_for_room(
    turnkeeper, after_outage, replies
):
    gateway = await after_outage(*"a" * 7, turns={"max_queued": 2})
    await gateway.stop()
    result = await turnkeeper("retry", "--all", "--yes")
    assert (result.code, "Skipped 5, such as api//a/m2" in result.words) == (1, True)

    await gateway.start()
    assert (await turnkeeper("retry", "--all", "--yes")).code == 0
    await gateway.idle()
    assert replies.answers() == [f"re: text {number}" for number in range(7)]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ([], "either an ID or --all"),
        (["m1", "--all"], "either an ID or --all"),
        (["m1", "--since", "1h"], "go with --all"),
        (["--all", "--since", "yesterday"], "write a duration"),
        (["--all", "--adapter", "apy"], 'did you mean "api"'),
    ],
)
async def test_retry_says_what_is_wrong_with_its_arguments(turnkeeper, start, words, error):
    await start()
    result = await turnkeeper("retry", *words)
    assert (result.code > 0, error in result.words) == (True, True)


async def test_why_leads_from_a_queued_message_to_stopping_what_holds_it_up(
    turnkeeper, start, agent, replies
):
    agent.behaviour = held
    gateway = await start()
    await gateway.post("m1")
    await gateway.post("m2", "behind")
    await agent.until(lambda: agent.running)
    agent.behaviour = reply

    assert "turnkeeper why api//c1/m1" in (await turnkeeper("why", "m2")).words
    ahead = (await turnkeeper("why", "api//c1/m1")).words
    for words in ("last sign", "deadline in 9 min", "turnkeeper stop api//c1/m1"):
        assert words in ahead
    assert "api//c1/m2" in (await turnkeeper("stop", "c1")).out
    assert (await turnkeeper("stop", "api//c1/m1")).code == 0

    assert await gateway.outcome("m2") == "answered"
    assert replies.requests[0]["text"] == NOTICES["stopped_by_operator"]
    assert "ended already" in (await turnkeeper("stop", "m1")).err
    found = (await turnkeeper("why", "c1", "--outcome", "stopped", "--json")).data
    assert [each["message_id"] for each in found] == ["m1"]


async def test_export_lists_chats_and_prints_one_as_text_or_json(
    turnkeeper, start, either_store, monkeypatch
):
    monkeypatch.setattr(chats, "AT_ONCE", 1)
    gateway = await start()
    forged = "hi\x1b[2J\n2026-01-01 00:00:00 UTC  operator"
    await gateway.ask("m1", forged, "-100")
    await gateway.ask("m2", "second", "-100")
    await gateway.stop()

    assert "turnkeeper export api -100" in (await turnkeeper("export")).out
    lines = (await turnkeeper("export", "api", "-100", "--json")).data
    assert [each["text"] for each in lines] == [forged, f"re: {forged}", "second", "re: second"]
    text = (await turnkeeper("export", "api", "-100")).out
    headings = [line.split("  ")[1] for line in text.splitlines() if line[:1].strip()]
    assert (headings, "\x1b" in text) == (["u1 (user)", "agent"] * 2, False)
    assert (await turnkeeper("export", "api", "nobody")).code == 1


async def test_why_shows_the_tokens_of_a_repeat_apart(turnkeeper, start, agent):
    async def spends(call):
        await call.stream({"type": "usage", "input_tokens": 1200, "output_tokens": 30})
        await call.stream(*ending)

    agent.behaviour, ending = spends, [{"type": "error", "message": "no"}]
    gateway = await start()
    assert (await gateway.ask("m1"))[0] == "failed"
    ending = [{"type": "text", "text": "yes"}, {"type": "done"}]
    await turnkeeper("retry", "m1")
    await gateway.idle()

    lines = "2,400 in, 60 out attempt 1: 1,200 in, 30 out attempt 1, a repeat: 1,200 in, 30 out"
    assert f"tokens {lines}" in (await turnkeeper("why", "m1")).words
