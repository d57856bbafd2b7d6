"""The docs say what the code does."""

import re
import tomllib
from pathlib import Path
from typing import get_args
from uuid import UUID

import pytest
import yaml

import turnkeeper
from tests.e2e.harness import WEBHOOK
from turnkeeper import AdapterSettings, AgentSettings, Config, Outcome
from turnkeeper.config.source import expand
from turnkeeper.config.tables import Document
from turnkeeper.core.record.phases import TRANSITIONS
from turnkeeper.server.admin import OPERATIONS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [
    pytest.param(example, id=f"{page.relative_to(ROOT)}:{number}")
    for page in PAGES
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL))
    if "[project" not in example
]


def page(name):
    return (ROOT / "docs" / name).read_text()


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def diagram():
    rows = [
        f"    {phase} --> {target}: {', '.join(t for t, to in moves.items() if to is target)}"
        for phase, moves in TRANSITIONS.items()
        for target in dict.fromkeys(moves.values())
    ]
    return "\n".join(["stateDiagram-v2", "    direction LR", *rows])


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_config_example_loads(example, tmp_path):
    variables = dict.fromkeys(re.findall(r"\$\{(\w+)\}", example), "123456-example")
    variables |= dict.fromkeys(("TEAMS_APP_ID", "TEAMS_TENANT_ID"), str(UUID(int=1)))
    rest = {"agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}
    tables = expand(tomllib.loads(example), variables)

    config = Config.from_dict(rest | tables, folder=tmp_path)
    assert set(tables.get("adapters", ())) <= set(config.adapters)


@pytest.mark.parametrize("source", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(source):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", source.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target)


def test_every_alert_links_to_a_section_of_the_runbook():
    [group] = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
    for rule in group["rules"]:
        path, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert anchor in anchors(ROOT / path)


def test_every_key_outcome_and_route_is_documented():
    keys = [*AgentSettings.model_fields, *AdapterSettings.model_fields]
    for name, field in Document.model_fields.items():
        if name not in ("agents", "adapters", "notices"):
            kind, *_ = get_args(field.annotation) or [field.annotation]  # A table may be optional.
            keys += getattr(kind, "model_fields", [name])

    assert [key for key in keys if f"`{key}`" not in page("configuration.md")] == []
    assert all(f"| `{outcome}` |" in page("guarantees.md") for outcome in Outcome)
    assert all(f"`{each.method} {each.path}`" in page("admin-api.md") for each in OPERATIONS)


def test_every_public_name_is_on_the_page_of_its_group():
    groups = re.findall(r"# .*: docs/(.*)\n([^#]*)", Path(turnkeeper.__file__).read_text())
    explained = set()
    for name, listed in groups:
        prose = re.sub(r"```.*?```", "", page(name), flags=re.DOTALL)
        explained |= set(re.findall(r"\w+", listed)) & set(re.findall(r"`(\w+)", prose))
    assert set(turnkeeper.__all__) - explained == set()


def test_the_files_that_a_message_passes_through_exist():
    paths = re.findall(r"`((?:core|engine|server)/[\w/]+\.py)`", page("architecture.md"))
    assert len(paths) > 10
    assert [path for path in paths if not (ROOT / "gateway/turnkeeper" / path).exists()] == []


def test_the_diagram_is_drawn_from_the_transition_table():
    assert f"```mermaid\n{diagram()}\n```" in page("architecture.md"), diagram()
