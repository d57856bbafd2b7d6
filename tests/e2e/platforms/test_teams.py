import asyncio

import pytest

from tests.e2e.platforms.kill import KillTests, ends_with, start
from tests.fakes.teams import TeamsDriver

SENDS_A_FILE = """
from turnkeeper import File

async def answer(request):
    yield "here it is"
    yield File("report.csv", "text/csv", b"a,b")
"""


class TestKilledOnTeams(KillTests):
    driver_class = TeamsDriver

    @pytest.mark.slow  # At Teams's pace, the first words take seconds to show.
    async def test_a_preview_that_was_cut_gives_way_to_the_whole_answer(
        self, gateway, driver, chat
    ):
        await super().test_a_preview_that_was_cut_gives_way_to_the_whole_answer(
            gateway, driver, chat
        )

    @pytest.mark.slow
    @pytest.mark.parametrize(("cut", "strays"), [("send", 1), ("update", 0)])
    async def test_behind_a_placeholder_an_answer_shows_once(
        self, gateway, driver, chat, cut, strays
    ):
        gateway.configure(adapters={"chat": {"stream": False, "placeholder": "…"}})
        await start(gateway)
        fault = driver.hold(cut, after=True)
        await driver.say(chat, "hello")
        await fault.reached()
        await gateway.kill_and_restart()
        texts = await ends_with(gateway, driver, chat, "to hello")
        assert texts == ["…"] * strays + ["the whole answer to hello"]

    @pytest.mark.slow
    async def test_a_file_whose_upload_was_cut_is_still_on_offer(self, gateway, driver, chat):
        (gateway.folder / "scripted.py").write_text(SENDS_A_FILE)
        driver.consents = False
        await start(gateway)
        await driver.say(chat, "hello")
        await ends_with(gateway, driver, chat, "here it is")
        fault, driver.consents = driver.drive.hold("upload"), True
        pressing = asyncio.create_task(driver.shown(chat))
        await fault.reached()
        await gateway.kill()
        await pressing
        await start(gateway)
        assert [file.data for it in await driver.shown(chat) for file in it.files] == [b"a,b"]
