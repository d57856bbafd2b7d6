"""Messages that Slack has stopped repeating are found in history."""

import asyncio

import pytest

from tests.fakes.slack import BOT, BOT_TOKEN
from tests.unit.chat.slack.support import MENTION, both_ways
from turnkeeper import Edited, PlatformError
from turnkeeper.testing import eventually
from turnkeeper_adapters.chat.slack import cursors, receiving


@pytest.fixture
def missed(slack, ann):
    def write(channel, text, thread=None):
        slack.deliveries.losing = True
        ts = slack.workspace.write(channel, ann, text, thread)
        slack.deliveries.losing = False
        return ts

    return write


@pytest.fixture
def before_outage(slack, app, ann):
    async def write(channel, text):
        await app.start()
        ts = slack.workspace.write(channel, ann, text)
        await slack.settled()
        await app.stop()
        return ts

    return write


def key(channel):
    return f"read/{BOT}/{channel}"


async def test_a_first_start_reads_no_history(slack, app, dm, ann, missed):
    missed(dm, "old")
    slack.workspace.write(dm, ann, "queued")
    await app.start()
    await slack.settled()
    assert app.texts == ["queued"]
    assert not slack.calls_to("conversations.history")


@both_ways
async def test_pages_of_missed_messages_come_in_order_before_a_live_one(
    slack, app, dm, ann, missed, before_outage
):
    await before_outage(dm, "before")
    texts = [f"missed {n}" for n in range(7)]
    for text in texts:
        missed(dm, text)
    slack.methods.page_size = 3
    slack.workspace.write(dm, ann, "live")
    await app.start()
    await slack.settled()
    assert app.texts == ["before", *texts, "live"]


@both_ways
async def test_active_threads_and_those_begun_meanwhile_are_read(
    app, channel, missed, before_outage
):
    active = await before_outage(channel, f"{MENTION} before")
    missed(channel, "in the active thread", active)
    begun = missed(channel, "chatter")
    missed(channel, f"{MENTION} in the new thread", begun)
    await app.start()
    assert (await app.heard("in the active thread")).thread == active
    assert (await app.heard("in the new thread")).thread == begun


@pytest.mark.parametrize("way", ["events"])
async def test_a_replica_that_only_serves_keeps_the_order_too(
    slack, app, channel, ann, missed, before_outage
):
    await before_outage(channel, "before")
    thread = missed(channel, f"{MENTION} question")
    slack.workspace.write(channel, ann, "follow-up", thread)
    await app.start(listen=False)
    await slack.settled()
    assert app.texts == ["before", "question", "follow-up"]


@both_ways
async def test_a_live_message_moves_no_cursor_past_a_gap(
    slack, app, host, dm, ann, missed, before_outage
):
    await before_outage(dm, "before")
    missed(dm, "missed")
    outage = slack.refuse("conversations.history", "missing_scope", times=None)
    slack.workspace.write(dm, ann, "live")
    await app.start()
    await slack.settled()
    await host.until(lambda: host.warnings)
    await app.stop()
    outage.release()
    await app.start()
    await app.heard("missed")
    assert app.texts == ["before", "live", "missed"]


@both_ways
async def test_an_event_lost_while_running_is_found_by_a_recheck(slack, app, host, dm, ann, missed):
    await app.start(recheck=0.05)
    slack.workspace.write(dm, ann, "before")
    await slack.settled()
    lost = missed(dm, "lost")
    await host.until(lambda: host.state[key(dm)] == lost)
    assert app.texts == ["before", "lost"]


async def test_a_rate_limit_between_pages_is_waited_out(slack, app, dm, missed, before_outage):
    await before_outage(dm, "before")
    missed(dm, "one")
    missed(dm, "two")
    slack.methods.page_size = 1
    slack.throttle("conversations.history", 0, skip=1)
    await app.start()
    await app.heard("two")
    assert app.texts == ["before", "one", "two"]
    assert len(slack.calls_to("conversations.history")) == 3


