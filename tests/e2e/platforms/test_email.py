import pytest

from tests.e2e.platforms.kill import KillTests, ends_with, start
from tests.fakes.email import EmailDriver
from turnkeeper import File

READER = """
import os
import signal

async def answer(request):
    if request.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"it says {request.attachments[0].data.decode()}"
"""


class TestKilledOnEmail(KillTests):
    driver_class = EmailDriver
    says_resumed = False

    @pytest.mark.slow
    async def test_a_mails_file_outlasts_a_kill_and_the_mail_itself(self, gateway, driver, chat):
        (gateway.folder / "scripted.py").write_text(READER)
        await start(gateway)
        await driver.say(chat, "read this", files=[File("a.pdf", "application/pdf", b"forty-two")])
        await gateway.exited()
        await driver.delete_first()
        await start(gateway)
        assert await ends_with(gateway, driver, chat, "it says") == ["it says forty-two"]
