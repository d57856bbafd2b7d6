"""`turnkeeper run` against a real Synapse, with matrix-nio as the user."""

import asyncio
import base64
import json

import pytest

from tests.e2e.harness import GatewayProcess, eventually
from tests.fakes.http_agent import FakeHttpAgent, reply
from tests.fakes.proxy import Proxy
from tests.real.programs.matrix_user import MatrixUser
from tests.real.programs.synapse import Synapse

pytestmark = pytest.mark.timeout(900)  # The first test may have to install Synapse.

NOTICES = {"resumed": "RESUMED", "inbox_full": "FULL", "encrypted": "ENCRYPTED", "help": "HELP"}


@pytest.fixture(scope="module")
def synapse(tmp_path_factory):
    with Synapse(tmp_path_factory.mktemp("synapse")) as synapse:
        yield synapse


@pytest.fixture
async def alice(synapse):
    async with MatrixUser(synapse, "alice") as user:
        yield user


@pytest.fixture
async def bot(synapse):
    async with MatrixUser(synapse, "bot") as user:
        yield user


@pytest.fixture
async def agent():
    async with FakeHttpAgent() as agent:
        yield agent


@pytest.fixture
async def proxy(synapse):
    async with Proxy(synapse.port) as proxy:
        yield proxy


@pytest.fixture
async def gateway(tmp_path, proxy, agent, alice, bot):
    matrix = {"base_url": f"http://127.0.0.1:{proxy.port}", "token": bot.token, "allow": [alice.id]}
    settings = {
        "notices": NOTICES,
        "agents": {"default": {"type": "http", "url": agent.url}},
        "adapters": {"matrix": matrix},
    }
    async with GatewayProcess(tmp_path, settings) as gateway:
        await gateway.health(lambda report: report["adapters"]["matrix"]["status"] == "ok")
        yield gateway
    assert bot.token not in gateway.output


@pytest.fixture
async def room(gateway, alice, bot):
    """A private room, in which the bot has answered once."""
    room = await alice.create_room(bot)
    await alice.say(room, "hello")
    await alice.sees(room, bot, "re: hello")
    await gateway.idle()
    return room


@pytest.fixture
def ends_with(gateway, alice, bot):
    """Waits for these words and for all work to end. Returns the bot's texts in the room."""

    async def texts(room, words):
        await alice.sees(room, bot, words)
        await gateway.idle()
        return [message["body"] for message in await alice.shown(room, bot)]

    return texts


async def test_only_an_allowed_users_invitation_is_accepted_and_answered_from_there_on(
    synapse, gateway, alice, bot, ends_with
):
    async with MatrixUser(synapse, "eve") as eve:
        trap = await eve.create_room(bot)
        await gateway.logged("invited by a user who is not allowed")
        await gateway.kill()
        room = await alice.create_room()
        await alice.say(room, "old history")
        await alice.client.room_invite(room, bot.id)
        texts = [f"early {n}." for n in range(25)]  # More than a sync holds.
        for text in texts:
            await alice.say(room, text)
        await gateway.start()
        assert await ends_with(room, texts[-1]) == [f"re: {text}" for text in texts]
        assert await eve.members(trap) == {eve.id}


async def test_a_join_that_lies_in_a_gap_still_marks_the_room_as_new(
    gateway, alice, bot, ends_with
):
    await gateway.kill()
    room = await alice.create_room()
    await alice.say(room, "old history")
    await alice.client.room_invite(room, bot.id)
    await alice.say(room, "before the join")
    await bot.client.join(room)
    for _ in range(25):
        await alice.say(room, "beep", msgtype="m.notice")
    await alice.say(room, "after it")
    await gateway.start()
    assert await ends_with(room, "after it") == ["re: before the join", "re: after it"]


