"""What a post becomes."""

import asyncio

import pytest

from turnkeeper import RemoteFile, Route, Unconfirmed

PDF = ("a b.pdf", "application/pdf", b"%PDF")


async def test_a_dm_has_its_sender_its_time_and_its_files(world, adapter, stored):
    channel = world.dm(world.user("ann", first_name="Ann", last_name="Lee", locale="pt-BR"))
    [message] = await stored(lambda: world.say(channel, "hello", files=[PDF]))
    post = world.posts[message.id]
    assert (message.user_name, message.handle, message.language) == ("Ann Lee", "ann", "pt-BR")
    assert (message.thread, message.in_group, message.addressed) == (None, False, True)
    assert message.sent_at == post["create_at"] / 1000
    ref = post["file_ids"][0]
    assert message.attachments == (RemoteFile("a b.pdf", "application/pdf", ref, 4, False),)
    assert await adapter.download(ref, 100) == b"%PDF"


async def test_a_message_does_without_its_senders_name(fake, world, stored):
    fake.answer("users", b"Bad Gateway", 502, times=None)
    [message] = await stored(lambda: world.say(world.dm(), "hello"))
    assert (message.text, message.user_name) == ("hello", None)


async def test_in_a_channel_mentions_and_commands_address_the_bot(world, stored):
    cases = {
        "@turnkeeper hello": ("hello", True),
        "@TurnKeeper: hello": ("hello", True),
        "ask @turnkeeper.": ("ask @turnkeeper.", True),
        "@turnkeeper /stop": ("/stop", True),
        " /stop": ("/stop", True),
        "!retry 12ab": ("/retry 12ab", True),
        "!stopping": ("!stopping", False),
        "@turnkeeper2 hello": ("@turnkeeper2 hello", False),
        "@turnkeeper.dev hello": ("@turnkeeper.dev hello", False),
        "me@turnkeeper": ("me@turnkeeper", False),
        "type `@turnkeeper`": ("type `@turnkeeper`", False),
        "```\n@turnkeeper\n```": ("```\n@turnkeeper\n```", False),
        "@channel hello": ("@channel hello", False),
    }
    channel = world.channel("G")
    messages = await stored(lambda: [world.say(channel, text) for text in cases])
    assert [(message.text, message.addressed) for message in messages] == list(cases.values())
    assert all(message.in_group and message.thread == message.id for message in messages)


async def test_bots_and_webhooks_are_marked_and_system_and_own_posts_dropped(world, stored):
    channel = world.dm()

    def act():
        world.say(channel, "a bot", author=world.user(is_bot=True))
        world.say(channel, "a hook", props={"from_webhook": "true"})
        world.say(channel, "out of office", type="system_auto_responder")
        world.delete(world.say(channel, "ours", author=world.bot))
        world.say(channel, "*waves*", type="me")

    marks = [(message.text, message.from_bot) for message in await stored(act)]
    assert marks == [("a bot", True), ("a hook", True), ("*waves*", False)]


async def test_a_pin_is_no_edit(world, stored):
    def act():
        post = world.say(world.dm(), "helo")
        for text in ("helo", "hello", "hello"):
            world.edit(post, text)

    message, edit = await stored(act)
    assert (edit.message.id, edit.message.text) == (message.id, "hello")
    assert not edit.message.in_group


async def test_the_reply_that_calls_the_bot_in_brings_the_first_post(fake, world, stored):
    channel, card = world.channel(), {"title": "Disk full", "text": "on db1"}
    props = {"from_webhook": "true", "attachments": [card]}
    root = world.say(channel, "", files=[PDF], props=props)
    texts = ("oh", "again", "@turnkeeper why?", "@turnkeeper and now?")
    replies = await stored(lambda: [world.say(channel, text, root=root) for text in texts])
    assert [len(reply.context) for reply in replies] == [0, 0, 1, 0]
    [quote] = replies[2].context
    assert (quote.kind, quote.text, quote.author) == ("reply", "Disk full\non db1", "a webhook")
    assert [file.name for file in quote.files] == ["a b.pdf"]
    assert len(fake.calls_to("post")) == 2


async def test_a_reply_to_the_bots_own_post_addresses_it(world, stored):
    root = world.say(channel := world.channel(), "the report", author=world.bot)
    [reply] = await stored(lambda: world.say(channel, "why?", root=root))
    assert reply.addressed
    assert [(quote.text, quote.by_bot) for quote in reply.context] == [("the report", True)]


async def test_a_reply_waits_while_there_is_no_telling_whose_thread_it_is(
    fake, world, host, adapter, catch_up
):
    root = world.say(channel := world.channel(), "the report", author=world.bot)
    fake.answer("post", b"Bad Gateway", 502)
    listener = asyncio.create_task(adapter.listen())
    await fake.until(lambda: fake.sockets.pings >= 2)
    world.say(channel, "why?", root=root)
    with pytest.raises(Unconfirmed):
        await asyncio.wait_for(listener, 30)
    assert await catch_up() == ["why?"]
    assert host.messages[0].addressed


@pytest.mark.parametrize(("limit", "expected"), [(2, ["root", "3", "4"]), (50, ["root", *"01234"])])
async def test_a_thread_is_its_first_post_and_the_latest_before_the_call(
    world, adapter, limit, expected
):
    root = world.say(channel := world.channel(), "root")
    replies = [world.say(channel, str(n), root=root) for n in range(7)]
    route = Route("chat", channel["id"], root["id"])
    thread = await adapter.thread_before(route, replies[5]["id"], limit)
    assert [quote.text for quote in thread] == expected
    assert thread[0].author == world.person_in(channel)["username"]
    assert not await adapter.thread_before(route, root["id"], limit)
