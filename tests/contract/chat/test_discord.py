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

    async def test_health_says_when_what_was_missed_may_not_be_read(self, stage, driver):
        group = await driver.group()
        await stage.start()
        await stage.stop()
        driver.discord.gateway.expire_sessions()
        await driver.say(group, "during", mention=True)
        driver.discord.may_read_history = False
        await stage.launch()
        report = await stage.health(lambda report: "Read Message History" in repr(report))
        assert report["status"] == "degraded"
        await driver.say(group, "live", mention=True)
        assert await stage.ends_with(group, "answer") == ["answer 1"]
