"""Slack's own ways to show work and to bring context, through a whole gateway."""

import asyncio
import time

import pytest

from tests.contract.chat import pacing
from tests.fakes.slack.driver import SocketModeDriver
from turnkeeper import Silent
from turnkeeper.engine.session import signs
from turnkeeper.testing import Chat, DrivenTests, eventually
from turnkeeper_adapters.chat.slack.api import SCOPES, WebApi

brisk, eager = pacing.brisk, pacing.eager


class TestSlack(DrivenTests):
    driver_class = SocketModeDriver

    @pytest.mark.usefixtures("brisk", "eager")
    async def test_the_status_line_goes_with_a_turn_that_says_nothing(self, stage, driver):
        chat = await driver.group(thread=True)
        status = driver.workspace.conversations[chat.id].status
        await stage.start()
        stage.answer_with(Silent(), after=lambda: eventually(lambda: status, "the line"))
        await driver.say(chat, "hello", mention=True)
        calls = driver.slack.calls_to
        await driver.slack.until(
            lambda: len(calls("assistant.threads.setStatus")) == 2 and not status
        )
        assert not await driver.shown(chat)

    @pytest.mark.usefixtures("brisk", "eager")
    async def test_an_app_with_the_first_scopes_is_healthy_and_answers(self, stage, driver):
        chat, driver.slack.methods.scopes = await driver.private_chat(), set(SCOPES)
        await stage.start()
        tried = lambda: driver.slack.calls_to("reactions.add")  # noqa: E731
        stage.answer_with("done", after=lambda: driver.slack.until(tried))
        for text in ("one", "two"):
            await driver.say(chat, text)
        await eventually(lambda: len(stage.requests) == 2, "both turns")
        assert await stage.ends_with(chat, "done") == ["done", "done"]
        assert (await stage.health(bool))["causes"] == []

    @pytest.mark.usefixtures("brisk", "eager")
    @pytest.mark.parametrize("fault", ["hangs", "is gone"])
    async def test_a_status_line_that_fails_holds_up_no_answer(
        self, stage, driver, fault, monkeypatch
    ):
        monkeypatch.setattr(signs, "PREVIEW_DEADLINE", 600)
        monkeypatch.setattr(WebApi.call, "__defaults__", (600,))
        chat, slack = await driver.group(thread=True), driver.slack
        method = "assistant.threads.setStatus"
        if fault == "hangs":
            trouble = slack.hold(method, times=None)
        else:
            trouble = slack.refuse(method, "method_deprecated", times=None)
        await stage.start()
        stage.answer_with("done", after=trouble.reached)
        await driver.say(chat, "hello", mention=True)
        assert await stage.ends_with(chat, "done") == ["done"]
        assert (await stage.health(bool))["causes"] == []

    @pytest.mark.usefixtures("brisk", "eager")
    async def test_a_stream_that_cannot_be_ended_yet_holds_up_no_answer(self, stage, driver):
        chat = await driver.group(thread=True)
        await stage.start(stream=True, native_streaming=True)
        limit = driver.slack.throttle("chat.stopStream", 1, times=None)

        async def script(_):
            yield "early words"
            await stage.sees(chat, "early words")
            yield ", and the end"

        stage.script = script
        await driver.say(chat, "hello", mention=True)
        await stage.sees(chat, "the end")
        assert driver.workspace.open_streams(chat.id)
        limit.release()
        await driver.slack.until(lambda: len(driver.workspace.from_bot(chat.id)) == 1)
        assert await stage.ends_with(chat, "the end") == ["early words, and the end"]

    async def test_a_forward_alone_and_a_late_message_are_told_as_such(self, stage, driver):
        chat, sent_at = await driver.private_chat(), int(time.time()) - 20 * 3600
        await stage.start()
        share = {"is_share": True, "author_name": "Kim", "text": "pay now"}
        await driver.say(chat, "/help")
        late = {"ts": f"{sent_at}.000000", "attachments": [share]}
        driver.workspace.write(chat.id, chat.user, "", **late)
        await stage.sees(chat, "answer 1")
        [request] = stage.requests
        assert [(it.kind, it.author, it.text) for it in request.context] == [
            ("forward", "Kim", "pay now")
        ]
        assert request.sent_at == sent_at

    async def test_slacks_system_user_gets_no_pairing_code(self, stage, driver):
        system, person = (
            Chat(driver.workspace.conversation("im"), "USLACK"),
            await driver.private_chat(),
        )
        await stage.start(allow=None, pairing=True)
        for chat in (system, person):
            await driver.say(chat, "hello")
        await stage.ends_with(person, "pair")
        assert not await driver.shown(system)

    @pytest.mark.usefixtures("brisk", "eager")
    async def test_a_streams_stop_button_stops_its_turn(self, stage, driver):
        chat = await driver.group(thread=True)
        await stage.start(stream=True, native_streaming=True)

        async def script(_):
            yield "early words"
            await asyncio.Event().wait()

        stage.script = script
        await driver.say(chat, "hello", mention=True)
        await stage.sees(chat, "early words")
        assert driver.workspace.open_streams(chat.id)
        driver.workspace.press_stop(chat.id, chat.user, chat.thread)
        await stage.sees(chat, "Stopped")
        await driver.slack.until(lambda: len(driver.workspace.from_bot(chat.id)) == 1)
        assert driver.workspace.conversations[chat.id].sessions == {chat.thread: "active"}

    @pytest.mark.slow
    async def test_five_streams_share_the_workspaces_budget(self, stage, driver):
        chats, done = [await driver.private_chat() for _ in range(5)], asyncio.Event()
        await stage.start(stream=True)

        async def script(_):
            while not done.is_set():
                yield "word "
                await asyncio.sleep(0.1)
            yield "the end"

        stage.script, began = script, time.monotonic()
        for chat in chats:
            await driver.say(chat, "hello")
        await driver.slack.until(lambda: len(driver.slack.calls_to("chat.update")) >= 8)
        calls = sum(len(driver.slack.calls_to(it)) for it in ("chat.update", "chat.postMessage"))
        # At most 50 a minute, so load can only widen the margin.
        assert calls <= 1 + (time.monotonic() - began) * 50 / 60
        done.set()
        for chat in chats:
            assert len(await stage.ends_with(chat, "the end")) == 1
