from hashlib import sha256

import pytest
from openapi_spec_validator import validate

from tests.e2e.behaviours import held, held_at_first, reply
from tests.e2e.harness import SECRET
from turnkeeper.engine import pairing
from turnkeeper.server.admin import OPERATIONS

TO_CHAT = {"adapter": "api", "chat": "c1", "idempotency_key": "k1"}


async def test_without_the_token_no_route_shows_or_changes_anything(embed, agent):
    gateway = await embed()
    await gateway.ask("m1", "private words")

    for operation in OPERATIONS:
        for token in (None, SECRET):
            options = {"params": {"q": "m1"}, "json": {**TO_CHAT, "text": "x"}}
            answer = await gateway.request(operation.method, operation.path, token, **options)
            assert answer.status == 401
    for path in ("/health", "/metrics", "/console", "/v1/openapi.json"):
        assert "private words" not in str((await gateway.request("GET", path)).data)
    assert len(agent.requests) == 1


async def test_a_token_is_made_once_and_kept_private(embed):
    gateway = await embed(server={"admin_token": None})
    kept = gateway.folder / ".turnkeeper/admin_token"
    token = kept.read_text()
    await gateway.restart()

    assert (await gateway.request("GET", "/v1/activity", token)).status == 200
    assert kept.stat().st_mode & 0o077 == 0


async def test_a_sent_message_and_a_started_turn_survive_a_kill_and_happen_once(
    either_store, run, agent, replies
):
    agent.behaviour, replies.behaviour = held_at_first, lambda call: call.status(503)
    gateway = await run(recovery={"announce": False})
    calls = [("/messages", {**TO_CHAT, "text": "news"}), ("/turns", {**TO_CHAT, "text": "report"})]
    assert [(await gateway.admin("POST", path, json=body)).status for path, body in calls] == [
        202
    ] * 2
    await agent.until(lambda: agent.running)

    await gateway.kill()
    replies.behaviour = lambda call: call.status(200)
    await gateway.start()
    for path, body in calls:
        assert (await gateway.admin("POST", path, json=body)).data["status"] == "duplicate"

    await gateway.idle()
    assert replies.answers() == ["news", "re: report"]
    assert {each["reply_to"] for each in replies.requests} == {None}


async def test_a_message_is_rendered_for_its_platform_and_needs_no_allow_list(embed, telegram):
    telegram.chats.add(7)
    gateway = await embed(adapters={"telegram": {"allow": []}})
    body = {"adapter": "telegram", "chat": 7, "text": "**done**"}
    await gateway.admin("POST", "/messages", json=body, headers={"Idempotency-Key": "k"})

    assert await gateway.outcome("k") == "answered"
    assert telegram.texts(7) == ["done"]


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"idempotency_key": None}, 400, "idempotency_key"),
        ({"text": "\u200b"}, 400, "blank"),
        ({"txt": "typo"}, 400, "txt"),
        ({"chat": "\ud800"}, 400, "the body"),
        ({"adapter": "irc"}, 404, "choose from api"),
        ({"text": "x" * 200_001}, 413, "200000"),
    ],
)
async def test_bad_input_names_its_cause(embed, changes, status, cause):
    answer = await (await embed()).admin("POST", "/turns", json={**TO_CHAT, "text": "x", **changes})
    assert (answer.status, cause in answer.data["error"]) == (status, True)


async def test_retry_runs_an_older_failure_again_once(embed, agent, replies):
    agent.behaviour = lambda call: call.status(400)
    gateway = await embed()
    await gateway.ask("older", "one")
    await gateway.ask("newer", "two")
    agent.behaviour = held
    [found] = (await gateway.admin("GET", "/messages", params={"q": "older"})).data["items"]

    assert (await gateway.admin("POST", "/retries", json={"key": found["key"]})).status == 202
    await agent.until(lambda: agent.running)
    assert (await gateway.admin("POST", "/retries", json={"key": found["key"]})).status == 409
    agent.release()
    assert await gateway.outcome("older") == "answered"
    assert replies.answers() == ["re: one"]


@pytest.mark.parametrize("rival", ["/retry", "/stop"])
async def test_a_retry_that_meets_a_users_command_still_runs_exactly_once(embed, agent, rival):
    agent.behaviour = lambda call: call.status(400)
    gateway = await embed()
    await gateway.ask("m1", "pay")
    agent.behaviour = held
    await gateway.post("m2", "slow")
    await agent.until(lambda: agent.running)
    agent.behaviour = reply

    if rival == "/retry":
        await gateway.post("m3", rival)
    await gateway.admin("POST", "/retries", json={"key": "api//c1/m1"})
    if rival == "/stop":
        await gateway.ask("m3", rival)
        assert (await gateway.admin("POST", "/retries", json={"key": "api//c1/m1"})).status == 202
    agent.release()

    await gateway.ask("m4", "last")
    assert [turn["text"] for turn in agent.requests] == ["pay", "slow", "pay", "last"]


