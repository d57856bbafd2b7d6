"""`retry`, `send`, `forget` and `pair`."""

import re
from base64 import b64decode

import pytest

from tests.e2e.behaviours import refuse, reply


async def test_retry_beside_a_running_gateway_runs_the_turn_again(
    turnkeeper, start, agent, replies
):
    agent.behaviour = refuse
    gateway = await start()
    assert (await gateway.ask("m1"))[0] == "failed"
    agent.behaviour = reply
    assert (await turnkeeper("retry", "m1")).code == 0
    assert await replies.until(replies.answers) == ["re: hello"]


async def test_a_retry_is_a_step_of_its_message_and_no_message_of_the_chat(
    turnkeeper, start, agent, either_store
):
    async def latest(*options):
        found = (await turnkeeper("why", "c1", "--json", *options)).data
        return [(each["user"], each["outcome"]) for each in found]

    agent.behaviour = refuse
    gateway = await start()
    await gateway.ask("m1")
    for _ in range(3):
        await gateway.stop()
        assert (await turnkeeper("retry", "c1")).code == 0
        assert await latest() == [("operator", None), ("u1", "failed")]
        await gateway.start()
        await gateway.idle()
    assert await latest() == await latest("--limit", 1) == [("u1", "failed")]
    assert (await turnkeeper("why", "c1", "--full")).out.count("taken up again") == 3


async def test_retrying_twice_while_the_gateway_is_down_runs_it_once(
    turnkeeper, start, agent, replies, either_store
):
    agent.behaviour = refuse
    gateway = await start()
    await gateway.ask("m1")
    await gateway.stop()
    agent.behaviour = reply
    statuses = [(await turnkeeper("retry", "m1", "--json")).data["status"] for _ in range(2)]
    assert statuses == ["accepted", "duplicate"]
    await gateway.start()
    await replies.until(replies.answers)
    await gateway.idle()
    assert replies.answers() == ["re: hello"]


async def test_retry_lists_the_candidates_for_an_ambiguous_id(turnkeeper, start, agent):
    gateway = await start()
    await gateway.ask("m1", chat="fine")
    agent.behaviour = refuse
    await gateway.ask("m1", chat="ann")
    await gateway.ask("m1", chat="bob")
    await gateway.stop()

    result = await turnkeeper("retry", "m1")
    assert result.code == 1
    assert sorted(re.findall(r"api/\S*/(\w+)/m1", result.out)) == ["ann", "bob"]
    assert (await turnkeeper("status", "--json")).data["open"] == []


async def test_retry_refuses_what_was_answered_or_never_came(turnkeeper, start):
    gateway = await start()
    await gateway.post("m1")
    await gateway.outcome("m1")
    answered, unknown = await turnkeeper("retry", "m1"), await turnkeeper("retry", "m2")
    assert (answered.code, unknown.code) == (1, 1)
    assert "it is answered, not parked" in answered.err
    assert "no message has the id m2" in unknown.err


async def test_send_is_delivered_once_for_a_key_when_the_gateway_is_back(
    turnkeeper, start, agent, replies, either_store
):
    gateway = await start()
    await gateway.stop()
    (turnkeeper.folder / "chart.png").write_bytes(b"\x89PNG")
    command = ("send", "api", "-100123", "-", "--thread", "-7", "--file", "chart.png", "--key", "k")
    results = [await turnkeeper(*command, "--json", stdin="Done 🎉") for _ in range(2)]
    assert [result.data["status"] for result in results] == ["accepted", "duplicate"]

    await gateway.start()
    await gateway.idle()
    [sent] = replies.requests
    assert (sent["chat"], sent["thread"], sent["text"]) == ("-100123", "-7", "Done 🎉")
    [file] = sent["attachments"]
    assert (file["media_type"], b64decode(file["data"])) == ("image/png", b"\x89PNG")
    assert not agent.calls


async def test_send_reaches_a_platform_of_a_gateway_that_has_no_config(
    turnkeeper, embed, telegram, monkeypatch
):
    await embed()
    telegram.user_says(7, "hello")
    await telegram.until(lambda: telegram.sent)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", telegram.token)
    monkeypatch.setenv("TELEGRAM_BASE_URL", telegram.url)
    assert (await turnkeeper("send", "telegram", 7, "Back **soon**")).code == 0
    await telegram.until(lambda: "Back soon" in telegram.texts(7))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("nope", "c1", "hello"), "no such adapter; choose from api"),
        (("api", "c1", " \u200b"), "blank"),
        (("api", "c1", "-"), "longer than the limit of 10 characters"),
        (("api", "c1", "--file", "missing.png"), "cannot read missing.png"),
        (("api", "c1", "--file", "turnkeeper.toml"), "larger than 10 bytes"),
        (("api", " ", "hello"), "it is blank"),
        (("api", "c\udcff", "hello"), "not UTF-8"),
    ],
)
async def test_send_refuses_bad_input_and_stores_nothing(turnkeeper, start, args, cause):
    gateway = await start(limits={"text": 10, "attachment": 10})
    result = await turnkeeper("send", *args, stdin="x" * 11)
    assert result.code != 0
    assert cause in result.words
    assert (await gateway.admin("GET", "/messages?q=user:operator")).data["items"] == []


@pytest.mark.parametrize("is_running", [True, False])
async def test_forget_erases_one_chat_and_only_when_confirmed(turnkeeper, start, agent, is_running):
    gateway = await start()
    await gateway.ask("m1", "private", chat="ann")
    await gateway.ask("m2", chat="bob")
    await gateway.idle()
    if not is_running:
        await gateway.stop()

    for answer in ("n\n", ""):
        assert (await turnkeeper("forget", "api", "ann", stdin=answer)).code == 1
    assert (await turnkeeper("why", "m1")).code == 0
    assert "Erased 1 message" in (await turnkeeper("forget", "api", "ann", stdin="y\n")).out
    assert (await turnkeeper("forget", "api", "ann", "--yes", "--json")).data == {"messages": 0}
    assert [(await turnkeeper("why", id)).code for id in ("m1", "m2")] == [1, 0]

    await gateway.restart()
    await gateway.ask("m3", chat="ann")
    assert agent.requests[-1]["history"] == []


async def test_pairing_lets_a_stranger_in_until_it_is_revoked(
    turnkeeper, start, telegram, either_store
):
    gateway = await start(adapters={"telegram": {"allow": [], "pairing": True}})
    telegram.user_says(7, "knock")
    code = (await telegram.until(telegram.texts))[0].split()[-1]
    assert f"{code} telegram 7" in (await turnkeeper("pair")).words
    assert (await turnkeeper("pair", "WRONG234")).code == 1

    assert "Paired 7 on telegram" in (await turnkeeper("pair", code.lower())).out
    listed = (await turnkeeper("pair", "--json")).data
    assert listed == {"pending": [], "paired": [{"adapter": "telegram", "user": "7"}]}
    telegram.user_says(7, "hello")
    await telegram.until(lambda: "re: hello" in telegram.texts())

    assert [(await turnkeeper("pair", "--revoke", 7)).code for _ in range(2)] == [0, 1]
    assert await gateway.outcome(telegram.user_says(7, "again").id) == "refused"
