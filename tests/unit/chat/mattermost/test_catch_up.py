"""What was written while no socket was read."""

import asyncio

import pytest

from turnkeeper import Deleted, Edited, StoreUnavailable, TryLater

MINUTE = 60_000


@pytest.fixture
async def dm(world, catch_up):
    """A direct channel, after the gateway's first run."""
    channel = world.dm()
    await catch_up()
    return channel


def numbered(world, channel, count, *, together=1):
    """Posts, so many in each millisecond. Returns their texts in the order that they are listed."""
    times = [world.now() for _ in range(0, count, together)]
    for n in range(count):
        world.say(channel, str(n), at=times[n // together])
    return [post["message"] for post in world.visible(channel["id"])][-count:]


@pytest.mark.parametrize("ahead", [0, 60 * MINUTE, -60 * MINUTE])
async def test_only_what_follows_the_first_start_is_read_by_the_servers_clock(
    world, catch_up, ahead
):
    world.ahead = ahead
    world.say(channel := world.dm(), "old")
    assert await catch_up() == []
    world.say(channel, "new")
    assert await catch_up() == ["new"]


async def test_a_bot_in_no_channel_starts_and_finds_a_dm_opened_while_down(world, host, catch_up):
    await catch_up()
    world.say(world.dm(), "hello")
    assert await catch_up() == ["hello"]
    assert not host.messages[0].in_group


async def test_replies_come_in_order_and_an_old_root_is_only_quoted(fake, world, host, catch_up):
    root = world.say(channel := world.dm(), "old root")
    await catch_up()
    world.say(channel, "one", root=root)
    world.say(channel, "two")
    world.say(channel, "three", root=root)
    assert await catch_up() == ["one", "two", "three"]
    assert [message.thread for message in host.messages] == [root["id"], None, root["id"]]
    assert [quote.text for quote in host.messages[0].context] == ["old root"]
    assert not fake.calls_to("post")


@pytest.mark.parametrize("backlog", [3, 1100])
async def test_what_came_before_the_bot_joined_is_left_alone(world, dm, catch_up, backlog):
    channel = world.channel(with_bot=False)
    numbered(world, channel, backlog)
    world.add_bot(channel)
    world.say(channel, "welcome")
    world.say(channel, "no join", props={"addedUserId": world.bot["id"]})
    assert await catch_up() == ["welcome", "no join"]


async def test_channels_with_no_news_cost_no_request(fake, world, dm, listening, pulse, catch_up):
    async with listening():
        for _ in range(20):
            world.say(world.dm(), "live")
        world.ahead += MINUTE
        await pulse()
    world.say(dm, "news")
    assert (await catch_up())[20:] == ["news"]
    assert [call["channel"] for call in fake.calls_to("history")] == [dm["id"]]


@pytest.mark.parametrize("together", [1, 7])
async def test_a_backlog_past_the_limit_of_since_comes_whole_and_in_order(
    world, host, dm, catch_up, together
):
    expected = numbered(world, dm, 1100, together=together)
    assert await catch_up() == expected
    assert not [key for key in host.state if key.startswith("behind")]


@pytest.mark.parametrize("anchor", ["stays", "deleted", "erased"])
async def test_a_backlog_goes_on_after_a_crash(fake, world, host, boot, dm, catch_up, anchor):
    expected = numbered(world, dm, 1100)
    held = fake.hold("history", skip=2, when=lambda params: "after" in params)
    listener = asyncio.create_task(boot().listen())
    await held.reached()
    listener.cancel()
    await asyncio.gather(listener, return_exceptions=True)
    assert 100 < len(host.messages) < 400
    post = world.posts[fake.calls_to("history")[-1]["after"]]
    if anchor == "deleted":
        world.delete(post)
    elif anchor == "erased":
        del world.posts[post["id"]]
    assert await catch_up() == expected


async def test_many_edits_hide_no_post_and_end_the_reading(world, dm, catch_up):
    world.say(dm, "before")
    preview = world.say(dm, "…", author=world.bot)
    for n in range(1100):
        world.edit(preview, str(n))
    world.say(dm, "after")
    assert await catch_up() == ["before", "after"]


async def test_a_list_that_is_too_slow_or_comes_back_empty_is_paged(fake, world, dm, catch_up):
    def is_since(params):
        return "since" in params

    world.say(dm, "one")
    fake.answer("history", b"Gateway Timeout", 504, when=is_since)
    assert await catch_up() == ["one"]
    world.say(dm, "two")
    fake.answer("history", {"order": [], "posts": {}}, when=is_since)
    assert await catch_up() == ["one", "two"]


async def test_a_page_that_begins_among_posts_of_one_time_loses_none(fake, world, dm, catch_up):
    expected = numbered(world, dm, 103, together=7)
    fake.answer("history", b"Gateway Timeout", 504)
    assert await catch_up() == expected


async def test_edits_and_deletions_while_down_are_passed_on(world, host, dm, listening, heard):
    async with listening():
        edited, deleted = world.say(dm, "helo"), world.say(dm, "oops")
        await heard("oops")
    world.edit(edited, "hello")
    world.delete(deleted)
    world.delete(world.say(dm, "never seen"))
    async with listening():
        edit, deletion, _ = host.items[2:]
    assert isinstance(edit, Edited)
    assert (edit.message.id, edit.message.text) == (edited["id"], "hello")
    assert deletion == Deleted(id=deleted["id"], chat=dm["id"], scope=world.bot["id"])


async def test_a_post_that_was_saved_after_a_later_one_is_found(
    world, dm, listening, pulse, catch_up
):
    async with listening():
        began = world.now()
        world.say(dm, "quick")
        await pulse()
    world.say(dm, "slow", at=began)
    assert await catch_up() == ["quick", "slow"]


async def test_after_weeks_nothing_comes_again_that_the_store_has_forgotten(
    world, host, dm, listening, heard, catch_up
):
    async with listening(heartbeat=30):
        world.say(dm, "answered")
        await heard("answered")
    host._keys.clear()
    world.ahead += 20 * 24 * 60 * MINUTE
    world.say(dm, "waiting")
    assert await catch_up() == ["answered", "waiting"]


async def test_a_gap_in_the_sequence_is_closed_however_late_it_shows(
    fake, world, dm, listening, pulse, heard
):
    async with listening():
        fake.sockets.losing = True
        world.say(dm, "lost")
        fake.sockets.losing = False
        world.ahead += MINUTE
        await pulse()
        world.say(dm, "next")
        assert await heard("next") == ["lost", "next"]


async def test_a_post_that_the_store_refused_comes_again(fake, world, host, boot, dm, catch_up):
    listener, caught_up = asyncio.create_task(boot(heartbeat=30).listen()), host.beats + 1
    await host.until(lambda: host.beats >= caught_up)
    host.failure = StoreUnavailable("gone")
    world.say(dm, "kept")
    with pytest.raises(StoreUnavailable):
        await listener
    host.failure = None
    world.ahead += MINUTE
    assert await catch_up() == ["kept"]


async def test_a_refused_channel_is_reported_and_holds_up_only_itself(
    fake, world, host, boot, dm, heard, catch_up
):
    world.say(closed := world.channel(), "missed")
    world.say(dm, "elsewhere")
    fake.denied["read"].add(closed["id"])
    world.ahead += MINUTE
    beats, caught_up = host.beats, fake.sockets.pings + 2

    async def listen_until_heard():
        while len(host.messages) < 2:
            with pytest.raises(TryLater, match=f"{closed['id']}.*403.*let the bot read"):
                await boot(heartbeat=0.2).listen()

    listener = asyncio.create_task(listen_until_heard())
    await fake.until(lambda: fake.sockets.pings >= caught_up)
    world.say(closed, "live")
    world.say(dm, "live elsewhere")
    await listener
    assert host.beats == beats
    assert await heard("elsewhere") == ["elsewhere", "live elsewhere"]
    world.ahead += MINUTE
    fake.denied["read"].clear()
    assert (await catch_up())[2:] == ["missed", "live"]


async def test_a_failing_channel_is_forgotten_once_the_bot_has_left(
    fake, world, host, boot, dm, catch_up
):
    world.say(closed := world.channel(), "missed")
    fake.answer("history", b"Bad Gateway", 502, times=None)
    with pytest.raises(TryLater, match="502"):
        await boot().listen()
    world.members[closed["id"]].clear()
    assert await catch_up() == []
    assert not [key for key in host.state if closed["id"] in key]


async def test_a_refused_list_of_channels_moves_no_cursor(fake, world, boot, dm, catch_up):
    world.say(dm, "kept")
    world.ahead += MINUTE
    fake.refuse("channels", 403, "api.context.permissions.app_error")
    with pytest.raises(TryLater, match="may not list its channels"):
        await boot().listen()
    assert await catch_up() == ["kept"]


async def test_the_rate_limit_is_waited_out_without_starting_again(fake, world, dm, catch_up):
    world.say(dm, "kept")
    fault = fake.throttle("history", 0, times=2)
    assert await catch_up() == ["kept"]
    assert fault.hits == 2


async def test_props_of_any_depth_block_nothing(world, dm, catch_up):
    props = {}
    for _ in range(300):
        props = {"more": props}
    world.say(dm, "deep", props=props)
    world.say(dm, "next")
    assert await catch_up() == ["deep", "next"]


async def test_a_socket_that_breaks_is_caught_up_on(fake, world, dm, listening, heard):
    async with listening():
        fake.sockets.cut()
        world.say(dm, "between")
        assert await heard("between") == ["between"]


async def test_a_token_revoked_on_an_open_socket_is_noticed(fake, world, host, boot, dm, catch_up):
    listener, caught_up = asyncio.create_task(boot().listen()), host.beats + 1
    await host.until(lambda: host.beats >= caught_up)
    fake.revoked = True
    world.say(dm, "unheard")
    world.ahead += MINUTE
    with pytest.raises(TryLater, match="set token to a new one"):
        await listener
    fake.revoked = False
    assert await catch_up() == ["unheard"]
