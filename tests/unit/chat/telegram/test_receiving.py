"""Presses, the command menu and the doctor's check."""

from unittest.mock import AsyncMock

import pytest

from turnkeeper import Button, Inbound, Outgoing, Route, StoreUnavailable, TryLater


@pytest.fixture
async def press(telegram, adapter):
    telegram.user_says(-5, "hello", thread=9)
    route, buttons = Route("telegram", "-5", "9"), (Button("Yes", "/approve 1"),)
    sent = await adapter.send(
        Outgoing(id="p", route=route, kind="notice", text="?", buttons=buttons)
    )
    return telegram.user_presses(-5, int(sent), "/approve 1", user=7)


async def test_a_press_is_answered_only_once_it_is_stored(telegram, host, press, listen, received):
    host.failure = StoreUnavailable("down")
    with pytest.raises(StoreUnavailable):
        await listen()
    assert telegram.presses == {press: False}
    host.failure = None
    assert (await received())[-1] == Inbound(
        id=f"press-{press}",
        chat="-5",
        thread="9",
        user="7",
        user_name="User 7",
        text="/approve 1",
        scope=str(telegram.id),
        in_group=True,
        is_press=True,
    )
    assert telegram.presses == {press: True}


async def test_a_press_that_is_too_old_to_answer_still_counts(telegram, press, received):
    telegram.fail("answerCallbackQuery", 400, "Bad Request: query is too old", times=None)
    assert (await received())[-1].is_press


@pytest.mark.parametrize(
    ("own", "listed"), [([], ["stop", "new", "retry", "status", "help"]), (["mine"], ["mine"])]
)
async def test_the_menu_is_set_unless_the_bot_has_its_own(telegram, listen, own, listed):
    telegram.commands = [{"command": name, "description": "Mine"} for name in own]
    listen()
    await telegram.until(lambda: telegram.open_poll)
    assert [entry["command"] for entry in telegram.commands] == listed


async def test_the_menu_leaves_out_what_is_not_the_gateways(telegram, listen):
    listen(commands=["stop", "approve"])
    await telegram.until(lambda: telegram.open_poll)
    assert [entry["command"] for entry in telegram.commands] == ["stop"]


@pytest.mark.parametrize("is_known", [True, False])
async def test_a_bare_command_is_ours_only_if_the_bot_has_it(telegram, received, is_known):
    telegram.commands = [{"command": "mine", "description": "Mine"}]
    if not is_known:
        telegram.fail("getMyCommands", 502)
    for command in ("/mine", "/Approve", "/start", "/roll"):
        telegram.user_says(-5, command)
    assert [item.addressed for item in await received()] == [True, True, True, not is_known]


async def test_an_edit_and_a_reply_follow_their_group_to_its_new_id(telegram, host, received):
    host.accept, host.state["moved-from:-1005"] = AsyncMock(), "-5"
    first = telegram.user_says(-1005, "one")
    reply = telegram.user_says(-1005, "two", reply_to=first)
    telegram.user_edits(reply, "three")
    await received()
    edited = host.accept.call_args.args[0][-1].message
    assert (edited.chat, edited.id) == ("-5", f"{reply.id}@-1005")
    assert edited.context[0].message_id == f"{first.id}@-1005"


async def test_a_menu_that_cannot_be_set_is_only_a_warning(telegram, host, listen):
    telegram.fail("setMyCommands", 429, retry_after=900)
    listen()
    await telegram.until(lambda: telegram.open_poll)
    assert [event for event, _ in host.warnings] == ["the command menu was not set"]


async def test_the_check_names_the_bot_and_what_is_in_the_way(telegram, adapter):
    assert await adapter.check() == "@keeper_bot"
    telegram.user["can_read_all_group_messages"] = False
    assert "privacy mode is on" in await adapter.check()
    telegram.webhook = f"{telegram.url}/hook"
    with pytest.raises(TryLater, match="deleteWebhook"):
        await adapter.check()
    telegram.revoke_token()
    with pytest.raises(TryLater, match="BotFather"):
        await adapter.check()
    assert {call.method for call in telegram.calls} == {"getMe", "getWebhookInfo"}
