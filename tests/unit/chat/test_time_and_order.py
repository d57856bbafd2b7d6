"""What the conformance suite cannot reach: odd ids, absurd times, and presses."""

import json
import time

import pytest

from turnkeeper import Limits
from turnkeeper_adapters.chat.discord import DiscordAdapter
from turnkeeper_adapters.chat.slack import SlackAdapter, events
from turnkeeper_adapters.chat.slack.api import Bot
from turnkeeper_adapters.chat.telegram import TelegramAdapter
from turnkeeper_adapters.chat.webhook.bodies import read_message
from turnkeeper_adapters.kit import moment


@pytest.mark.parametrize(
    ("adapter", "rising", "placeless"),
    [
        (TelegramAdapter, ["9", "10", "2147483647", "1@-1005", "2@-1005"], ["0", "press-7", "@-5"]),
        (SlackAdapter, ["999999999.999999", "1700000000.000009"], ["edit-1.000001", "1.5", "7"]),
        (
            DiscordAdapter,
            ["99999999999999999", "100000000000000000"],
            ["event-a-7", "-7", "\u0667"],
        ),
    ],
)
def test_ids_are_compared_as_numbers_and_only_those_of_messages(adapter, rising, placeless):
    places = list(map(adapter.traits.place_of, rising))
    assert places == sorted(set(places))
    assert set(map(adapter.traits.place_of, placeless)) == {None}


@pytest.mark.parametrize("count", [None, 0, -1, 1_700_000_000_000, 10**90, float("nan")], ids=repr)
def test_an_absurd_time_is_left_out(count):
    assert moment(count) is None


def test_a_press_in_slack_has_its_own_time_and_not_its_messages():
    payload = {
        "channel": {"id": "D1"},
        "user": {"id": "U1"},
        "message": {"ts": "1700000000.000001"},
        "actions": [{"value": "/retry", "action_ts": "1700000009.250000"}],
    }
    assert events.interaction(payload, Bot("U0", "bot", "team", None)).sent_at == 1_700_000_009.25


def posted(**fields):
    body = json.dumps({"id": 1, "chat": 1, **fields}).encode()
    return read_message(body, Limits(), time.time())[0]


def test_a_caller_gives_the_time_or_how_long_the_message_has_waited():
    assert posted(sent_at=1_700_000_000.5, waited=3).sent_at == 1_700_000_000.5
    before = time.time()
    assert before - 60 <= posted(waited=60).sent_at <= time.time() - 60
    assert posted(is_press=True).is_press


@pytest.mark.parametrize("value", ["yesterday", {}, None, -1, 1_700_000_000_000], ids=repr)
def test_a_callers_own_fields_of_these_names_are_passed_over(value):
    assert posted(sent_at=value, waited=value, is_press=value) == posted()
