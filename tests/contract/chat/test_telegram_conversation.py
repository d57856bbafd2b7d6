"""What is Telegram's own in a conversation, through a whole gateway."""

import asyncio
import time

import pytest

from tests.contract.chat import pacing
from tests.fakes.telegram.driver import PollingDriver, WebhookDriver
from tests.fakes.telegram.objects import PAYMENT
from turnkeeper.testing import Chat, DrivenTests, eventually
from turnkeeper_adapters.chat.telegram import adapter

PRIVATE, GROUP = Chat("7", "7"), Chat("-5", "1")

eager = pacing.eager


@pytest.fixture
def telegram(driver):
    return driver.telegram


class TestCommentByPolling(DrivenTests):
    driver_class = PollingDriver

    async def test_a_comment_and_an_album_that_come_apart_are_one_turn(self, stage, telegram):
        await stage.start(comment_wait=3)
        telegram.user_says(-5, "@keeper_bot is this a scam?")
        await telegram.until(lambda: not telegram.unconfirmed)
        for caption, photo in (("/new", b"1"), ("", b"2")):
            telegram.user_forwards(-5, caption, photo=photo, media_group_id="a")
        assert await stage.ends_with(GROUP, "answer 1") == ["answer 1"]
        [request] = stage.requests
        assert request.text == "User 1: is this a scam?"
        assert [(it.kind, it.text) for it in request.context] == [
            ("forward", "/new"),
            ("forward", ""),
        ]
        assert [file.data for file in request.attachments] == [b"1", b"2"]


@pytest.mark.slow
class TestCommentByWebhook(TestCommentByPolling):
    driver_class = WebhookDriver


class TestConversation(DrivenTests):
    driver_class = PollingDriver

    async def test_start_is_greeted_without_a_turn_unless_it_is_for_another_bot(
        self, stage, telegram
    ):
        await stage.start(greeting="Welcome")
        telegram.user_says(7, "/start from-a-link")
        for command in ("/start@other_bot", "/start@keeper_bot", "/help"):
            telegram.user_says(-5, command)
        assert await stage.ends_with(PRIVATE, "Welcome") == ["Welcome"]
        assert await stage.ends_with(GROUP, "HELP") == ["Welcome", "HELP"]
        assert stage.requests == []

    async def test_an_old_message_comes_with_its_time_and_its_sender(self, stage, telegram):
        ada = {"id": 7, "first_name": "Ada", "username": "ada_l", "language_code": "es"}
        said = telegram.user_says(7, "today?", user=ada, date=int(time.time()) - 20 * 3600)
        await stage.start()
        await stage.sees(PRIVATE, "answer 1")
        [request] = stage.requests
        assert request.sent_at == said.raw["date"]
        assert (request.sender.handle, request.sender.language) == ("ada_l", "es")

    async def test_a_payment_is_a_turn_and_unknown_content_earns_a_notice(self, stage, telegram):
        await stage.start()
        telegram.user_says(7, hologram={})
        await stage.sees(PRIVATE, "nothing that I can read")
        telegram.user_says(7, successful_payment=PAYMENT)
        await stage.sees(PRIVATE, "answer 1")
        assert stage.prompts[0].startswith("[successful payment: 145")

    async def test_three_topics_stream_on_one_budget(self, stage, telegram, monkeypatch, eager):
        pace, done = 0.1, asyncio.Event()
        monkeypatch.setattr(adapter, "_GROUP_PACE", pace)
        monkeypatch.setattr(adapter.TelegramAdapter, "typing_lasts", 0.01)

        async def script(_):
            while not done.is_set():
                yield "a "
                await asyncio.sleep(0.02)
            yield "end"

        def edited():
            return {call["message_id"] for call in telegram.calls_to("editMessageText")}

        stage.script = script
        await stage.start(stream=True, edit_interval=0.01)
        began = time.monotonic()
        for topic in (901, 902, 903):
            telegram.user_says(-5, "@keeper_bot go", thread=topic)
        await telegram.until(lambda: len(edited()) == 3 and len(telegram.actions) > 6)
        calls = len(telegram.calls_to("editMessageText") + telegram.calls_to("sendChatAction"))
        # Load can only lower the count.
        assert calls <= (time.monotonic() - began) / pace + 1
        done.set()
        await eventually(
            lambda: [raw["text"][-3:] for raw in telegram.shown(-5)] == ["end"] * 3, "the answers"
        )


@pytest.mark.usefixtures("eager")
class TestDrafts(DrivenTests):
    driver_class = PollingDriver

    @pytest.fixture
    async def ends(self, stage):
        """Each turn streams its own text, until its event is set."""
        ends = {"one": asyncio.Event(), "two": asyncio.Event()}

        async def script(request):
            yield request.text
            await ends[request.text].wait()
            yield " done"

        stage.script = script
        await stage.start(stream=True, drafts=True)
        return ends

    async def draft_of(self, telegram, text):
        return (await telegram.until(lambda: [d for d in telegram.drafts if text in d["text"]]))[0]

    async def test_the_stop_button_stops_its_turn(self, stage, telegram, ends):
        telegram.user_says(7, "one", thread=900)
        telegram.user_stops(await self.draft_of(telegram, "one"))
        assert len(await stage.ends_with(PRIVATE, "Stopped")) == 1
        assert telegram.sent[0].thread == 900

    async def test_a_late_stop_leaves_the_next_turn_alone(self, stage, telegram, ends):
        telegram.user_says(7, "one")
        telegram.user_says(7, "two")
        first = await self.draft_of(telegram, "one")
        ends["one"].set()
        await self.draft_of(telegram, "two")
        telegram.user_stops(first)
        await telegram.until(lambda: len(telegram.sent) == 2)
        ends["two"].set()
        assert (await stage.ends_with(PRIVATE, "two done"))[::2] == ["one done", "two done"]
        assert not telegram.calls_to("editMessageText")

    async def test_previews_take_over_where_drafts_are_refused(self, stage, telegram, ends):
        telegram.fail("sendMessageDraft", 400, "Bad Request: TEXTDRAFT_PEER_INVALID")
        telegram.user_says(7, "one")
        await stage.sees(PRIVATE, "one")
        ends["one"].set()
        assert await stage.ends_with(PRIVATE, "one done") == ["one done"]
