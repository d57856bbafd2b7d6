"""The alert rules and the dashboard, against promtool and a real Prometheus."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.e2e.behaviours import held_at_first
from tests.e2e.harness import WEBHOOK, GatewayProcess, eventually
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.telegram import FakeTelegram
from tests.real.programs.prometheus import program, scraping

pytestmark = pytest.mark.timeout(900)  # The first test may have to fetch Prometheus.

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "deploy" / "monitoring"
RULES = MONITORING / "alerts.yaml"
ALERT = re.compile(r"Turnkeeper[A-Z]\w+")
SELECTOR = re.compile(r"turnkeeper_\w+(?:\{[^}]*\})?")


def promtool(*arguments, input=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=input, capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stdout + done.stderr


def dashboard_expressions():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [
        target["expr"].replace("$job", "turnkeeper").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]


@pytest.fixture
async def recovered(tmp_path):
    """A gateway that has just been killed mid-turn, and has answered since."""
    async with FakeHttpAgent(held_at_first) as agent, FakeTelegram() as telegram:
        bot = {"token": telegram.token, "base_url": telegram.url, "allow": ["*"]}
        settings = {
            "agents": {"default": {"type": "http", "url": agent.url}},
            "adapters": {"api": WEBHOOK, "telegram": bot},
        }
        async with GatewayProcess(tmp_path / "gateway", settings) as gateway:
            question = telegram.user_says(7, "hello")
            await agent.until(lambda: agent.running)
            await gateway.kill_and_restart()
            assert await gateway.outcome(question.id) == "answered"
            await gateway.health(lambda report: report["status"] == "ok")
            yield gateway


def test_the_rules_are_valid_and_pass_their_unit_tests():
    promtool("check", "rules", RULES)
    promtool("test", "rules", MONITORING / "alerts_test.yaml")


@pytest.mark.parametrize("path", ["deploy/monitoring/alerts_test.yaml", "docs/monitoring.md"])
def test_every_alert_is_tested_and_documented(path):
    assert set(ALERT.findall((ROOT / path).read_text())) == set(ALERT.findall(RULES.read_text()))


async def test_the_exposition_passes_the_linter(recovered):
    promtool("check", "metrics", input=(await recovered.request("GET", "/metrics")).data)


async def test_rules_and_panels_find_their_series_and_see_the_crash(recovered, tmp_path):
    async with scraping(recovered.port, RULES, tmp_path / "prometheus") as prometheus:
        await prometheus.until("sum_over_time(up[1m]) >= 4")

        async def evaluated_rules():
            rules = await prometheus.rules()
            return all(rule["health"] != "unknown" for rule in rules) and rules

        rules, panels = await eventually(evaluated_rules), dashboard_expressions()
        assert {rule["health"] for rule in rules} == {"ok"}
        for expression in [*(rule["query"] for rule in rules), *panels]:
            selectors = SELECTOR.findall(expression)
            assert selectors or expression.startswith("up{")
            for selector in selectors:
                assert await prometheus.query(selector), f"nothing is called {selector}"
            for labels in re.findall(r"\b(?:by|on) ?\(([^)]*)\)", expression):
                series = (await prometheus.query(selectors[0]))[0]["metric"]
                assert set(labels.split(", ")) <= series.keys(), expression
        for expression in panels:
            assert await prometheus.query(expression), f"an empty panel: {expression}"

        # The recovery came before the first scrape, so its counter has never been seen to rise.
        [alert] = await prometheus.until('ALERTS{alertstate="firing"}')
        assert alert["metric"]["alertname"] == "TurnkeeperTurnsCutByCrash"
        assert alert["metric"]["cause"] == "crash"