async def test_an_answer_is_typed_previewed_and_then_shown_as_html(agent, alice, bot, room):
    async def streams(call):
        await call.hang()
        await call.stream({"type": "text", "text": "**early** "})
        await call.hang()
        await call.stream({"type": "text", "text": "<b>late</b>"}, {"type": "done"})

    async def bot_is_typing():
        return room in alice.client.rooms and bot.id in alice.client.rooms[room].typing_users

    agent.behaviour = streams
    question = await alice.say(room, "go on")
    await agent.until(lambda: agent.running)
    await alice.until(bot_is_typing)
    agent.release()
    preview = await alice.sees(room, bot, "early")
    agent.release()
    answer = await alice.sees(room, bot, "late")
    assert answer["event_id"] == preview["event_id"]
    assert "<strong>early</strong> &lt;b&gt;late" in answer["formatted_body"]
    assert answer["m.relates_to"] == {"m.in_reply_to": {"event_id": question}}
    assert answer["m.mentions"] == {}

    agent.behaviour = reply
    to_answer = {"m.relates_to": {"m.in_reply_to": {"event_id": answer["event_id"]}}}
    await alice.say(room, f"> <{bot.id}> early\n\nwhy?", **to_answer)
    await agent.until(lambda: len(agent.requests) == 3)
    assert agent.requests[-1]["text"].endswith("why?")
    assert "late" in json.dumps({**agent.requests[-1], "history": None})


async def test_in_a_group_a_mention_opens_a_thread_that_is_then_followed(
    synapse, alice, bot, room, ends_with
):
    async with MatrixUser(synapse, "bob") as bob:
        await alice.client.room_invite(room, bob.id)
        await bob.client.join(room)
    root = await alice.say(room, "just chatting")
    thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": root}}
    mention = {"m.mentions": {"user_ids": [bot.id]}}
    await alice.say(room, "first", **thread, **mention)
    await alice.say(room, "beep", msgtype="m.notice", **thread, **mention)
    await alice.say(room, "second", **thread)
    await alice.say(room, "!help", **thread)
    await alice.sees(room, bot, "HELP")
    texts = await ends_with(room, "second")
    assert [text.split()[-1] for text in texts if text != "HELP"] == ["hello", "first", "second"]
    _, *answers = await alice.shown(room, bot)
    assert {answer["m.relates_to"]["event_id"] for answer in answers} == {root}


async def test_files_go_both_ways(agent, alice, bot, room):
    async def reverses(call):
        [file] = call.body["attachments"]
        data = base64.b64encode(base64.b64decode(file["data"])[::-1]).decode()
        await call.answer("done", attachments=[{**file, "name": "réponse.bin", "data": data}])

    agent.behaviour = reverses
    data = bytes(range(256)) * 8192
    url = await alice.upload(data, "application/octet-stream")
    await alice.say(room, "reverse it", msgtype="m.file", filename="a.bin", url=url)
    sent = await alice.sees(room, bot, "réponse.bin")
    assert (await alice.client.download(sent["url"])).body == data[::-1]
    request = agent.requests[-1]
    assert (request["text"], request["attachments"][0]["name"]) == ("reverse it", "a.bin")


async def test_an_encrypted_room_is_told_once_even_across_a_restart(
    gateway, agent, alice, bot, ends_with
):
    algorithm = {"algorithm": "m.megolm.v1.aes-sha2"}
    state = {"type": "m.room.encryption", "state_key": "", "content": algorithm}
    room = await alice.create_room(bot, initial_state=[state])
    # To the homeserver and the bot, any ciphertext is as good as a real one.
    secret = algorithm | dict.fromkeys(("ciphertext", "session_id", "sender_key", "device_id"), "A")
    await alice.send(room, secret, "m.room.encrypted")
    await ends_with(room, "ENCRYPTED")
    await gateway.kill_and_restart()
    assert await gateway.outcome(await alice.send(room, secret, "m.room.encrypted")) == "refused"
    assert await ends_with(room, "ENCRYPTED") == ["ENCRYPTED"]
    assert not agent.requests


async def test_a_kill_mid_turn_ends_in_one_answer(gateway, agent, alice, room, ends_with):
    agent.behaviour = lambda call: call.hang()
    await alice.say(room, "think")
    await agent.until(lambda: agent.running)
    await gateway.kill()
    agent.behaviour = reply
    await gateway.start()
    assert await ends_with(room, "re: think") == ["re: hello", "RESUMED", "re: think"]
    assert [request["mode"] for request in agent.requests] == ["new", "new", "replay"]


