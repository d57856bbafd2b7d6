"""The examples in docs/agents, taken from the pages and run."""

import re
import runpy
import sys
import tomllib
from pathlib import Path

import pytest
from aiohttp.test_utils import TestServer

from tests.unit.agents.helpers import decided, text_of, turn
from turnkeeper import Config, Text
from turnkeeper_adapters.agents.http import HttpAgent
from turnkeeper_adapters.agents.python import PythonAgent

PAGES = Path(__file__).parents[3] / "docs" / "agents"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (PAGES / f"{page}.md").read_text(), re.DOTALL)[1]


async def talk_to(agent):
    assert await text_of(agent) == "You said: hello"
    assert (await decided(agent, turn("deploy"), True))[-1] == Text("Deployed.")
    assert (await decided(agent, turn("deploy", turn_id="t2"), False))[-1] == Text(
        "Left as it was."
    )


@pytest.mark.parametrize(
    "page", ["a2a", "ag-ui", "http", "openai", "openai-agents", "pydantic-ai", "python"]
)
def test_the_config_loads_and_every_own_key_is_listed(page, tmp_path):
    tables = tomllib.loads(example(page, "toml"))
    adapters = {"api": {"type": "webhook", "secret": "a-secret-for-this-test"}}
    config = Config.from_dict({**tables, "adapters": adapters}, folder=tmp_path)
    own_keys = type(config.agents["default"].settings).__annotations__
    listed = re.findall(r"^\| `(\w+)` \|", (PAGES / f"{page}.md").read_text(), re.MULTILINE)
    assert own_keys
    assert set(own_keys) <= set(listed)


def test_the_ag_ui_page_shows_the_example_that_is_run():
    assert example("ag-ui", "python") == (PAGES.parents[1] / "examples/ag_ui/server.py").read_text()


async def test_the_http_example_works(host, tmp_path):
    (source := tmp_path / "agent.py").write_text(example("http", "python"))
    async with TestServer(runpy.run_path(str(source))["app"], host="127.0.0.1") as server:
        await talk_to(host.build(HttpAgent, url=str(server.make_url("/turn"))))


async def test_the_python_example_works(host, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mybot.py").write_text(example("python", "python"))
    target = tomllib.loads(example("python", "toml"))["agents"]["default"]["target"]
    try:
        await talk_to(host.build(PythonAgent, target=target))
    finally:
        sys.modules.pop("mybot", None)


@pytest.mark.parametrize("page", ["langgraph", "openai-agents", "pydantic-ai"])
def test_a_framework_s_page_shows_its_example_as_it_is(page):
    folder = PAGES.parents[1] / "examples" / page.replace("-", "_")
    assert example(page, "toml") == (folder / "turnkeeper.toml").read_text()
    assert example(page, "python") == (folder / "support.py").read_text()
