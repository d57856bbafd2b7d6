from tests.fakes.discord import DiscordDriver
from turnkeeper.testing import ChatConformance


class TestDiscord(ChatConformance):
    driver_class = DiscordDriver
    tells_time = tells_order = True

    async def test_what_was_written_after_the_session_expired_is_answered(self, stage, driver):
        known = await driver.private_chat()
        await stage.start()
        await driver.say(known, "before")
        await stage.ends_with(known, "answer 1")
        await stage.stop()
        driver.discord.gateway.expire_sessions()
        new = await driver.group(thread=True)
        await driver.say(known, "during")
        await driver.say(new, "in a new thread", mention=True)
        await driver.say(new, "and without a mention")
        stage.answer_with("got it")
        await stage.start()
        assert await stage.ends_with(known, "got it") == ["answer 1", "got it"]
        assert await stage.ends_with(new, "got it") == ["got it", "got it"]
