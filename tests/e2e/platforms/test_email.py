from tests.e2e.platforms.kill import KillTests
from tests.fakes.email import EmailDriver


class TestKilledOnEmail(KillTests):
    driver_class = EmailDriver
    says_resumed = False
