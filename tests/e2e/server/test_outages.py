"""Clearing up after an outage, over the admin API."""

import asyncio
from collections import Counter

import pytest

from tests.e2e.behaviours import NOTICES, held, refuse, reply
from turnkeeper.operator import unanswered


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(unanswered, "AT_ONCE", 3)


async def fail(gateway, agent, *chats):
    """One message for each, which is named by its chat and its number."""
    agent.behaviour = refuse
    for number, chat in enumerate(chats):
        assert (await gateway.ask(f"{chat}{number}", f"{chat}{number}", chat))[0] == "failed"
    agent.calls.clear()


async def retry_all(gateway, **wanted):
    total, body = Counter(), {"all": True, **wanted}
    while True:
        done = (await gateway.admin("POST", "/retries", json=body)).data
        total.update(retried=done["retried"], skipped=len(done["skipped"]))
        if done["next"] is None:
            return total
        body["after"] = done["next"]


async def listed(gateway, **query):
    return (await gateway.admin("GET", "/messages", params=query)).data


def prompts(agent):
    return [each["text"] for each in agent.requests]


async def test_what_went_unanswered_is_counted_listed_and_grouped_by_cause(
    either_store, embed, agent, telegram
):
    gateway = await embed()
    await fail(gateway, agent, "a", "a", "b", "c")
    agent.behaviour = reply
    telegram.fail("sendMessage", 403)
    assert await gateway.outcome(telegram.user_says(7, "hello").id) == "undeliverable"

    turns = (await gateway.health())["turns"]
    assert (turns["failed"], turns["undeliverable"], turns["parked"]) == (4, 1, 0)
    page = await listed(gateway, state="failed", limit=2, offset=1)
    assert [each["message_id"] for each in page["items"]] == ["a1", "b2"]
    assert (page["total"], page["next_offset"], page["items"][0]["can_retry"]) == (4, 3, True)
    groups = (await gateway.admin("GET", "/unanswered")).data["groups"]
    assert [(it["state"], it["count"], it["chats"]) for it in groups] == [
        ("failed", 4, 3),
        ("undeliverable", 1, 1),
    ]
    assert "400" in groups[0]["reason"]
    assert groups[0]["first_at"] < groups[0]["last_at"] < groups[1]["first_at"]


async def test_all_are_retried_oldest_first(either_store, embed, agent):
    gateway = await embed(turns={"max_concurrent": 1})
    await fail(gateway, agent, *"aaaaaaa")
    agent.behaviour = reply
    assert (await retry_all(gateway))["retried"] == 7

    await gateway.idle()
    assert prompts(agent) == [f"a{number}" for number in range(7)]
    assert (await gateway.health())["turns"]["failed"] == 0


@pytest.mark.parametrize("behaviour", [reply, refuse])
async def test_two_operators_at_once_run_each_turn_once(either_store, embed, agent, behaviour):
    gateway = await embed()
    await fail(gateway, agent, *"abcabcabcdd")
    agent.behaviour = behaviour
    looked = await gateway.admin("POST", "/retries", json={"all": True, "dry_run": True})
    assert (looked.data["matched"], agent.calls) == (11, [])

    until = looked.data["until"]
    both = await asyncio.gather(*(retry_all(gateway, until=until) for _ in range(2)))
    await gateway.idle()
    assert sum(each["retried"] for each in both) == 11
    assert sorted(Counter(prompts(agent)).values()) == [1] * 11


async def test_a_retry_of_all_does_not_meet_its_own_failures(either_store, embed, agent):
    gateway = await embed()
    await fail(gateway, agent, *"abcd")
    first = (await gateway.admin("POST", "/retries", json={"all": True})).data
    await gateway.idle()
    assert (await retry_all(gateway, after=first["next"]))["retried"] == 1
    await gateway.idle()
    assert sorted(prompts(agent)) == ["a0", "b1", "c2", "d3"]


async def test_a_filter_picks_by_time_state_adapter_and_reason(embed, agent):
    gateway = await embed()
    await fail(gateway, agent, *"abcd")
    ends = [each["ended_at"] for each in (await listed(gateway, state="failed"))["items"]]
    [group] = (await gateway.admin("GET", "/unanswered")).data["groups"]

    async def matched(**wanted):
        body = {"all": True, "dry_run": True, **wanted}
        return (await gateway.admin("POST", "/retries", json=body)).data["matched"]

    assert await matched(since=ends[1]) + await matched(until=ends[1]) == 4
    assert [await matched(since=at) for at in (ends[0] - 60, ends[3] + 60)] == [4, 0]
    assert await matched(adapter="api", state="failed", reason=group["reason"]) == 4
    for other in ({"adapter": "other"}, {"state": "parked"}, {"reason": "other"}):
        assert await matched(**other) == 0


