from dataclasses import replace

import pytest

from tests.e2e.platforms.kill import KillTests
from tests.fakes.slack.driver import EventsApiDriver, SocketModeDriver


class TestKilledInSocketMode(KillTests):
    driver_class = SocketModeDriver


class TestKilledOnTheEventsApi(KillTests):
    driver_class = EventsApiDriver

    # Sending is the same in both modes.
    test_a_preview_that_was_cut_gives_way_to_the_whole_answer = None
    test_a_part_that_the_platform_took_is_shown_once_or_labelled = None


class NativeStreamsDriver(SocketModeDriver):
    def settings(self, url):
        return {**super().settings(url), "native_streaming": True}

    async def private_chat(self):
        """In a thread, since there is no stream outside one."""
        chat = await super().private_chat()
        self.slack.deliveries.losing = True
        thread = await self.say(chat, "a topic")
        self.slack.deliveries.losing = False
        return replace(chat, thread=thread)


@pytest.mark.slow
class TestKilledInANativeStream(KillTests):
    driver_class = NativeStreamsDriver

    test_a_turn_that_was_cut_is_answered_once_and_so_is_what_came_after = None
    test_a_part_that_the_platform_took_is_shown_once_or_labelled = None

    async def test_a_preview_that_was_cut_gives_way_to_the_whole_answer(
        self, gateway, driver, chat
    ):
        await super().test_a_preview_that_was_cut_gives_way_to_the_whole_answer(
            gateway, driver, chat
        )
        assert len(driver.slack.calls_to("chat.appendStream")) == 1
        assert driver.workspace.conversations[chat.id].sessions == {chat.thread: "active"}
