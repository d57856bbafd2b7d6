"""`why` and `status`, and what all commands that only read have in common."""

import pytest

from tests.e2e.behaviours import held
from tests.e2e.harness import WEBHOOK
from tests.fakes.redis.server import free_port
from turnkeeper.operator.reports import MessageReport

HOSTILE = "[bold]loud[/bold] :smile: \x1b]0;title\x07\x1b[2J\x9b31m \u202edrow"


async def test_why_gives_the_same_report_with_the_gateway_up_and_down(
    turnkeeper, start, either_store
):
    gateway = await start()
    await gateway.post("m1", "hello")
    await gateway.outcome("m1")
    await gateway.post("m1", "hello")
    up = await turnkeeper("why", "m1", "--json")
    await gateway.stop()
    down = await turnkeeper("why", "m1", "--json")

    [report] = map(MessageReport.model_validate, up.data)
    assert (report.adapter, report.message_id, report.outcome) == ("api", "m1", "answered")
    assert (down.code, down.data) == (0, up.data)
    shown = await turnkeeper("why", report.key)
    assert shown.out.startswith("✓ answered")
    assert "“re: hello”" in shown.words
    assert "delivered 1 more time" in shown.words


async def test_why_tells_of_an_interruption_and_offers_a_command_that_works(
    turnkeeper, start, agent
):
    agent.behaviour = held
    gateway = await start(recovery={"policy": "ask"})
    await gateway.post("m 1", chat="it's")
    await agent.until(lambda: agent.running)
    assert (await turnkeeper("why", "m 1", "--json")).data[0]["outcome"] is None
    await gateway.restart()
    await gateway.outcome("m 1")

    shown = await turnkeeper("why", "m 1")
    assert shown.out.startswith("! parked")
    assert "attempt 1 was cut short: the gateway was shut down" in shown.words
    program, *args = shown.out.splitlines()[-1].split()
    assert (program, args[0]) == ("turnkeeper", "retry")
    assert (await turnkeeper(*args)).code == 0


async def test_why_says_how_to_let_in_a_refused_user(turnkeeper, start):
    gateway = await start(adapters={"api": {"allow": ["ann"]}})
    await gateway.post("m1")
    assert "add u1 to allow under [adapters.api]" in (await turnkeeper("why", "u1")).words


async def test_why_takes_a_negative_chat_id_and_ends_with_its_latest_message(turnkeeper, start):
    gateway = await start()
    for word in ("first", "second", "third"):
        await gateway.ask(word, word, chat="-100123")
    shown = (await turnkeeper("why", "-100123", "--limit", 2)).out
    assert "first" not in shown
    assert shown.index("--limit shows more") < shown.index("second") < shown.index("third")


async def test_why_explains_an_id_that_matches_nothing(turnkeeper, start):
    await start()
    result = await turnkeeper("why", "m404", "--json")
    assert (result.code, result.data) == (1, [])
    assert "never reached the gateway" in result.err
    assert "8 days" in result.err


@pytest.mark.parametrize("command", [("why", "u1"), ("why", "u1", "--full"), ("status",)])
async def test_chat_text_stays_text(turnkeeper, start, agent, command):
    agent.behaviour = held
    gateway = await start()
    await gateway.post("m\x1b[1m", HOSTILE, chat="[red]\x1b[5m")
    await agent.until(lambda: agent.running)
    result = await turnkeeper(*command)
    assert r"[bold]loud[/bold] :smile: \x1b]0;title\x07" in result.words
    printed = result.out + (await turnkeeper(*command, "--json")).out
    assert not set(printed) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize("command", [("why", "m1"), ("status",), ("pair",)])
async def test_reading_needs_no_token_and_loads_no_agent(turnkeeper, start, command):
    gateway = await start()
    await gateway.ask("m1")
    (turnkeeper.folder / "loud_bot.py").write_text("open('imported', 'w')")
    turnkeeper.configure(
        {
            "server": {"port": gateway.port, "admin_token": "${UNSET}"},
            "agents": {"default": {"type": "python", "target": "loud_bot:answer"}},
            "adapters": {"api": {**WEBHOOK, "secret": "${UNSET}"}},
        }
    )
    assert (await turnkeeper(*command)).code == 0
    assert "imported" not in turnkeeper.files()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (("status", "--port", "0"), 0),
        (("pair",), 0),
        (("why", "m1"), 1),
        (("pair", "ABCD2345"), 1),
        (("retry", "m1"), 1),
        (("send", "local", "c1", "hello"), 1),
        (("forget", "local", "c1", "--yes"), 1),
    ],
)
async def test_where_no_gateway_has_run_no_file_is_made(turnkeeper, command, code):
    assert (await turnkeeper(*command)).code == code
    assert turnkeeper.files() == []


async def test_the_store_flag_stands_in_for_a_config(turnkeeper, embed, own_redis):
    gateway = await embed("elsewhere", store=own_redis.url)
    await gateway.ask("m1")
    assert (await turnkeeper("why", "m1", "--store", own_redis.url)).code == 0
    assert turnkeeper.files() == []


async def test_a_misspelt_store_is_not_mistaken_for_sqlite(turnkeeper):
    turnkeeper.configure({"stor": "redis://127.0.0.1:1"})
    result = await turnkeeper("why", "m1")
    assert result.code == 2
    assert result.err == 'error: turnkeeper.toml: stor: unknown key; did you mean "store"?\n'


@pytest.mark.parametrize("command", [("why", "m1"), ("status", "--port", "0"), ("pair",)])
async def test_a_store_that_is_down_is_one_line_without_its_password(turnkeeper, command):
    result = await turnkeeper(*command, "--store", f"redis://:hunter22@127.0.0.1:{free_port()}")
    assert result.code == 1
    assert len(result.err.splitlines()) == 1
    assert "Redis cannot be reached" in result.err
    assert "hunter22" not in result.words


async def test_status_lists_open_and_parked_turns_up_or_down(
    turnkeeper, start, agent, either_store
):
    agent.behaviour = held
    gateway = await start(recovery={"policy": "ask"})
    await gateway.post("cut", chat="c1")
    await agent.until(lambda: agent.running)
    await gateway.restart()
    await gateway.outcome("cut")
    await gateway.post("running", chat="c2")
    await gateway.post("waiting", chat="c2")
    await gateway.health(lambda report: report["turns"]["in_flight"] == 1)

    up = (await turnkeeper("status", "--json")).data
    assert (up["running"], up["health"]["adapters"]["api"]["status"]) == (True, "ok")
    assert "adapter api ✓ ok" in (await turnkeeper("status")).words
    await gateway.stop()
    down = (await turnkeeper("status", "--json")).data
    assert (down["running"], down["health"]) == (False, None)
    for seen in (up, down):
        assert [report["message_id"] for report in seen["open"]] == ["running", "waiting"]
        assert [report["message_id"] for report in seen["parked"]] == ["cut"]
    shown = await turnkeeper("status", "--limit", 1)
    assert shown.code == 0
    assert f"gateway ✗ down nothing listens at {gateway.url}" in shown.words
    assert "Open: 1 in flight, 1 queued" in shown.words
    assert "and 1 more" in shown.words


async def test_status_does_not_mistake_a_neighbour_for_this_gateway(turnkeeper, embed, agent):
    neighbour = await embed("neighbour")
    assert "has another state_dir" in (await turnkeeper("status", "--port", neighbour.port)).words
    assert "another program listens" in (await turnkeeper("status", "--port", agent.port)).words