@pytest.mark.parametrize(
    "body",
    [{}, {"all": False}, {"key": "k", "all": True}, {"key": "k", "dry_run": True}]
    + [{"all": True, **it} for it in ({"after": "x"}, {"state": "queued"}, {"since": 1e300})],
)
async def test_a_retry_that_is_unclear_is_refused(embed, body):
    answer = await (await embed()).admin("POST", "/retries", json=body)
    assert (answer.status, bool(answer.data["error"])) == (400, True)


async def test_a_merged_turn_runs_again_as_one(either_store, embed, agent):
    agent.behaviour = held
    gateway = await embed(turns={"when_busy": "collect"})
    await gateway.post("first")
    await agent.until(lambda: agent.running)
    await gateway.post("m1", "one")
    await gateway.post("m2", "two")
    agent.behaviour = refuse
    agent.release()
    assert await gateway.outcome("m1") == "failed"
    agent.behaviour = reply
    assert (await retry_all(gateway))["retried"] == 1

    await gateway.idle()
    assert prompts(agent)[2:] == prompts(agent)[1:2]
    assert [await gateway.outcome(name) for name in ("m1", "m2")] == ["answered"] * 2


async def test_a_merged_turns_answer_is_sent_again_once(either_store, embed, agent, telegram):
    telegram.fail("sendMessage", 403)
    gateway = await embed(turns={"when_busy": "collect"})
    await gateway.stop()
    sent = [telegram.user_says(7, text) for text in ("one", "two")]
    await gateway.start()
    assert await gateway.outcome(sent[0].id) == "undeliverable"
    assert (await retry_all(gateway))["retried"] == 1

    await gateway.idle()
    assert (len(telegram.texts(7)), len(agent.calls)) == (1, 1)
    assert [await gateway.outcome(each.id) for each in sent] == ["answered"] * 2


async def test_a_stuck_turn_is_stopped_and_its_chat_goes_on(either_store, embed, agent, replies):
    agent.behaviour = held
    gateway = await embed()
    await gateway.post("m1")
    await gateway.post("m2", "behind")
    [call] = await agent.until(lambda: agent.running)
    [behind] = (await listed(gateway, state="queued"))["items"]
    agent.behaviour = reply

    stopped = await gateway.admin("POST", "/stops", json={"key": behind["waiting"]["behind"]})
    assert (stopped.status, stopped.data["action"]) == (202, "stop")
    assert (await gateway.outcome("m1"), await gateway.outcome("m2")) == ("stopped", "answered")
    assert [each["text"] for each in replies.requests] == [
        NOTICES["stopped_by_operator"],
        "re: behind",
    ]
    await agent.until(lambda: call.disconnected)
    late = await gateway.admin("POST", "/stops", json={"key": behind["key"]})
    assert (late.status, late.data) == (409, {"error": "it has ended already, as answered"})


async def test_a_dismissed_turn_leaves_the_list_and_can_still_be_retried_by_its_key(
    either_store, embed, agent
):
    gateway = await embed()
    await fail(gateway, agent, "a", "b")
    body = {"key": (await listed(gateway, state="failed"))["items"][0]["key"]}
    assert (await gateway.admin("POST", "/stops", json=body)).data["action"] == "dismiss"
    await gateway.health(lambda report: report["turns"]["failed"] == 1)
    assert (await gateway.admin("POST", "/stops", json=body)).data["status"] == "duplicate"
    [found] = (await listed(gateway, q="a0"))["items"]
    assert (found["outcome"], found["is_dismissed"], found["can_stop"]) == ("failed", True, False)

    agent.behaviour = reply
    await retry_all(gateway)
    await gateway.idle()
    await gateway.admin("POST", "/retries", json=body)
    await gateway.idle()
    assert prompts(agent) == ["b1", "a0"]


async def test_a_retry_shows_as_queued_until_the_chat_stops_it(embed, agent):
    async def is_queued():
        return (await listed(gateway, state="failed"))["items"][0]["is_retry_queued"]

    gateway = await embed()
    await fail(gateway, agent, "a")
    agent.behaviour = held
    await gateway.post("busy", chat="a")
    assert not await is_queued()
    await retry_all(gateway)
    assert await is_queued()
    await gateway.ask("stop", "/stop", "a")
    assert not await is_queued()


async def test_a_failure_is_found_behind_newer_messages(either_store, embed, agent):
    gateway = await embed()
    await fail(gateway, agent, "a")
    agent.behaviour = reply
    for number in range(5):
        await gateway.ask(f"m{number}", chat="a")

    for outcome in ("failed", "unanswered"):
        page = await listed(gateway, q="user:u1", outcome=outcome, limit=1)
        assert ([it["message_id"] for it in page["items"]], page["next_offset"]) == (["a0"], None)
    assert (await listed(gateway, q="user:u1", outcome="open"))["items"] == []
