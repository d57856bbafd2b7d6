import asyncio

import pytest

from tests.e2e.cli.platforms import EVERY, every_platform
from tests.e2e.harness import WEBHOOK, merged
from tests.fakes.acp_agent import FakeAcpAgent
from tests.fakes.matrix import FakeMatrix
from tests.fakes.openai_server import FakeOpenAI
from tests.fakes.redis.server import free_port
from tests.fakes.transcription import FakeTranscription

SOUND = {"server": {"port": 0}, "agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}


@pytest.fixture
def doctor(turnkeeper):
    """Check a sound config with some changes. Returns the exit code, and what was not ok."""

    async def check(*args, **changes):
        turnkeeper.configure(merged(SOUND, changes))
        result = await turnkeeper("doctor", "--json", *args)
        problems = {it["subject"]: it for it in result.data if it["status"] != "ok"}
        assert all(problem["mend"] for problem in problems.values())
        return result.code, problems

    return check


async def test_a_sound_config_passes_and_nothing_is_started_or_made(
    turnkeeper, settings, agent, telegram
):
    turnkeeper.configure({**settings, "server": {"port": 0}})
    result = await turnkeeper("doctor")
    assert result.code == 0
    assert "✓ adapter telegram @keeper_bot" in result.words
    assert result.words.endswith("All is well.")
    assert turnkeeper.files() == ["turnkeeper.toml"]
    assert not agent.calls
    assert not telegram.calls_to("getUpdates")


async def test_an_expired_matrix_token_is_not_refreshed_and_makes_no_store(turnkeeper, doctor):
    async with FakeMatrix() as matrix:
        table = {"base_url": matrix.url, "token": matrix.token, "allow": ["*"]}
        table["refresh_token"] = matrix.refresh_token_for(matrix.token)
        matrix.expire_tokens()
        assert await doctor(adapters={"matrix": table}) == (0, {})
    assert (turnkeeper.files(), matrix.calls_to("refresh")) == (["turnkeeper.toml"], [])


@pytest.mark.parametrize(
    ("unset", "way"), [("", "Socket Mode"), ("SLACK_APP_TOKEN", "the Events API")]
)
async def test_flags_take_up_each_platform_in_the_environment(turnkeeper, monkeypatch, unset, way):
    async with every_platform() as variables, FakeOpenAI() as openai:
        for name in variables.keys() - {unset}:
            monkeypatch.setenv(name, variables[name])
        flags = ("--agent", openai.base_url, "--model", "test-model", "--port", 0)
        flags += ("--allow", 7, "--allow", "ann@example.org")
        result = await turnkeeper("doctor", "--json", *flags)
    passed = {it["subject"]: it["detail"] for it in result.data if it["status"] == "ok"}
    assert result.code == 0, result.out
    for platform in EVERY:
        assert f"adapter {platform}" in passed
    assert passed["adapter slack"].endswith(way)


async def test_every_fault_is_found_in_one_go_and_no_secret_is_shown(doctor, telegram, replies):
    telegram.revoked = True
    async with FakeOpenAI(api_key="sk-right-key") as openai:
        llm = {
            "type": "openai",
            "base_url": openai.base_url,
            "model": "m",
            "api_key": "sk-wrong-key",
        }
        code, problems = await doctor(
            store=f"redis://:hunter22@127.0.0.1:{free_port()}",
            server={"port": replies.port},
            agents={
                "default": llm,
                "gone": {"type": "http", "url": f"http://127.0.0.1:{free_port()}"},
            },
            adapters={
                "telegram": {"token": telegram.token, "base_url": telegram.url, "allow": [7]}
            },
        )
    assert code == 1
    assert problems.keys() == {"store", "port", "adapter telegram", "agent default", "agent gone"}
    assert "check `api_key`" in problems["agent default"]["detail"]
    assert "hunter22" not in str(problems)
    assert telegram.token not in str(problems)


async def test_checks_run_at_once_and_one_that_hangs_meets_its_deadline(doctor, telegram):
    table = {"type": "telegram", "token": telegram.token, "base_url": telegram.url, "allow": [7]}
    hold = telegram.hold("getMe", times=2)

    async def release_when_both_wait():
        await hold.reached(2)
        hold.release()

    both, _ = await asyncio.gather(
        doctor(adapters={"a": table, "b": table}), release_when_both_wait()
    )
    assert both == (0, {})
    telegram.hold("getMe")
    code, problems = await doctor("--timeout", 0.2, adapters={"a": table})
    assert (code, problems["adapter a"]["detail"]) == (1, "no answer within 0.2 s")


async def test_an_empty_allow_list_is_a_warning_unless_strangers_can_pair(doctor):
    code, problems = await doctor(adapters={"api": {"allow": []}})
    assert (code, problems["adapter api"]["detail"]) == (0, "nobody is allowed to write")
    assert await doctor(adapters={"api": {"allow": [], "pairing": True}}) == (0, {})


async def test_redis_is_judged_by_its_settings_and_by_a_write(doctor, own_redis):
    assert await doctor(store=own_redis.url) == (0, {})
    own_redis.command("CONFIG", "SET", "appendonly", "no")
    code, problems = await doctor(store=own_redis.url)
    assert (code, problems["durability"]["mend"]) == (0, "Set appendonly yes.")
    own_redis.command("REPLICAOF", "127.0.0.1", free_port())
    code, problems = await doctor(store=own_redis.url)
    assert code == 1
    assert "read-only" in problems["store"]["detail"]


async def test_a_damaged_database_and_an_unusable_state_dir_fail(doctor, turnkeeper):
    (turnkeeper.folder / "turnkeeper.db").write_text("not a database, whatever its name" * 10)
    code, problems = await doctor(state_dir=".")
    assert (code, list(problems)) == (1, ["store"])
    code, problems = await doctor(state_dir="turnkeeper.db/state")
    assert (code, list(problems)) == (1, ["state_dir"])


async def test_the_port_may_be_held_by_this_gateway_and_no_other(doctor, embed):
    ours, neighbour = await embed(), await embed("neighbour")
    assert await doctor(server={"port": ours.port}) == (0, {})
    code, problems = await doctor(server={"port": neighbour.port})
    assert code == 1
    assert "another state_dir" in problems["port"]["detail"]


async def test_an_agent_process_is_greeted_and_then_ended(doctor, tmp_path):
    async with FakeAcpAgent(tmp_path / "acp") as acp:
        assert await doctor(agents={"default": {"type": "acp", "command": acp.command}}) == (0, {})
        assert acp.processes
        assert not acp.alive()


async def test_a_secret_that_an_agent_quotes_is_struck_out(doctor, tmp_path):
    async with FakeAcpAgent(tmp_path / "acp") as acp:
        acp.fail("initialize", -32603, message="Bad key: sk-wrong-key")
        table = {"type": "acp", "command": acp.command, "env": {"KEY": "sk-wrong-key"}}
        code, problems = await doctor(agents={"default": table})
    assert code == 1
    assert "Bad key: [redacted]" in problems["agent default"]["detail"]


async def test_a_bad_config_exits_2_and_the_json_is_still_json(turnkeeper):
    (turnkeeper.folder / "chatty_bot.py").write_text("print('loading')")
    chatty = {"type": "python", "target": "chatty_bot:answer"}
    turnkeeper.configure(merged(SOUND, {"agents": {"default": chatty}}))
    result = await turnkeeper("doctor", "--json")
    assert result.code == 2
    assert "error: turnkeeper.toml: agents.default.target:" in result.err
    assert [(it["subject"], it["status"]) for it in result.data] == [("config", "failed")]


async def test_doctor_agrees_with_a_gateway_whose_turns_fail(start, turnkeeper, agent):
    agent.behaviour = lambda call: call.status(403)
    gateway = await start()
    for number in range(3):
        assert (await gateway.ask(number))[0] == "failed"

    result = await turnkeeper("doctor", "--json")
    [finding] = [it for it in result.data if it["subject"] == "health"]
    assert (result.code, "403" in finding["detail"]) == (1, True)
    assert "[agents.default]" in finding["mend"]


async def test_the_transcription_server_is_tried_for_nothing(doctor):
    async with FakeTranscription() as server:
        assert await doctor(transcription=server.settings) == (0, {})
        for change, fix in (
            ({"api_key": "sk-wrong"}, "transcription.api_key"),
            ({"base_url": server.url}, "transcription.base_url"),
            ({"base_url": f"http://127.0.0.1:{free_port()}"}, "[transcription]"),
        ):
            code, problems = await doctor(transcription=server.settings | change)
            assert (code, fix in problems["transcription"]["mend"]) == (1, True)
            assert "sk-wrong" not in str(problems)
    assert not server.calls_to("transcribe")
