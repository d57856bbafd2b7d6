import pytest

from tests.contract.chat import pacing
from tests.fakes.slack.driver import EventsApiDriver, SocketModeDriver
from turnkeeper import AgentError
from turnkeeper.testing import ChatConformance, receiving
from turnkeeper_adapters.chat.slack.api import SCOPES

brisk, eager, hasty = pacing.brisk, pacing.eager, pacing.hasty
pytestmark = pytest.mark.usefixtures("brisk", "eager", "hasty")


class TestSocketMode(ChatConformance):
    driver_class = SocketModeDriver
    tells_time = tells_order = True

    @pytest.mark.slow
    async def test_a_connection_that_hangs_is_noticed_and_rebuilt(self, stage, driver):
        await super().test_a_connection_that_hangs_is_noticed_and_rebuilt(stage, driver)

    async def test_a_reply_in_a_thread_brings_its_parent_with_its_file(self, stage, driver):
        await ChatConformance.test_a_reply_brings_its_message_and_its_file(self, stage, driver)

    async def test_an_answer_waits_for_its_scope_and_a_file_does_not(self, stage, driver):
        chat, methods = await driver.private_chat(), driver.slack.methods
        methods.scopes = SCOPES - {"chat:write", "files:write"}
        await stage.start()
        stage.answer_with("here you are", receiving.DOCUMENT)
        await driver.say(chat, "hello")
        await stage.health(lambda report: "chat:write" in " ".join(report["causes"]))
        methods.scopes |= {"chat:write"}
        answer, stand_in = await stage.ends_with(chat, "could not be sent")
        assert (answer, receiving.DOCUMENT.name in stand_in) == ("here you are", True)
        await stage.health(lambda report: "files:write" in repr(report))

    async def test_health_names_the_scope_that_catching_up_lacks(self, stage, driver):
        chat = await driver.private_chat()
        await stage.start(recheck=0.05)
        await driver.say(chat, "before")
        await stage.ends_with(chat, "answer 1")
        driver.slack.methods.scopes = SCOPES - {"im:history"}
        report = await stage.health(lambda report: "im:history" in repr(report))
        assert report["status"] == "degraded"
        driver.slack.methods.scopes = set(SCOPES)
        await driver.say(chat, "live")
        await stage.sees(chat, "answer 2")

    async def test_a_slash_command_retries_without_a_code(self, stage, driver):
        chat = await driver.private_chat()
        await stage.start()

        async def script(_):
            if len(stage.requests) == 1:
                raise AgentError("it broke")
            yield "it worked"

        stage.script = script
        await driver.say(chat, "hello")
        await stage.ends_with(chat, "FAILED")
        driver.workspace.slash(chat.id, chat.user, "retry")
        await stage.sees(chat, "it worked")


class TestEventsApi(receiving.ReceivingTests):
    """Sending is the same in both modes."""

    driver_class = EventsApiDriver
