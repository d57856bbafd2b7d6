"""The examples' own files, with the scripted model in OpenAI's place."""

import sys
import tomllib
from pathlib import Path

import pytest

from tests.e2e.agents.frameworks.matrix import approval_codes
from tests.e2e.agents.frameworks.shop import Shop

EXAMPLES = Path(__file__).parents[4] / "examples"


@pytest.fixture(params=["pydantic-ai", "openai-agents", "langgraph"])
def shop(request, embed, model, replies, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", model.base_url)
    shop = Shop(embed, model, replies)
    shop.type = request.param
    return shop


async def test_the_example_refunds_an_order(shop, model, replies, monkeypatch):
    async def behaviour(call):
        plan = [("list_orders", "{}"), ("refund", '{"order": 7}')][call.number :]
        if plan:
            await call.call_tools([(f"call_{call.number}", *plan[0])])
        else:
            await call.answer(" ".join(call.results))

    folder = EXAMPLES / shop.type.replace("-", "_")
    table = tomllib.loads((folder / "turnkeeper.toml").read_text())["agents"]["default"]
    monkeypatch.syspath_prepend(folder)
    model.behaviour = behaviour
    try:
        await shop.open(table.pop("target"), **table)
    finally:
        sys.modules.pop("support", None)
    first = await shop.post("Refund my teapot")
    [code] = await approval_codes(replies)
    await shop.post(f"/approve {code}")
    assert await shop.end_of(first) == "u1 has order 7, a teapot. Refunded order 7."
