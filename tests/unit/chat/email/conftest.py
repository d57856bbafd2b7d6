from contextlib import AsyncExitStack

import pytest

from tests.e2e.harness import EmbeddedGateway
from tests.fakes.email import EmailDriver


class Desk:
    """A gateway on a mailbox. Until `script` is set, its agent answers with what it was asked."""

    def __init__(self, driver, folder):
        self.driver = driver
        self.requests = []
        self.script = None
        agents = {"default": {"type": "python", "target": self._agent}}
        table = {**driver.settings(), "allow": ["*@example.org"]}
        self.gateway = EmbeddedGateway(folder, {"agents": agents, "adapters": {"email": table}})

    async def _agent(self, request):
        self.requests.append(request)
        events, decision = (self.script or _echo)(request), None
        while True:
            try:
                event = await events.asend(decision)
            except StopAsyncIteration:
                return
            decision = yield event

    @property
    def prompts(self):
        return [request.text for request in self.requests]

    async def launch(self, **changes):
        self.gateway.configure(adapters={"email": changes})
        await self.gateway.restart()

    async def start(self, **changes):
        await self.launch(**changes)
        await self.until("ok")

    async def until(self, status):
        """Wait for the adapter's health, and return the cause."""
        report = await self.gateway.health(lambda it: it["adapters"]["email"]["status"] == status)
        return report["adapters"]["email"]["cause"]

    async def texts(self, count):
        """Of all mails that were sent, once there are so many and all work has ended."""
        await self.driver.sent(count)
        await self.gateway.idle()
        return [sent.text for sent in self.driver.smtp.sent]

    async def why(self, query):
        return (await self.gateway.admin("GET", "/messages", params={"q": query})).data["items"]


async def _echo(request):
    yield f"got {request.text}"


@pytest.fixture
async def driver():
    async with EmailDriver() as driver:
        yield driver


@pytest.fixture
async def desk(driver, tmp_path):
    async with AsyncExitStack() as stack:
        desk = Desk(driver, tmp_path)
        stack.push_async_callback(desk.gateway.close)
        yield desk
