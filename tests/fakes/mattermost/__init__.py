"""A Mattermost server on loopback, written from its API reference and its server's source."""

from tests.fakes.mattermost.driver import MattermostDriver
from tests.fakes.mattermost.server import FakeMattermost

__all__ = ["FakeMattermost", "MattermostDriver"]