async def test_an_edit_that_was_missed_is_found_with_its_message(
    slack, app, host, dm, ann, before_outage
):
    await before_outage(dm, "before")
    host.state[key(dm)], ts = slack.workspace.new_ts(), slack.workspace.write(dm, ann, "order 17")
    slack.workspace.edit(dm, ts, "order 18")
    slack.deliveries.give_up()
    await app.start()
    await host.until(lambda: isinstance(host.items[-1], Edited))
    assert (host.items[-1].message.id, host.items[-1].message.text) == (ts, "order 18")


async def test_a_new_connection_reads_few_histories_at_once(slack, app, host, dm, ann, monkeypatch):
    pausing, sleep = asyncio.Event(), asyncio.sleep

    async def long_pause(seconds):
        if seconds == receiving._HURRIED_PAUSE:
            pausing.set()
            seconds = 600
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", long_pause)
    channels = [slack.workspace.conversation() for _ in range(200)]
    host.state |= {key(channel): slack.workspace.new_ts() for channel in channels}
    await app.start()
    await asyncio.wait_for(pausing.wait(), 30)
    slack.workspace.write(dm, ann, "live")
    await slack.settled()
    read = [call["channel"] for call in slack.calls_to("conversations.history")]
    assert (read, app.texts) == (channels[:-11:-1], ["live"])


async def test_a_live_message_does_not_wait_for_history_that_is_rate_limited(
    slack, app, dm, ann, before_outage
):
    await before_outage(dm, "before")
    limit = slack.throttle("conversations.history", 100, times=None)
    await app.start()
    await eventually(lambda: app.adapter._receiver._limited_until, "the limit to be noticed")
    slack.workspace.write(dm, ann, "live")
    await slack.settled()
    assert (app.texts, limit.hits) == (["before", "live"], 1)


async def test_a_long_backlog_keeps_its_newest_and_is_reported(
    slack, app, host, dm, missed, before_outage
):
    await before_outage(dm, "before")
    for n in range(8):
        missed(dm, str(n))
    slack.methods.page_size = 1
    await app.start()
    await app.heard("7")
    assert app.texts == ["before", *"34567"]
    assert host.warnings == [("too many messages to catch up on", {"chat": dm})]


async def test_what_is_older_than_catch_up_is_left(slack, app, host, dm, ann, missed):
    host.state[key(dm)] = "1000000000.000000"
    old = {"type": "message", "user": ann, "text": "old", "ts": "1000000001.000000"}
    slack.workspace.conversations[dm].messages[old["ts"]] = old
    missed(dm, "recent")
    await app.start()
    await app.heard("recent")
    assert app.texts == ["recent"]


async def test_cursors_are_bounded_and_those_of_lost_channels_dropped(
    slack, app, host, monkeypatch
):
    monkeypatch.setattr(cursors, "MOST_CURSORS", 3)
    channels = [slack.workspace.conversation() for _ in range(3)] + ["C0GONE"]
    host.state |= {key(channel): slack.workspace.new_ts() for channel in channels}
    host.state["read/U0ANOTHERBOT/C1"] = "1.000000"
    await app.start()
    await slack.until(lambda: len(slack.calls_to("conversations.history")) == 3)
    assert set(host.state) == {*map(key, channels[1:3]), "read/U0ANOTHERBOT/C1"}


async def test_a_thread_that_vanishes_does_not_cost_its_channel_the_cursor(
    slack, app, host, channel, missed, before_outage
):
    await before_outage(channel, "before")
    missed(channel, "reply", missed(channel, "parent"))
    slack.refuse("conversations.replies", "thread_not_found")
    await app.start(recheck=0.05)
    await app.heard("reply")
    assert len(host.warnings) == 1


async def test_every_cursor_expires(app, host, channel, before_outage, monkeypatch):
    days, remember = [], host.remember

    async def recording(key, value, ttl=None):
        days.append(ttl / 86400)
        await remember(key, value, ttl)

    monkeypatch.setattr(host, "remember", recording)
    await before_outage(channel, f"{MENTION} hi")
    assert set(days) == {7, 30}


@both_ways
async def test_a_token_revoked_in_a_quiet_hour_is_noticed(slack, app, dm, before_outage):
    await before_outage(dm, "before")
    await app.start(recheck=0.05)
    slack.revoked = {BOT_TOKEN}
    with pytest.raises(PlatformError, match="check bot_token"):
        await app.listening
