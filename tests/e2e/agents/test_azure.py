from tests.e2e.cli import conftest
from tests.e2e.harness import WEBHOOK
from tests.fakes.openai_server import FakeAzure

turnkeeper = conftest.turnkeeper
KEY = "azure-key-for-tests"


async def test_doctor_passes_and_the_key_in_a_header_stays_secret(turnkeeper):
    async def doctor(model):
        agent = {"type": "openai", "base_url": url, "model": model, "headers": {"api-key": KEY}}
        tables = {"agents": {"default": agent}, "adapters": {"api": WEBHOOK}}
        turnkeeper.configure({"server": {"port": 0}, **tables})
        return await turnkeeper("doctor")

    async with FakeAzure("/openai/v1", KEY) as azure:
        url = f"{azure.origin}/openai/v1"
        assert (await doctor("prod")).code == 0
        assert "check `base_url` and `model`" in (await doctor("gpt-4o")).words
        azure._behave = lambda _, call: call.error(403, f"{KEY} is blocked")
        assert "[redacted] is blocked" in (await doctor("prod")).words