async def test_retry_needs_the_sender_to_be_allowed_still(embed, agent):
    agent.behaviour = lambda call: call.status(400)
    gateway = await embed(adapters={"api": {"allow": [], "pairing": True}})
    async with gateway.store() as store:
        await pairing.approve(store, "api", await pairing.code_for(store, "api", "u1", "any"))
        assert (await gateway.ask("m1"))[0] == "failed"
        await pairing.revoke(store, "api", "u1")

    assert (await gateway.admin("POST", "/retries", json={"key": "api//c1/m1"})).status == 409


async def test_retry_of_an_undeliverable_answer_only_sends_again(embed, agent, telegram):
    telegram.fail("sendMessage", 403)
    gateway = await embed()
    question = telegram.user_says(7, "hello")
    assert await gateway.outcome(question.id) == "undeliverable"
    [found] = (await gateway.admin("GET", "/messages", params={"q": "chat:7"})).data["items"]

    await gateway.admin("POST", "/retries", json={"key": found["key"]})
    await telegram.until(lambda: telegram.texts(7) == ["re: hello"])
    assert await gateway.outcome(question.id) == "answered"
    assert len(agent.requests) == 1


async def test_messages_are_paged_and_tell_their_story(either_store, embed, agent):
    agent.behaviour = held_at_first
    gateway = await embed()
    await gateway.post("m0")
    await agent.until(lambda: agent.running)
    agent.behaviour = reply
    await gateway.restart()
    for n in range(5):
        await gateway.ask(f"m{n}")
    await gateway.idle()

    found, offset = [], 0
    while offset is not None:
        params = {"q": "c1", "limit": 2, "offset": offset}
        page = (await gateway.admin("GET", "/messages", params=params)).data
        found, offset = found + page["items"], page["next_offset"]
    assert [each["message_id"] for each in found] == ["m4", "m3", "m2", "m1", "m0"]
    story = [step["summary"] for step in found[-1]["timeline"]]
    assert "attempt 1 was cut short: the gateway was shut down, or handed the turn over" in story
    assert "recovery sent the same message again" in story
    assert (found[-1]["outcome"], found[-1]["duplicates"]) == ("answered", 1)
    activity = (await gateway.admin("GET", "/activity")).data
    assert sum(sample["turns"] for sample in activity["samples"]) == 5


async def test_forget_erases_one_chat_and_its_messages_stay_seen(
    either_store, embed, agent, replies
):
    other = {"type": "webhook", "secret": SECRET}
    gateway = await embed(adapters={"other": other})
    file = {"name": "a", "data": "aGk="}
    await gateway.ask("m1", "private", attachments=[file])
    await gateway.ask("m2", "private", thread="t")
    await gateway.ask("kept", "public", adapter="other")
    agent.behaviour = held
    await gateway.post("m3", "private")
    await agent.until(lambda: agent.running)
    async with gateway.store() as store:
        for key in ("text:c1:m1", "text:c10:m1"):
            await store.put_state("adapter:api", key, "words")

        erased = await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "c1"})
        assert erased.data == {"messages": 3}
        assert [record.key for record in await store.find("chat:c1", 9)] == ["other//c1/kept"]
        assert await store.get_file("api//c1/m1", sha256(b"hi").hexdigest()) is None
        assert b"private" not in (await store.message("api//c1/m1")).body
        assert list(await store.all_state("adapter:api")) == ["text:c10:m1"]

    agent.behaviour = reply
    assert (await gateway.post("m1", "private")).data == {"status": "duplicate"}
    for thread in (None, "t"):
        await gateway.ask(f"new {thread}", thread=thread)
        assert agent.requests[-1]["history"] == []
    await agent.until(lambda: not agent.running)
    assert replies.answers().count("re: private") == 2


async def test_forget_spares_a_chat_whose_id_goes_on_past_a_colon(either_store, embed):
    gateway = await embed()
    for chat in ("team", "team:ann", "team:bob:1"):
        await gateway.ask("m1", chat=chat)
    theirs = {"user:team:ann:m1", "version:team:ann", "user:team:bob:1:m1"}
    async with gateway.store() as store:
        for key in {"user:team:m1", "version:team", "bot:team:a:b", *theirs}:
            await store.put_state("adapter:api", key, "words")
        await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "team"})
        assert (await store.all_state("adapter:api")).keys() == theirs


async def test_forget_takes_the_text_off_the_disk_of_a_running_gateway(run):
    gateway = await run()
    await gateway.ask("m1", "a private matter")
    await gateway.ask("m2", "a public matter", "c2")
    await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "c1"})
    stored = b"".join(file.read_bytes() for file in gateway.folder.glob(".turnkeeper/*.db*"))
    assert (b"private matter" in stored, b"public matter" in stored) == (False, True)


async def test_the_openapi_document_is_valid_and_names_every_operation(embed):
    document = (await (await embed()).request("GET", "/v1/openapi.json")).data
    validate(document)
    assert all(each.method.lower() in document["paths"][each.path] for each in OPERATIONS)