async def test_a_kill_mid_send_shows_every_part_once(
    gateway, proxy, agent, alice, bot, room, ends_with
):
    words = [f"w{n:06}" for n in range(4000)]
    agent.behaviour = lambda call: call.answer(" ".join(words))
    in_second_part = words[2000].encode()
    taken = proxy.lose_next_reply(in_second_part)
    await alice.say(room, "write a lot")
    await taken.wait()
    await gateway.kill()
    _, *before = await alice.shown(room, bot)
    assert len(before) == 2

    sent_again = proxy.lose_next_reply(in_second_part)
    await gateway.start()
    _, *parts = await ends_with(room, words[-1])
    assert sent_again.is_set()
    assert " ".join(parts).split() == words
    assert len(agent.requests) == 2


async def test_a_reply_brings_a_photo_and_a_link_its_address(agent, alice, room, ends_with):
    url = await alice.upload(b"a picture", "image/png")
    info = {"mimetype": "image/png"}
    photo = await alice.say(room, "mine", msgtype="m.image", filename="a.png", url=url, info=info)
    await ends_with(room, "re: mine")
    html = 'is it <a href="https://example.test/cat">this</a>?'
    to_photo = {"m.relates_to": {"m.in_reply_to": {"event_id": photo}}}
    await alice.say(
        room, "is it this?", format="org.matrix.custom.html", formatted_body=html, **to_photo
    )
    await agent.until(lambda: len(agent.requests) == 3)
    request = agent.requests[-1]
    [quote] = [each for each in request["context"] if each["kind"] == "reply"]
    assert request["text"] == "is it [this](https://example.test/cat)?"
    assert (quote["text"], quote["message_id"]) == ("mine", photo)
    assert [base64.b64decode(file["data"]) for file in quote["files"]] == [b"a picture"]


async def test_a_bare_mention_deep_in_a_thread_brings_it_as_it_now_stands(
    synapse, agent, alice, bot, room
):
    async with MatrixUser(synapse, "bob") as bob:
        await alice.client.room_invite(room, bob.id)
        await bob.client.join(room)
        root = await bob.say(room, "the deploy failed")
        thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": root}}
        said = [
            await bob.say(room, text, **thread) for text in ("it is the cash", "oops", "or not")
        ]
        await bob.edit(room, said[0], "it is the cache")
        await alice.edit(room, said[2], "words put in his mouth")
        await bob.client.room_redact(room, said[1])
    await alice.say(room, bot.id, **thread)
    await agent.until(lambda: len(agent.requests) == 2)
    assert [(each["kind"], each["text"]) for each in agent.requests[-1]["context"]] == [
        ("thread", text) for text in ("the deploy failed", "it is the cache", "or not")
    ]


@pytest.mark.parametrize("is_down", [False, True], ids=["live", "in a gap"])
async def test_what_waits_gets_one_reaction_and_runs_as_the_chat_now_stands(
    gateway, agent, alice, room, ends_with, is_down
):
    gateway.configure(adapters={"matrix": {"edit_interval": 0.1}})
    await gateway.kill_and_restart()
    agent.behaviour = lambda call: (
        call.hang() if call.body["text"].endswith("think") else reply(call)
    )
    running = await alice.say(room, "think")
    await agent.until(lambda: agent.running)
    edited, deleted = await alice.say(room, "order 17"), await alice.say(room, "oops")
    await alice.until(lambda: alice.reactions(room, deleted))
    if is_down:
        await gateway.kill()
    late = await alice.say(room, "table 1")
    await alice.edit(room, edited, "order 18")
    await alice.client.room_redact(room, deleted)
    await alice.edit(room, late, "table 2")
    for _ in range(25):
        await alice.say(room, "beep", msgtype="m.notice")
    if is_down:
        await gateway.start()
    await alice.client.room_redact(room, running)
    texts = await ends_with(room, "table")
    assert [it for it in texts if it != "RESUMED"] == ["re: hello", "re: order 18", "re: table 2"]
    assert [await gateway.outcome(each) for each in (running, deleted)] == ["stopped"] * 2
    assert await alice.reactions(room, edited) == ["👀"]


