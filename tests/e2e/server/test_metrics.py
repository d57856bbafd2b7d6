"""`/metrics`, read by Prometheus's own parser after real turns."""

import re
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.behaviours import held, held_at_first, reply
from tests.e2e.harness import ADMIN_TOKEN, SECRET, eventually

MANUAL = Path(__file__).parents[3] / "docs" / "monitoring.md"


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    @property
    def series(self):
        return {(sample.name, *sample.labels.items()) for sample in self.samples}

    def __getitem__(self, name):
        """The value, or the values by their labels."""
        found = {
            " ".join(sample.labels.values()): sample.value
            for sample in self.samples
            if sample.name == f"turnkeeper_{name}"
        }
        return found.get("", found)

    def above_zero(self, name):
        return {labels: value for labels, value in self[name].items() if value}


async def scrape(gateway, until=lambda _: True):
    async def probe():
        found = Scrape((await gateway.request("GET", "/metrics")).data)
        # A scrape that gave up on a slow store has no gauges of turns.
        is_hasty = found["ready"] and not found["store_up"]
        return not is_hasty and until(found) and found

    return await eventually(probe, "a state of the metrics")


def closed(count):
    return lambda metrics: sum(metrics["outcomes_total"].values()) >= count


async def test_turns_are_counted_in_series_that_were_there_from_the_start(embed, agent):
    gateway = await embed(adapters={"api": {"allow": ["u1"]}})
    before = await scrape(gateway)

    await gateway.ask("private-id", "private words", "private-chat")
    await gateway.ask("private-id", "private words", "private-chat")  # A duplicate.
    await gateway.ask("m2")
    assert (await gateway.post("m3", user="private-stranger")).status == 403
    agent.behaviour = lambda call: call.stream({"type": "error", "message": "private excuse"})
    assert (await gateway.ask("m4"))[0] == "failed"

    after = await scrape(gateway, closed(4))
    assert before.above_zero("outcomes_total") == {}
    outcomes = {"api answered": 2, "api refused": 1, "api failed": 1}
    assert after.above_zero("outcomes_total") == outcomes
    assert after["agent_latency_seconds_count"] == {"default": 2}
    assert after.series == before.series
    for private in ("private", SECRET, ADMIN_TOKEN):
        assert private not in after.text


async def test_a_recovery_is_counted_by_the_process_that_made_it(run, agent):
    agent.behaviour = held_at_first
    gateway = await run(recovery={"announce": False})
    await gateway.post("m1")
    await agent.until(lambda: agent.running)
    before = await scrape(gateway)
    killed_at = time.time()

    await gateway.kill_and_restart()

    after = await scrape(gateway, closed(1))
    assert before.above_zero("recoveries_total") == {}
    assert after.above_zero("recoveries_total") == {"replay crash": 1}
    assert after.above_zero("outcomes_total") == {"api answered": 1}
    assert after["delivery_latency_seconds_count"] == {"api": 1}
    assert before["start_time_seconds"] < killed_at < after["start_time_seconds"] < time.time()
    assert after.series == before.series


async def test_gauges_follow_the_open_turns(embed, agent):
    agent.behaviour = held
    gateway = await embed()
    for number in range(3):
        await gateway.post(number)
    await agent.until(lambda: agent.running)

    busy = await scrape(gateway, lambda metrics: metrics["oldest_open_turn_seconds"] > 0)
    agent.behaviour = reply
    agent.release()
    await scrape(gateway, closed(3))
    idle = await scrape(gateway)  # A scrape reads its gauges before its counters.

    assert (busy.above_zero("turns"), busy["calls_running"]) == ({"in_flight": 1, "queued": 2}, 1)
    assert (idle.above_zero("turns"), idle["calls_running"]) == ({}, 0)
    assert idle["oldest_open_turn_seconds"] == 0


async def test_what_is_down_shows_as_down(embed, agent, own_redis):
    gateway = await embed(store=own_redis.url)
    well = await scrape(gateway)
    assert (well["ready"], well["store_up"], well["store_errors_total"]) == (1, 1, 0)
    assert well["agent_up"] == {"default": 1}

    own_redis.kill()

    down = await scrape(gateway, lambda metrics: metrics["store_errors_total"] > 0)
    assert (down["ready"], down["store_up"]) == (0, 0)
    assert down["turns"] == {}  # Unknown, which is not zero.
    own_redis.start()
    await scrape(gateway, lambda metrics: metrics["store_up"] == metrics["ready"] == 1)

    await agent.stop()
    await gateway.post("m1")
    await scrape(gateway, lambda metrics: metrics["agent_up"] == {"default": 0})


@pytest.mark.parametrize("status", [401, 404, 500, 502])
async def test_an_agent_that_fails_every_turn_shows_everywhere_but_in_readiness(
    embed, agent, status
):
    agent.behaviour = lambda call: call.status(status)
    gateway = await embed()
    for number in range(25):
        await gateway.post(number, chat=f"c{number}")

    report = await gateway.health(lambda report: report["status"] == "degraded")
    [problem] = report["problems"]
    assert (problem["kind"], str(status) in problem["cause"]) == ("agent", True)
    assert "[agents.default]" in problem["fix"]
    failing = await scrape(gateway)
    assert (failing["agent_up"], failing.above_zero("problems")) == ({"default": 0}, {"agent": 1})
    assert await gateway.status_of("/readyz") == 200

    agent.behaviour = reply
    await gateway.idle()
    await gateway.ask("again")
    assert (await scrape(gateway)).above_zero("problems") == {}


async def test_the_manual_lists_every_metric(embed):
    text = (await scrape(await embed())).text

    listed = re.findall(r"^\| `(turnkeeper_\w+)` \| (\w+) ", MANUAL.read_text(), re.MULTILINE)

    assert sorted(listed) == sorted(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE))
