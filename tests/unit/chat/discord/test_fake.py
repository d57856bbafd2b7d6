"""The fake is held to what discord.py, a client written for the real Discord, expects."""

import asyncio
import io

import discord
import pytest
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from turnkeeper.testing import eventually


@pytest.fixture
async def client(fake, world, monkeypatch):
    # These are all the addresses that it does not learn from the server.
    monkeypatch.setattr(Route, "BASE", fake.base_url)
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", URL(fake.gateway.url))
    monkeypatch.setattr(discord.Asset, "BASE", fake.url)
    world.thread(world.channel())
    intents = discord.Intents(guilds=True, messages=True, message_content=True)
    async with discord.Client(intents=intents, guild_ready_timeout=0.05) as client:
        await client.login(fake.token)
        connection = asyncio.create_task(client.connect())
        await client.wait_until_ready()
        # It is ready when its short wait for servers ends, whether or not they have come.
        await eventually(lambda: list(client.get_all_channels()), "the server's channels")
        yield client
    await connection


def next_event(client, name):
    return client.wait_for(name, timeout=30)


async def test_it_receives_a_reply_with_a_mention_and_a_file_in_a_thread(client, world):
    channel, thread = world.channels.values()
    first = world.say(thread, "first")
    arrival = client.wait_for("message", check=lambda message: message.reference, timeout=30)
    text = f"<@{world.bot['id']}> look"
    world.say(thread, text, reply_to=first["id"], files=[("a b.txt", "text/plain", b"bytes")])
    message = await arrival
    assert message.channel.parent.id == int(channel["id"])
    assert client.user in message.mentions
    assert message.guild.self_role.id == int(world.bot_role)
    assert message.reference.resolved.content == "first"
    assert await message.attachments[0].read() == b"bytes"


async def test_it_sends_edits_and_deletes(client, fake, world):
    dm = world.dm()
    channel = await client.fetch_channel(int(dm["id"]))
    await channel.typing()
    quiet = discord.AllowedMentions.none()
    file = discord.File(io.BytesIO(b"bytes"), "a.txt")
    sent = await channel.send("@everyone", file=file, nonce="n", allowed_mentions=quiet)
    assert (await channel.send("again", nonce="n")).id == sent.id
    assert await sent.attachments[0].read() == b"bytes"
    assert not fake.pinged[str(sent.id)]
    assert (await sent.edit(content="@here")).content == "@here"
    assert fake.pinged[str(sent.id)] == ["@here"]
    await sent.delete()
    with pytest.raises(discord.NotFound):
        await channel.fetch_message(sent.id)


async def test_it_pages_through_history_both_ways(client, world):
    channel, _ = world.channels.values()
    ids = [int(world.say(channel, str(n))["id"]) for n in range(130)]
    history = client.get_channel(int(channel["id"])).history
    assert [m.id async for m in history(limit=None, after=discord.Object(ids[4]))] == ids[5:]
    assert [m.id async for m in history(limit=None)] == ids[::-1]


async def test_it_answers_a_button(client, fake, world):
    channel, _ = world.channels.values()
    view = discord.ui.View().add_item(discord.ui.Button(label="Yes", custom_id="/approve"))
    await client.get_channel(int(channel["id"])).send("sure?", view=view)
    arrival = next_event(client, "interaction")
    press = world.press(fake.shown(channel)[0], "/approve", world.user("bob"))
    interaction = await arrival
    await interaction.response.defer()
    view.stop()
    assert (interaction.user.name, interaction.data["custom_id"]) == ("bob", "/approve")
    assert press["answer"] == 6


async def test_it_resumes_and_is_given_what_it_missed(client, fake, world):
    arrival = next_event(client, "message")
    fake.gateway.disconnect()
    world.say(world.dm(), "missed")
    assert (await arrival).content == "missed"
    assert (len(fake.gateway.sent(2)), len(fake.gateway.sent(6))) == (1, 1)
