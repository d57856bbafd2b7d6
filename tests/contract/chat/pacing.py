"""Fixtures that shorten waits which are meant for people. Discord's suite keeps the real ones."""

import pytest

from turnkeeper import Pace
from turnkeeper.core.rules import inbox, outbox
from turnkeeper.engine.session import preview
from turnkeeper.testing import answering
from turnkeeper_adapters.chat.slack import adapter as slack


@pytest.fixture
def eager(monkeypatch):
    """Previews begin at once."""
    margin = answering._PAST_THE_START_OF_A_PREVIEW - preview._QUIET_START
    monkeypatch.setattr(answering, "_PAST_THE_START_OF_A_PREVIEW", margin)
    monkeypatch.setattr(preview, "_QUIET_START", 0)
    monkeypatch.setattr(preview, "_POLL", 0.01)


@pytest.fixture
def hasty(monkeypatch):
    """For the conformance suite, which stops the clock between the pieces of a message."""
    monkeypatch.setattr(inbox, "GATHERING", 0.1)
    monkeypatch.setattr(outbox, "UNANSWERED_WAITS", (0.1, *outbox.UNANSWERED_WAITS[1:]))


@pytest.fixture
def brisk(monkeypatch):
    """Slack's real pace has a test of its own."""
    monkeypatch.setattr(slack, "_PACE", Pace("workspace", 0.01))
