from tests.e2e.platforms.kill import KillTests
from tests.fakes.teams import TeamsDriver


class TestKilledOnTeams(KillTests):
    driver_class = TeamsDriver
