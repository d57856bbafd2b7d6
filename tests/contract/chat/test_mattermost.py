from tests.fakes.mattermost import MattermostDriver
from turnkeeper.testing import ChatConformance


class TestMattermost(ChatConformance):
    driver_class = MattermostDriver
    tells_time = True

    async def test_talk_that_is_read_again_after_a_restart_keeps_its_order(self, stage, driver):
        group, witness = await driver.group(), await driver.private_chat()
        await stage.start(group_context=2)
        for words in ("one", "two", "three"):
            await driver.say(group, words)
        await driver.say(witness, "!help")
        await stage.ends_with(witness, "HELP")
        await stage.stop()
        await stage.start(group_context=2)
        await driver.say(group, "is that right?", mention=True)
        await stage.sees(group, "answer 1")
        assert [quote.text for quote in stage.requests[0].context] == ["two", "three"]
