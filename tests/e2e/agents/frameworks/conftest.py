import pytest

from tests.e2e.agents.frameworks.matrix import environment
from tests.e2e.agents.frameworks.shop import AgentsShop, GraphShop, PydanticShop
from tests.fakes.scripted_model import ScriptedModel


@pytest.fixture
async def model(monkeypatch):
    async with ScriptedModel() as fake:
        for name, value in environment(fake).items():
            monkeypatch.setenv(name, value)
        yield fake
    assert not fake.refused


@pytest.fixture
def pydantic_shop(model, embed, replies):
    return PydanticShop(embed, model, replies)


@pytest.fixture
def agents_shop(model, embed, replies):
    from agents import set_tracing_disabled

    set_tracing_disabled(True)
    return AgentsShop(embed, model, replies)


@pytest.fixture
def graph_shop(model, embed, replies):
    return GraphShop(embed, model, replies)


@pytest.fixture(params=[PydanticShop, AgentsShop], ids=lambda kind: kind.type)
def shop(request, pydantic_shop, agents_shop):
    return pydantic_shop if request.param is PydanticShop else agents_shop
