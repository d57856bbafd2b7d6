from tests.e2e.platforms.kill import KillTests
from tests.fakes.mattermost import MattermostDriver


class TestKilledOnMattermost(KillTests):
    driver_class = MattermostDriver
