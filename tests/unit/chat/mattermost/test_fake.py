"""The fake is held to what mattermostautodriver, a client for the real Mattermost, expects."""

import asyncio
import json

import pytest
from mattermostautodriver import AsyncTypedDriver, exceptions
from yarl import URL


@pytest.fixture
async def client(fake, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    options = {"scheme": "http", "url": "127.0.0.1", "port": URL(fake.url).port, "max_retries": 0}
    async with AsyncTypedDriver({**options, "token": fake.token}) as client:
        await client.login()
        yield client


@pytest.mark.filterwarnings("ignore:ssl=None is deprecated")
async def test_it_logs_in_to_the_socket_and_gets_numbered_events(world, client):
    frames = asyncio.Queue()

    async def next_event():
        while "event" not in (frame := json.loads(await frames.get())):
            pass
        return frame

    connection = asyncio.create_task(client.init_websocket(frames.put))
    try:
        assert (await next_event())["event"] == "hello"
        post = world.say(world.dm(), "helo")
        world.edit(post, "hello")
        world.delete(post)
        events = [await next_event() for _ in range(3)]
    finally:
        connection.cancel()
        await asyncio.gather(connection, return_exceptions=True)
    assert [
        (it["seq"], it["event"], json.loads(it["data"]["post"])["message"]) for it in events
    ] == [
        (1, "posted", "helo"),
        (2, "post_edited", "hello"),
        (3, "post_deleted", "hello"),
    ]


async def test_it_posts_in_a_thread_with_a_file_and_edits_reacts_and_deletes(fake, world, client):
    root = world.say(channel := world.channel(), "root")
    stored = await client.files.upload_file(files=("a.txt", b"bytes"), channel_id=channel["id"])
    file_id = stored["file_infos"][0]["id"]
    post = await client.posts.create_post(channel["id"], "helo", root["id"], [file_id], {"a": "b"})
    post = await client.posts.patch_post(post["id"], message="hello")
    assert (post["message"], post["props"]) == ("hello", {"a": "b", "from_bot": "true"})
    assert post["metadata"]["files"][0]["name"] == "a.txt"
    assert (await client.files.get_file(file_id)).content == b"bytes"
    reaction = {"user_id": client.client.userid, "post_id": root["id"], "emoji_name": "eyes"}
    await client.reactions.save_reaction(reaction)
    await client.users.publish_user_typing("me", channel["id"], root["id"])
    assert fake.reactions[root["id"]] == {"eyes"}
    await client.posts.delete_post(post["id"])
    with pytest.raises(exceptions.ResourceNotFound):
        await client.posts.get_post(post["id"])


async def test_it_lists_channels_people_pages_and_a_thread(world, client):
    root = world.say(channel := world.dm(), "0")
    posts = [root, *(world.say(channel, str(n), root=root) for n in range(1, 5))]

    def texts(listed):
        return "".join(listed["posts"][each]["message"] for each in listed["order"])

    async def page(**where):
        return texts(await client.posts.get_posts_for_channel(channel["id"], **where))

    [listed] = await client.channels.get_channels_for_user("me")
    assert (listed["type"], listed["last_post_at"]) == ("D", posts[4]["create_at"])
    [person] = await client.users.get_users_by_ids([root["user_id"]])
    assert person["username"] == "user1"
    assert await page(per_page=2) == "43"
    assert await page(per_page=2, after=root["id"]) == "21"
    assert await page(per_page=2, before=posts[3]["id"]) == "21"
    assert await page(since=posts[3]["create_at"]) == "40"
    start = {"fromPost": posts[4]["id"], "fromCreateAt": posts[4]["create_at"], "direction": "up"}
    assert texts(await client.posts.get_post_thread(root["id"], perPage=2, **start)) == "032"


async def test_it_understands_the_refusals(fake, world, client):
    channel = world.channel()
    with pytest.raises(exceptions.InvalidOrMissingParameters):
        await client.posts.create_post(channel["id"], "x" * 16_384)
    with pytest.raises(exceptions.NotEnoughPermissions):
        await client.posts.create_post(world.channel(with_bot=False)["id"], "hello")
    fake.throttle("create", 3)
    with pytest.raises(exceptions.TooManyRequests) as limit:
        await client.posts.create_post(channel["id"], "hello")
    assert limit.value.retry_after == 3
    fake.revoked = True
    with pytest.raises(exceptions.NoAccessTokenProvided):
        await client.users.get_user("me")
