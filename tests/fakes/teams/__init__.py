"""A fake of Microsoft's side of a Teams bot, and a conformance driver for it."""

from tests.fakes.teams.driver import TeamsDriver
from tests.fakes.teams.identity import APP_ID, APP_SECRET, TENANT_ID
from tests.fakes.teams.server import FakeTeams

__all__ = ["APP_ID", "APP_SECRET", "TENANT_ID", "FakeTeams", "TeamsDriver"]
