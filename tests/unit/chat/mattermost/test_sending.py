"""Sending, finding a part again, and `doctor`."""

from time import time

import pytest

from turnkeeper import ChatClosed, File, Outgoing, Rejected, Route, TryLater, Unconfirmed


@pytest.fixture
def channel(world):
    return world.channel()


@pytest.fixture
def part(channel):
    def part(text="hello", id="p1", thread=None, **fields):
        route = Route("chat", channel["id"], thread)
        return Outgoing(id=id, route=route, kind="answer", text=text, **fields)

    return part


async def test_a_send_that_is_repeated_at_once_shows_once(fake, adapter, channel, part):
    fake.drop("create", after=True)
    with pytest.raises(Unconfirmed):
        await adapter.send(part())
    sent = await adapter.send(part())
    assert [post["id"] for post in fake.shown(channel)] == [sent]


async def test_only_the_bots_own_post_is_found_also_once_edited(world, adapter, channel, part):
    began, props = time(), {"turnkeeper_part": "p1"}
    world.say(channel, "hello", props=props)
    world.say(channel, "hello", author=world.bot, props={**props, "from_webhook": "true"})
    await adapter.send(part(id="p0"))
    assert await adapter.find(part(), began) is None
    sent = await adapter.send(part(thread=world.say(channel, "root")["id"]))
    await adapter.edit(sent, part("hello again", id="p2"))
    assert await adapter.find(part(), began) == sent


async def test_a_part_is_found_on_a_server_whose_clock_is_behind(world, adapter, part):
    began, world.ahead = time(), -60_000
    sent = await adapter.send(part())
    assert await adapter.find(part(), began) == sent


async def test_past_the_limit_of_since_there_is_no_telling(world, adapter, channel, part):
    for _ in range(1000):
        world.say(channel, "chatter")
    with pytest.raises(Rejected, match="too much"):
        await adapter.find(part(), time())


async def test_an_answer_whose_thread_was_deleted_goes_to_the_channel(
    fake, world, adapter, channel, part
):
    world.delete(root := world.say(channel, "root"))
    await adapter.send(part(thread=root["id"]))
    assert [post["root_id"] for post in fake.shown(channel)] == [""]


async def test_an_archived_channel_one_that_was_left_and_a_wrong_id_are_closed(
    world, adapter, channel, part
):
    channel["delete_at"] = world.now()
    with pytest.raises(ChatClosed, match="can_not_post_to_deleted"):
        await adapter.send(part())
    world.members[channel["id"]].clear()
    with pytest.raises(ChatClosed, match="403"):
        await adapter.send(part())
    with pytest.raises(ChatClosed, match="26 letters"):
        await adapter.send(Outgoing(id="p", route=Route("chat", "../x"), kind="answer", text="x"))


async def test_a_plugins_words_reach_no_reason(fake, adapter, part):
    fake.refuse("create", 400, "Post rejected by plugin. 'secret' is not allowed")
    with pytest.raises(Rejected) as refusal:
        await adapter.send(part("secret"))
    assert refusal.value.reason == "Mattermost answered 400 (a plugin)"


async def test_a_file_keeps_its_name_and_only_the_lack_of_the_right_has_a_fix(
    fake, world, adapter, part
):
    name = 'Grüße & "a=b".txt'
    post = world.posts[await adapter.send(part("", files=(File(name, "text/plain", b"x"),)))]
    assert [world.files[each][0]["name"] for each in post["file_ids"]] == [name]
    with pytest.raises(Rejected) as empty:
        await adapter.send(part("", files=(File(name, "text/plain", b""),)))
    fake.takes_files = False
    with pytest.raises(Rejected) as forbidden:
        await adapter.send(part("", files=(File(name, "text/plain", b"x"),)))
    assert (empty.value.fix, forbidden.value.fix[:18]) == ("", "Allow file sharing")


async def test_deleting_twice_is_a_success(fake, adapter, channel, part):
    sent = await adapter.send(part())
    for _ in range(2):
        await adapter.delete(part().route, sent)
    assert not fake.shown(channel)


async def test_reactions_go_by_name(fake, world, adapter, channel, part):
    post, route = world.say(channel, "hello"), part().route
    for emoji in ("👀", ":turtle:"):
        await adapter.show_waiting(route, post["id"], emoji)
    assert fake.reactions[post["id"]] == {"eyes", "turtle"}
    with pytest.raises(Rejected) as unknown:
        await adapter.show_waiting(route, post["id"], "🐢")
    world.delete(post)
    with pytest.raises(Rejected) as gone:
        await adapter.show_waiting(route, post["id"], "👀")
    assert (":eyes:" in unknown.value.fix, gone.value.fix) == (True, "")


async def test_typing_shows_where_the_question_was_asked(fake, adapter, part):
    for message_id in ("root", "reply"):
        await adapter.show_typing(part(thread="root").route, message_id)
    assert [call["parent_id"] for call in fake.calls_to("typing")] == ["", "root"]


async def test_doctor_names_the_bot_with_or_without_the_apis_path(fake, boot, channel):
    for base_url in (fake.url, f"{fake.url}/", f"{fake.url}/api/v4"):
        assert (await boot(base_url=base_url).check()).startswith("@turnkeeper, in 1 channel")


async def test_doctor_names_the_fix(fake, boot):
    with pytest.raises(Unconfirmed, match="check base_url"):
        await boot(base_url=f"{fake.url}/team/channels/town-square").check()
    with pytest.raises(TryLater, match="check base_url"):
        await boot(base_url=f"{fake.url}/api").check()
    with pytest.raises(TryLater, match="set token"):
        await boot(token="wrong").check()
    fake.answer("socket", b"Bad Request", 400)
    with pytest.raises(TryLater, match="proxy passes WebSockets"):
        await boot().check()
