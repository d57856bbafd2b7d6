import asyncio

import pytest

from tests.contract.chat import pacing
from tests.fakes.telegram.driver import PollingDriver, WebhookDriver
from turnkeeper import AgentError
from turnkeeper.testing import ChatConformance, DrivenTests, eventually, receiving
from turnkeeper_adapters.chat.telegram import TelegramAdapter, adapter

eager, hasty = pacing.eager, pacing.hasty
pytestmark = pytest.mark.usefixtures("eager", "hasty")


@pytest.fixture(autouse=True)
def quick_groups(monkeypatch):
    monkeypatch.setattr(adapter, "_GROUP_PACE", 0.05)


class TestPolling(ChatConformance):
    driver_class = PollingDriver
    tells_time = tells_order = True

    async def test_a_forward_is_quoted_and_with_its_comment_is_one_turn(self, stage, driver):
        driver.comment_wait = 3
        await super().test_a_forward_is_quoted_and_with_its_comment_is_one_turn(stage, driver)


class TestWebhook(receiving.ReceivingTests):
    """Sending is the same either way."""

    driver_class = WebhookDriver


@pytest.mark.slow
class TestWebhookInFull(TestPolling):
    driver_class = WebhookDriver


class TestPreviewsAndTyping(DrivenTests):
    """Rules of the engine, which show only in calls that a driver does not report."""

    driver_class = PollingDriver

    async def test_previews_stop_at_a_rate_limit_and_the_answer_is_kept(self, stage, driver):
        chat, telegram = await driver.private_chat(), driver.telegram
        await stage.start(stream=True)
        limit = telegram.fail("editMessageText", 429, retry_after=1)

        async def script(_):
            yield "early "
            await limit.reached()
            yield "middle "
            await asyncio.sleep(1.6)  # Past the limit's end, when another edit would be taken.
            yield "late"

        stage.script = script
        await driver.say(chat, "hello")
        await telegram.until(lambda: telegram.calls_to("deleteMessage"))
        assert await stage.ends_with(chat, "late") == ["early middle late"]
        assert len(telegram.calls_to("editMessageText")) == 1

    @pytest.mark.parametrize("ending", ["an error", "/stop"])
    async def test_typing_stops_when_a_turn_is_cut_short(self, stage, driver, monkeypatch, ending):
        monkeypatch.setattr(TelegramAdapter, "typing_lasts", 0.02)
        cut, busy = await driver.private_chat(), await driver.private_chat()
        fail = asyncio.Event()

        def renewals(chat):
            calls = driver.telegram.calls_to("sendChatAction")
            return sum(str(call["chat_id"]) == chat.id for call in calls)

        async def goes_on_typing(chat):
            before = renewals(chat)
            await eventually(lambda: renewals(chat) > before + 5, "typing to be renewed")

        async def script(request):
            await (fail if request.chat == cut.id else asyncio.Event()).wait()
            raise AgentError("it broke")
            yield

        stage.script = script
        await stage.start(edit_interval=0.01)
        for chat in (cut, busy):
            await driver.say(chat, "hello")
            await goes_on_typing(chat)
        if ending == "/stop":
            await driver.say(cut, ending)
        else:
            fail.set()
        await eventually(lambda: driver.shown(cut), "the notice")
        # The other chat's typing is the clock, first for a call that was under way.
        await goes_on_typing(busy)
        at_the_end = renewals(cut)
        await goes_on_typing(busy)
        assert renewals(cut) == at_the_end
