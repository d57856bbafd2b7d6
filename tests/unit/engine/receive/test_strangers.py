"""What anybody can send makes the store keep only so much."""

import pytest

from tests.unit.engine.clock import settle
from turnkeeper.engine import pairing
from turnkeeper.engine.receive import intake
from turnkeeper.operator.lookup import search
from turnkeeper.operator.reports import report

PAIRING = {"chat": {"allow": ["ann"], "pairing": True}}


def rows(rig, table):
    return rig.sql(f"SELECT count(*) FROM {table}")[0][0]


async def reasons(rig, user):
    return [report(it).reason for it in await search(rig.replica.store, f"user:{user}", 1)]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "not_allowed"),
        ({"from_bot": True}, "from_bot"),
        ({"in_group": True, "addressed": False}, "not_addressed"),
    ],
)
async def test_a_flood_is_bounded_and_its_latest_refusal_explained(
    rig, monkeypatch, fields, reason
):
    monkeypatch.setattr(intake, "_MOST_UNANSWERED", 20)
    host = (await rig.start(adapters={"chat": {"allow": ["ann"]}})).host
    ours = await rig.say()
    await host.accept([rig.message(user=f"u{n}", **fields) for n in range(60)])
    assert (rows(rig, "messages"), await reasons(rig, "u59")) == (21, [reason])
    assert (await host.offer(ours)).status == "duplicate"


async def test_neither_one_flooder_nor_a_busy_group_hides_a_stranger(rig, monkeypatch):
    monkeypatch.setattr(intake, "_MOST_UNANSWERED", 60)
    host = (await rig.start(adapters={"chat": {"allow": ["ann"]}})).host
    await rig.say(user="bob")
    await host.accept([rig.message(user="eve") for _ in range(100)])
    await host.accept([rig.message(in_group=True, addressed=False) for _ in range(100)])
    assert (rows(rig, "messages"), await reasons(rig, "bob")) == (1 + 50 + 60, ["not_allowed"])
    assert "bob" in [line["user"] for line in rig.log.entries if line["event"] == "refused"]


async def test_a_crowd_that_asks_for_codes_keeps_nobody_from_pairing(rig, agent, chat, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_PENDING", 3)
    store = (await rig.start(adapters=PAIRING)).store
    for user in [*"abcdefgh", "bob", "z"]:
        await rig.say(user=user, chat=user)
    codes = {user: code for code, user in (await pairing.pending(store, "chat")).items()}
    assert (codes.keys(), rows(rig, "sessions"), rows(rig, "messages")) == ({"h", "bob", "z"}, 3, 3)
    assert codes["bob"] in chat.texts[-2]

    await pairing.approve(store, "chat", codes["bob"])
    await rig.say("at last", user="bob", chat="bob")
    assert agent.prompts == ["at last"]


async def test_a_code_that_makes_way_spares_a_chat_that_has_been_let_in(rig, agent, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_PENDING", 2)
    await rig.start(adapters=PAIRING)
    await rig.say(user="bob")
    await rig.crash(adapters={"chat": {"allow": ["bob"]}})
    message = await rig.say(user="bob")
    for user in "xyz":
        await rig.say(user=user, chat=user)
    await agent.call.answers()
    await settle()
    assert await rig.outcome(message) == "answered"