async def test_a_number_chooses_from_a_list_after_a_kill(gateway, agent, alice, room, ends_with):
    buttons = [{"label": "Small", "value": "s"}, {"label": "Large", "value": "l"}]
    agent.behaviour = lambda call: call.answer("Which size?", buttons=buttons)
    await alice.say(room, "a shirt")
    await ends_with(room, "2. Large")
    await gateway.kill_and_restart()
    agent.behaviour = reply
    await alice.say(room, "2")
    await ends_with(room, "re: Large")
    assert agent.requests[-1]["pressed"] == "l"


async def test_tokens_that_expire_are_refreshed_also_after_a_kill(
    gateway, alice, bot, room, ends_with
):
    async def has_expired(token):
        headers = {"Authorization": f"Bearer {token}"}
        answer = await bot.client.send("GET", "/_matrix/client/v3/account/whoami", headers=headers)
        return (await answer.json()).get("errcode") == "M_UNKNOWN_TOKEN"

    await gateway.kill()
    gateway.configure(adapters={"matrix": await bot.expiring_login()})
    for text in ("one", "two"):
        await gateway.start()
        await alice.say(room, text)
        await ends_with(room, f"re: {text}")
        await gateway.kill()
        newer = (await bot.expiring_login())["token"]  # Once it has expired, so has the gateway's.
        await eventually(lambda newer=newer: has_expired(newer))
    await alice.say(room, "three")
    await gateway.start()
    assert await ends_with(room, "three") == ["re: hello", "re: one", "re: two", "re: three"]
    assert not [mark for mark in ("syt_", "syr_") if mark in gateway.output]


class TestWithItsDefaultRateLimit:
    @pytest.fixture
    def synapse(self, tmp_path_factory):
        with Synapse(tmp_path_factory.mktemp("limited"), rc_message=None) as synapse:
            yield synapse

    async def test_reactions_leave_the_burst_to_answers(
        self, synapse, gateway, agent, alice, bot, ends_with
    ):
        room = await alice.create_room(bot)
        agent.behaviour = lambda call: call.hang() if len(agent.requests) == 1 else reply(call)
        ids = [await alice.say(room, f"number {n}") for n in range(7)]
        await alice.until(lambda: alice.reactions(room, ids[1]))
        await gateway.timeline(ids[-1])
        await alice.client.room_redact(room, ids[0])
        assert len(await ends_with(room, "number 6")) == 6
        assert 200 in synapse.statuses(bot.id)
        assert 429 not in synapse.statuses(bot.id)


async def write_while_down(gateway, alice, room):
    await gateway.kill()
    texts = [f"missed {n}." for n in range(130)]
    ids = [await alice.say(room, text) for text in texts]
    return texts, ids[-1]


async def test_130_messages_written_while_down_are_answered_in_order(
    gateway, alice, room, ends_with
):
    texts, _ = await write_while_down(gateway, alice, room)
    gateway.configure(turns={"max_queued": 200})
    await gateway.start()
    assert await ends_with(room, texts[-1]) == [f"re: {text}" for text in ["hello", *texts]]


async def test_by_default_those_past_the_queue_are_each_refused_visibly(
    gateway, agent, alice, bot, room, ends_with
):
    may_answer = asyncio.Event()

    async def waits(call):
        await may_answer.wait()
        await reply(call)

    async def all_have_a_reply():
        return len(await alice.shown(room, bot)) > len(texts)

    agent.behaviour = waits
    texts, last = await write_while_down(gateway, alice, room)
    await gateway.start()
    assert await gateway.outcome(last) == "refused"
    may_answer.set()
    await alice.until(all_have_a_reply)
    _, *replies = await ends_with(room, "FULL")
    answers = [text for text in replies if text != "FULL"]
    # One more gets in if the first turn has left the queue by then.
    assert len(answers) in (100, 101)
    assert answers[:100] == [f"re: {text}" for text in texts[:100]]
    assert len(replies) == len(texts)
