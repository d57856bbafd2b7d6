"""What needs a whole gateway: consent to files, and health."""

import pytest

from tests.fakes.teams import TeamsDriver
from turnkeeper.testing import DrivenTests
from turnkeeper.testing.receiving import DOCUMENT

FAILED = "[The file could not be sent.]"
ABROAD = "99999999-9999-4999-8999-999999999999"


class TestGateway(DrivenTests):
    driver_class = TeamsDriver

    @pytest.fixture
    async def offered(self, stage, driver):
        """A private chat, with a card that nobody has pressed."""
        chat, driver.consents = await driver.private_chat(), False
        await stage.start()
        stage.answer_with("here", DOCUMENT)
        await driver.say(chat, "hello")
        await stage.ends_with(chat, "here")
        return chat

    def consent(self, driver, chat, action="accept"):
        return driver.consent(driver.conversations[chat.id], *driver.offers(chat), action)

    async def test_a_declined_file_leaves_no_card(self, driver, offered):
        assert await driver.deliver(self.consent(driver, offered, "decline")) == 200
        assert len(await driver.shown(offered)) == 1
        assert not driver.drive.calls

    async def test_a_press_that_is_delivered_twice_gives_one_file(self, driver, offered):
        press = self.consent(driver, offered)
        assert [await driver.deliver(press) for _ in range(2)] == [200, 200]
        assert [len(message.files) for message in await driver.shown(offered)] == [0, 1]

    async def test_a_failed_upload_is_told_and_can_be_tried_again(self, driver, offered):
        driver.drive.answer("upload", {}, 507)
        await driver.deliver(self.consent(driver, offered))
        assert (await driver.shown(offered))[-1].text == FAILED
        await driver.deliver(self.consent(driver, offered))
        assert (await driver.shown(offered))[-1].files[0].data == DOCUMENT.data
        assert not driver.offers(offered)

    async def test_a_file_goes_only_to_its_own_chat_and_the_file_hosts(self, driver, offered):
        other, stolen = await driver.private_chat(), self.consent(driver, offered)
        stolen["conversation"]["id"] = other.id
        misled = self.consent(driver, offered)
        misled["value"]["uploadInfo"]["uploadUrl"] = f"{driver.url}/upload"
        for activity, chat in ((stolen, other), (misled, offered)):
            await driver.deliver(activity)
            assert (await driver.shown(chat))[-1].text == FAILED
        assert not driver.drive.calls

    async def test_whoever_has_lost_access_gets_no_file(self, stage, driver, offered):
        await stage.stop()
        await stage.start(allow=None)
        await driver.deliver(self.consent(driver, offered))
        assert not driver.drive.calls

    async def test_a_file_for_a_group_is_named_instead(self, stage, driver):
        group = await driver.group()
        await stage.start()
        stage.answer_with("here", DOCUMENT)
        await driver.say(group, "hello", mention=True)
        assert await stage.ends_with(group, "could not be sent") == [
            "here",
            '[The file "notes.pdf" could not be sent.]',
        ]

    async def test_health_shows_deliveries_for_another_app(self, stage, driver):
        await stage.start()
        token = driver.identity.signed(driver.service_url, aud="another-app")
        assert await driver.deliver(driver.message(driver.open(), "hello"), token) == 403
        report = await stage.health(lambda report: report["status"] == "degraded")
        assert "app_id" in report["problems"][0]["fix"]

    async def test_health_shows_a_refused_tenant_until_ours_is_heard(self, stage, driver):
        await stage.start()
        await driver.deliver(driver.message(driver.open(tenant=ABROAD), "hello"))
        report = await stage.health(lambda report: report["status"] == "degraded")
        assert ABROAD in str(report["problems"])

    async def test_health_shows_missing_keys_until_they_come(self, stage, driver):
        fault = driver.answer("openid", b"", 503, times=None)
        await stage.launch()
        await stage.health(lambda report: "not available (503)" in str(report["causes"]))
        fault.release()
        await stage.health(lambda report: report["status"] == "ok")
