"""`turnkeeper run` in its three forms, and the `turnkeeper` command as a whole."""

import asyncio
import json
import re
import subprocess
import sys

import pytest

from tests.e2e.harness import TURNKEEPER, WEBHOOK, GatewayProcess, eventually, to_toml
from tests.fakes.openai_server import FakeOpenAI

COMMANDS = ["init", "doctor", "run", "drill", "status", "why", "retry", "send", "pair", "forget"]
COMMANDS += ["export", "stop", "backup", "restore", "host"]
ECHO = {"agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}


class WithFlags(GatewayProcess):
    def __init__(self, folder, *flags, env=None):
        super().__init__(folder, {}, env)
        self._flags = flags

    def command(self):
        return [TURNKEEPER, "run", "--port", str(self.port), *self._flags]


async def test_with_no_config_the_line_that_it_prints_talks_to_it(turnkeeper, telegram):
    stray = {"TELEGRAM_BOT_TOKEN": telegram.token, "TELEGRAM_BASE_URL": telegram.url}
    async with WithFlags(turnkeeper.folder, env=stray) as gateway:

        async def printed():
            return re.search(r"^curl .*$", gateway.output, re.MULTILINE)

        # The echo agent is slow on purpose, so this does not wait for its answer.
        line = (await eventually(printed))[0].replace("wait=60", "wait=0")
        curl = await asyncio.create_subprocess_shell(f"{line} -s", stdout=subprocess.PIPE)
        assert json.loads((await curl.communicate())[0])["status"] == "accepted"
        await gateway.timeline("1", lambda entries: any(it.event == "dispatched" for it in entries))
        assert (await turnkeeper("why", "1", "--json")).data[0]["text"] == "hello"
        assert "telegram" not in (await gateway.health())["adapters"]
        assert (turnkeeper.folder / ".turnkeeper/webhook_secret").read_text() not in gateway.output


async def test_flags_join_a_model_to_the_platform_in_the_environment(tmp_path, telegram):
    async with FakeOpenAI(api_key="sk-key-1") as openai:
        env = {
            "TELEGRAM_BOT_TOKEN": telegram.token,
            "TELEGRAM_BASE_URL": telegram.url,
            "OPENAI_API_KEY": openai.api_key,
        }
        flags = ("--agent", openai.base_url, "--model", "test-model", "--allow", "-100123")
        async with WithFlags(tmp_path, *flags, "--allow", "7", env=env) as gateway:
            telegram.user_says(8, "stranger")
            telegram.user_says(7, "hello")
            telegram.user_says(-100123, "/help")
            await telegram.until(
                lambda: "re: hello" in telegram.texts(7) and telegram.texts(-100123)
            )
            assert telegram.texts(8) == []
            assert await gateway.terminate() == 0


async def test_a_file_is_read_with_its_env_and_a_flag_wins_over_it(tmp_path, agent):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/.env").write_text(f"AGENT_URL={agent.url}")
    busy = {"server": {"port": agent.port}, "agents": {"http": {"url": "${AGENT_URL}"}}}
    (tmp_path / "etc/bot.toml").write_text(to_toml(ECHO | busy))
    async with WithFlags(tmp_path, env={"TURNKEEPER_CONFIG": "etc/bot.toml"}) as gateway:
        assert await gateway.ask("m1") == ("answered", ["re: hello"])
    assert (tmp_path / "etc/.turnkeeper").is_dir()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (to_toml(ECHO) + "[server]\nprot = 1", 'server.prot: unknown key; did you mean "port"?'),
        (to_toml(ECHO) + '[recovery]\nlease = "soon"', "recovery.lease: write a duration like"),
        (
            '[adapters.webhook]\nsecret = "${UNSET}"',
            "secret: the variable UNSET is not set; export",
        ),
        ('[agents.default]\ntype = "opnai"', 'agents.default.type: unknown type; did you mean "op'),
        ("store = redis", "put text in quotes"),
        ("", "agents: there is none; add [agents.default]"),
        (None, "cannot read bot.toml: No such file"),
    ],
)
def test_a_bad_config_exits_2_with_the_file_the_key_and_the_fix(turnkeeper, text, problem):
    if text is not None:
        (turnkeeper.folder / "bot.toml").write_text(text)
    result = turnkeeper.here("run", "--config", "bot.toml")
    [line] = result.err.splitlines()
    assert result.code == 2
    assert line.startswith("error: bot.toml: ")
    assert problem in line


def test_a_token_without_its_companions_names_the_missing_variables(turnkeeper, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1")
    monkeypatch.setenv("SLACK_BASE_URL", "http://127.0.0.1:9")
    result = turnkeeper.here("run", "--allow", "U1", "--port", 0)
    assert result.code == 2
    assert result.err == "error: SLACK_BOT_TOKEN is set, so slack also needs SLACK_APP_TOKEN\n"


@pytest.mark.parametrize(
    ("shares", "fix"),
    [("port", "Choose another with --port"), ("state_dir", "give this one its own state_dir")],
)
async def test_a_second_gateway_exits_1_and_the_first_goes_on(embed, tmp_path, shares, fix):
    first = await embed()
    clashes = {
        "port": {"server": {"port": first.port}},
        "state_dir": {"state_dir": first.folder / ".turnkeeper"},
    }
    second = GatewayProcess(tmp_path / "second", ECHO | clashes[shares])
    await second.spawn()
    code = await second.exited()
    await second.close()
    [line] = second.output.splitlines()
    assert (code, line.startswith("error: "), fix in line) == (1, True, True)
    assert (await first.ask("m1"))[0] == "answered"


def test_run_imports_no_other_command(turnkeeper):
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from turnkeeper.cli import main; main(['run', '--config', 'missing.toml'])"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    ours = set(re.findall(r"turnkeeper\.cli\.([\w.]+)", loaded))
    assert ours == {"commands", "commands.run", "hangups", "setup", "terminal"}
    assert not {"rich.live", "tomli_w", "typer.rich_utils"} & set(loaded.split())


def test_each_command_is_listed_and_takes_a_config(turnkeeper):
    assert set(re.findall(r"^│ (\w+) ", turnkeeper.here("--help").out, re.MULTILINE)) == {*COMMANDS}
    assert [it for it in COMMANDS if "--config" not in turnkeeper.here(it, "--help").out] == []


@pytest.mark.parametrize(
    ("typed", "offered"), [("d", {"doctor", "drill"}), ("why --j", {"--json"})]
)
def test_the_shell_completes_commands_and_options(turnkeeper, monkeypatch, typed, offered):
    monkeypatch.setenv("_TURNKEEPER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"turnkeeper {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert set(turnkeeper.here().out.split()) == offered
