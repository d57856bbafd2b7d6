"""The cursor, gaps and invitations."""

import pytest

from tests.fakes.matrix import ALICE, BOB, BOT, EVE
from turnkeeper import PlatformError, StoreUnavailable


def write(room, count, sender=ALICE, label="m"):
    texts = [f"{label}{n}" for n in range(count)]
    for text in texts:
        room.say(sender, text)
    return texts


async def test_a_first_start_answers_no_history(room, catch_up):
    room.say(ALICE, "old")
    assert await catch_up() == []
    room.say(ALICE, "new")
    assert await catch_up() == ["new"]


async def test_a_gap_of_several_pages_is_filled_in_order(room, catch_up):
    room.say(ALICE, "old")
    await catch_up()
    texts = write(room, 250)
    assert await catch_up() == texts


async def test_an_empty_page_does_not_end_a_gap(matrix, room, catch_up):
    await catch_up()
    room.add(ALICE, "m.room.topic", {"topic": "hidden"}, state_key="")
    matrix.answer("messages", {"chunk": [], "end": f"s{matrix.position}"})
    texts = write(room, 50)
    assert await catch_up() == texts


async def test_the_cursor_stays_while_a_gap_cannot_be_filled(matrix, room, host, adapter, catch_up):
    await catch_up()
    texts, before = write(room, 250), dict(host.state)
    matrix.answer("messages", b"Bad Gateway", 502, skip=1)
    with pytest.raises(PlatformError):
        await adapter.listen()
    assert host.state == before
    assert await catch_up() == texts


async def test_the_cursor_stays_while_the_store_is_down(room, host, adapter, catch_up):
    await catch_up()
    room.say(ALICE, "hello")
    host.failure = StoreUnavailable("down")
    with pytest.raises(StoreUnavailable):
        await adapter.listen()
    host.failure = None
    assert await catch_up() == ["hello"]


async def test_the_cursor_follows_the_account_and_not_the_token(matrix, group, catch_up):
    await catch_up()
    group.say(ALICE, "during the change")
    matrix.token = matrix.login(BOB)
    assert await catch_up() == []
    matrix.token = matrix.login(BOT)
    assert await catch_up() == ["during the change"]


async def test_a_cursor_that_the_homeserver_refuses_is_replaced(room, host, catch_up):
    room.say(ALICE, "old")
    host.state[f"since:{BOT}"] = "from-another-server"
    assert await catch_up() == []
    assert "cursor was refused" in host.warnings[0][0]
    room.say(ALICE, "new")
    assert await catch_up() == ["new"]


@pytest.mark.parametrize(("status", "code"), [(403, "M_FORBIDDEN"), (413, None), (400, None)])
async def test_no_other_refusal_costs_the_cursor(matrix, room, adapter, catch_up, status, code):
    await catch_up()
    room.say(ALICE, "hello")
    matrix.answer("sync", {"errcode": code}, status)
    with pytest.raises(PlatformError):
        await adapter.listen()
    assert await catch_up() == ["hello"]


async def test_a_room_that_the_bot_was_just_removed_from_holds_up_no_other(
    matrix, room, group, catch_up
):
    await catch_up()
    room.say(ALICE, "too late")
    group.say(ALICE, "hello")
    matrix.refuse("joined_members", 403, "M_FORBIDDEN")
    assert await catch_up() == ["hello"]


@pytest.mark.parametrize(("waiting", "joined"), [(1, 0), (130, 0), (3, 130)])
async def test_a_new_room_is_read_from_the_invitation_on(matrix, catch_up, waiting, joined):
    room = matrix.room(ALICE)
    write(room, 30, label="history")
    room.set_member(BOT, "invite", by=ALICE)
    texts = write(room, waiting)
    # The join goes through, but the gateway stops before it hears of that.
    matrix.refuse("join", 429, "M_LIMIT_EXCEEDED", headers={"Retry-After": "600"})
    assert await catch_up() == []
    room.set_member(BOT, "join")
    texts += write(room, joined, label="later")
    assert await catch_up() == texts


async def test_a_room_joined_without_an_invitation_is_read_from_the_join_on(matrix, catch_up):
    await catch_up()
    room = matrix.room(ALICE)
    write(room, 30, label="history")
    room.set_member(BOT, "join")
    texts = write(room, 30)
    assert await catch_up() == texts


async def test_a_change_of_the_bots_name_is_not_a_new_room(room, catch_up):
    await catch_up()
    room.say(ALICE, "before")
    room.set_member(BOT, "join", name="Keeper")
    room.say(ALICE, "Keeper: after")
    assert await catch_up() == ["before", "after"]


@pytest.mark.parametrize(("status", "code"), [(502, "M_UNKNOWN"), (404, "M_NOT_FOUND")])
async def test_a_join_that_fails_is_tried_again(matrix, host, listening, status, code):
    room = matrix.room(ALICE)
    matrix.refuse("join", status, code)
    async with listening():
        room.set_member(BOT, "invite", by=ALICE)
        room.say(ALICE, "hello")
        await host.until(lambda: host.messages)
    assert len(matrix.calls_to("join")) == 2
    assert host.state[f"invitations:{BOT}"] == "{}"


async def test_a_join_that_failed_is_remembered_across_a_restart(matrix, catch_up):
    room = matrix.room(ALICE)
    room.set_member(BOT, "invite", by=ALICE)
    room.say(ALICE, "hello")
    matrix.refuse("join", 429, "M_LIMIT_EXCEEDED", headers={"Retry-After": "600"})
    assert await catch_up() == []
    assert await catch_up() == ["hello"]


async def test_a_strangers_invitation_waits_until_they_are_allowed(matrix, host, catch_up):
    host.allow = {ALICE}
    room = matrix.room(EVE)
    room.set_member(BOT, "invite", by=EVE)
    await catch_up()
    assert room.membership(BOT) == "invite"
    assert [fields for _, fields in host.warnings] == [{"chat": room.id, "user": EVE}]
    host.allow = {room.id}
    await catch_up()
    assert room.membership(BOT) == "join"


async def test_only_so_many_invitations_from_strangers_are_kept(matrix, host, catch_up):
    host.allow = {ALICE}
    rooms = [(matrix.room(inviter), inviter) for inviter in [ALICE, *[EVE] * 250]]
    for room, inviter in rooms:
        room.set_member(BOT, "invite", by=inviter)
    await catch_up()
    assert rooms[0][0].membership(BOT) == "join"
    assert host.state[f"invitations:{BOT}"].count(EVE) == 199
