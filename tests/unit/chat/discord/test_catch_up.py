"""What is read from history when Discord no longer has the session."""

import asyncio

import pytest

from tests.fakes.discord.world import now


@pytest.fixture
def outage(fake, world, listening, heard):
    """Runs once, hearing "before" in each of these channels, and lets the session expire."""

    async def outage(*channels):
        async with listening():
            for channel in (*channels, world.channel()):
                world.say(channel, f"before {channel['id']}")
                await heard(f"before {channel['id']}")
        fake.gateway.expire_sessions()
        fake.calls.clear()

    return outage


def news(texts):
    return [text for text in texts if not text.startswith("before")]


async def test_a_first_start_reads_no_history(world, listening, heard):
    channel, dm = world.channel(), world.dm()
    for place in (channel, world.thread(channel), dm):
        world.say(place, "old")
    world.tick()
    async with listening():
        world.say(channel, "new")
        world.say(dm, "newer")
        assert await heard("newer") == ["new", "newer"]


async def test_every_kind_of_channel_is_read_in_order_and_past_one_page(
    world, host, outage, listening
):
    dm, channel, quiet = world.dm(), world.channel(), world.channel()
    archived = world.thread(channel)
    await outage(dm, channel, archived)
    places = [dm, channel, archived, quiet, world.thread(channel)]
    written = {p["id"]: [world.say(p, "missed")["id"] for _ in range(130)] for p in places}
    archived["thread_metadata"]["archived"] = True
    host.items.clear()
    async with listening():
        await host.until(lambda: len(host.messages) == 5 * 130)
    for place, ids in written.items():
        assert [m.id for m in host.messages if (m.thread or m.chat) == place] == ids
    assert {(m.chat, m.in_group) for m in host.messages} == {
        (dm["id"], False),
        (channel["id"], True),
        (quiet["id"], True),
    }


async def test_a_live_message_waits_for_those_missed_in_its_channel(
    world, outage, listening, heard
):
    await outage()
    unknown = world.dm()
    world.say(unknown, "missed")
    async with listening():
        world.say(unknown, "live")
        assert news(await heard("live")) == ["missed", "live"]


async def test_a_live_message_moves_no_cursor_past_a_gap_even_across_a_restart(
    fake, world, outage, listening, heard
):
    dm = world.dm()
    await outage(dm)
    world.say(dm, "missed")
    broken = fake.answer("history", b"Bad Gateway", 502, times=None)
    async with listening():
        world.say(dm, "live")
        await heard("live")
    broken.release()
    async with listening():
        assert news(await heard("missed")) == ["live", "missed"]


async def test_a_channel_with_nothing_new_costs_no_request(fake, world, outage, listening, heard):
    dm, channel = world.dm(), world.channel()
    await outage(dm, channel)
    world.say(dm, "missed")
    async with listening():
        await heard("missed")
        world.say(channel, "live")
        await heard("live")
    assert channel["id"] not in [call["channel"] for call in fake.calls_to("history")]


async def test_channels_that_are_closed_or_gone_hold_up_no_other(
    fake, world, host, outage, listening, heard
):
    dm, closed, gone = world.dm(), world.channel(), world.channel()
    await outage(dm, closed, gone)
    world.say(closed, "said without the bot")
    fake.closed.add(closed["id"])
    del world.channels[gone["id"]]
    world.say(dm, "missed")
    async with listening():
        await heard("missed")
        await host.until(lambda: "behind" not in repr(host.state))
    assert not [value for key, value in host.state.items() if gone["id"] in key and value]

    fake.closed.clear()
    fake.gateway.expire_sessions()
    world.say(closed, "said to the bot")
    async with listening():
        assert news(await heard("said to the bot")) == ["missed", "said to the bot"]


async def test_a_message_that_was_deleted_meanwhile_is_not_taken_for_a_missing_permission(
    fake, world, host, outage, listening
):
    channel = world.channel()
    await outage(channel)
    host.items.clear()
    deleted = world.say(channel, "never mind")
    del world.messages[channel["id"]][deleted["id"]]
    async with listening():
        await fake.until(lambda: fake.calls_to("message"))
        await host.until(lambda: "behind" not in repr(host.state))
    assert not host.items


async def test_nothing_is_read_from_before_the_bot_joined_a_server(world, outage, listening, heard):
    await outage()
    channel = world.channel()
    world.say(channel, "too early")
    await asyncio.sleep(0.002)  # An id tells the time in milliseconds.
    world.joined_at = now()
    await asyncio.sleep(0.002)
    world.say(channel, "welcome")
    async with listening():
        assert news(await heard("welcome")) == ["welcome"]


async def test_another_bots_token_starts_afresh(fake, world, outage, listening, heard):
    await outage(world.dm())
    world.bot = world.user("another", bot=True)
    async with listening():
        world.say(world.channel(), "hello")
        await heard("hello")
    assert not fake.gateway.sent(6)
    assert not fake.calls_to("history")
