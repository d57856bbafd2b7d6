"""The table of what each platform supports is what its adapter declares, and is tested for."""

from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.contract.chat.test_webhook import WebhookDriver
from tests.e2e.console.test_conformance import WebDriver
from tests.e2e.harness import EmbeddedGateway
from tests.fakes.discord import DiscordDriver
from tests.fakes.email import EmailDriver
from tests.fakes.matrix.driver import MatrixDriver
from tests.fakes.mattermost import MattermostDriver
from tests.fakes.slack.driver import SocketModeDriver
from tests.fakes.teams import TeamsDriver
from tests.fakes.telegram.driver import PollingDriver
from tests.fakes.whatsapp import WhatsAppDriver
from turnkeeper.testing import Feature

PAGE = Path(__file__).parents[3] / "docs/platforms.md"
DRIVERS = {
    "Telegram": PollingDriver,
    "Slack": SocketModeDriver,
    "Discord": DiscordDriver,
    "Matrix": MatrixDriver,
    "WhatsApp": WhatsAppDriver,
    "Email": EmailDriver,
    "Teams": TeamsDriver,
    "Mattermost": MattermostDriver,
    "Webhook": WebhookDriver,
    "Web chat": WebDriver,
}


def supports(channel):
    traits = channel.policy.traits
    return {
        "Replies": traits.replies,
        "Forwards": traits.forwards,
        "Threads": bool(channel.threads),
        "Edits": traits.edits,
        "Deletions": traits.deletions,
        "Buttons": traits.buttons,
        "Reactions": bool(channel.reacts),
        "Typing": bool(channel.typing),
        "Previews": bool(channel.edits),
    }


@pytest.fixture
async def declared(tmp_path):
    async with AsyncExitStack() as stack:
        gateway = EmbeddedGateway(tmp_path, {"agents": {"echo": {}}})
        for number, kind in enumerate(DRIVERS.values()):
            driver = kind(None) if kind is WebDriver else await stack.enter_async_context(kind())
            table = driver.settings(f"{gateway.url}/adapters/a{number}")
            gateway.configure(adapters={f"a{number}": {"allow": ["*"], **table}})
        await stack.enter_async_context(gateway)
        channels = gateway.gateway._engine.channels
        return {name: supports(channels[f"a{number}"]) for number, name in enumerate(DRIVERS)}


def row(*cells):
    words = ("Yes" if cell is True else str(cell or "") for cell in cells)
    return f"| {' | '.join(words)} |".replace("  ", " ")


async def test_the_page_has_what_the_adapters_declare(declared):
    columns = declared["Telegram"]
    head = [row("Platform", *columns), "|---" * (1 + len(columns)) + "|"]
    table = "\n".join(head + [row(name, *has.values()) for name, has in declared.items()])
    assert f"\n{table}\n\n" in PAGE.read_text(), table


async def test_no_adapter_leaves_out_what_its_platform_has(declared):
    columns = {
        Feature.QUOTES: "Replies",
        Feature.USER_EDITS: "Edits",
        Feature.USER_DELETES: "Deletions",
        Feature.BUTTONS: "Buttons",
    }
    left_out = [
        (name, column)
        for name, kind in DRIVERS.items()
        for feature, column in columns.items()
        if feature not in kind.lacks and not declared[name][column]
    ]
    # One does not tell bots of them, and the other gives only the start of what is replied to.
    assert left_out == [("Telegram", "Deletions"), ("Teams", "Replies")]
