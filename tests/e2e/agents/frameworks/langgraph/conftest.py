import pytest

from tests.e2e.agents.frameworks.shop import Shop


class GraphShop(Shop):
    type = "langgraph"

    async def cut_in(self, act, text, times=1):
        """Send a message, and cut its turn once that act has begun."""
        self.model.held_tools = {act}
        id = await self.post(text)
        await self.model.until(lambda: self.model.acted.count(act) == times)
        await self.deploy()
        return id


@pytest.fixture
def shop(model, embed, replies):
    return GraphShop(embed, model, replies)
