"""Every platform's fake, as the variables that point a gateway at it."""

from contextlib import asynccontextmanager

from tests.fakes.discord import FakeDiscord
from tests.fakes.email import EmailDriver
from tests.fakes.matrix import FakeMatrix
from tests.fakes.mattermost import FakeMattermost
from tests.fakes.slack import APP_TOKEN, BOT_TOKEN, SIGNING_SECRET, FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp

EVERY = ["telegram", "slack", "discord", "matrix", "whatsapp", "email", "teams", "mattermost"]
_OF_EMAIL = ("address", "password", "imap", "smtp", "verified_by")


@asynccontextmanager
async def every_platform():
    async with (
        FakeTelegram() as telegram,
        FakeSlack() as slack,
        FakeDiscord() as discord,
        FakeMatrix() as matrix,
        FakeWhatsApp() as whatsapp,
        EmailDriver() as email,
        FakeTeams() as teams,
        FakeMattermost() as mattermost,
    ):
        mailbox = email.settings("")
        yield {
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_BASE_URL": telegram.url,
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "SLACK_BASE_URL": slack.base_url,
            "DISCORD_BOT_TOKEN": discord.token,
            "DISCORD_BASE_URL": discord.base_url,
            "MATRIX_TOKEN": matrix.token,
            "MATRIX_BASE_URL": matrix.url,
            **{f"WHATSAPP_{key.upper()}": value for key, value in whatsapp.table.items()},
            **{f"EMAIL_{key.upper()}": mailbox[key] for key in _OF_EMAIL},
            **{f"TEAMS_{key.upper()}": value for key, value in teams.table.items()},
            "MATTERMOST_TOKEN": mattermost.token,
            "MATTERMOST_BASE_URL": mattermost.base_url,
        }
