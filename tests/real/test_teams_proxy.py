"""Teams behind a real proxy."""

from tests.fakes.teams import TeamsDriver
from tests.real.programs.tinyproxy import Tinyproxy
from turnkeeper.testing import DrivenTests
from turnkeeper.testing.receiving import DOCUMENT, PICTURE


class TestTeamsBehindAProxy(DrivenTests):
    driver_class = TeamsDriver

    async def test_it_carries_keys_the_login_sends_and_files(self, stage, driver, tmp_path):
        chat = await driver.private_chat()
        async with Tinyproxy(tmp_path / "proxy") as proxy:
            await stage.start(proxy=proxy.url)
            stage.answer_with("here", DOCUMENT)
            await driver.say(chat, "hello", files=[PICTURE, DOCUMENT])
            await stage.ends_with(chat, "here")
        carried = (tmp_path / "proxy" / "log").read_text()
        paths = ("/keys", "/token", "/activities", "/views/original", "/download/", "/upload/")
        assert [path for path in paths if path not in carried] == []
