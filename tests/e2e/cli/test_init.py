import getpass
import sys

import pytest

from tests.e2e.cli.platforms import EVERY, every_platform
from tests.fakes.openai_server import FakeOpenAI
from turnkeeper import Config

URL = "http://127.0.0.1:9/v1"


def secret_of(settings, key):
    return getattr(settings, key).get_secret_value()


def test_with_no_flags_it_writes_a_config_that_passes_doctor(turnkeeper):
    assert turnkeeper.here("init", "--port", 0).code == 0
    assert turnkeeper.here("doctor").words.endswith("All is well.")
    secret = secret_of(Config.load("turnkeeper.toml").adapters["webhook"].settings, "secret")
    assert secret not in (turnkeeper.folder / "turnkeeper.toml").read_text()
    assert (turnkeeper.folder / ".env").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        (("--agent", URL, "--model", 'a "b"\\\x7f🙂'), "model", 'a "b"\\\x7f🙂'),
        (("--type", "http", "--agent", URL), "url", URL),
        (("--type", "A2A", "--agent", URL), "url", URL),
        (("--type", "python", "--agent", "mybot:answer"), "target", "mybot:answer"),
        (("--type", "pydantic-ai", "--agent", "app:agent"), "target", "app:agent"),
        (("--type", "ag-ui", "--agent", URL), "url", URL),
        (("--type", "acp", "--agent", "coder 'a b'"), "command", ("coder", "a b")),
    ],
)
def test_each_type_of_agent_loads(turnkeeper, flags, key, value):
    assert turnkeeper.here("init", *flags, "--config", "etc/bot.toml").code == 0
    assert getattr(Config.load("etc/bot.toml").agents["default"].settings, key) == value


@pytest.mark.parametrize(
    ("flags", "platform", "library"),
    [((), "telegram", "aiogram"), (("--platform", "slack"), "slack", "bolt")],
)
def test_for_a_bot_it_shows_the_line_to_change(turnkeeper, flags, platform, library):
    result = turnkeeper.here("init", "--type", "bot", "--port", 8001, *flags)
    config = Config.load("turnkeeper.toml")
    assert (config.agents["default"].type, list(config.adapters)) == ("bot", [platform])
    assert f"from turnkeeper.bots.{library} import serve" in result.words
    assert f'gateway="http://127.0.0.1:8001/bots/{platform}", port=9000)' in result.words
    assert not config.adapters[platform].settings.allow
    assert (
        "a drill would write to real chats" in turnkeeper.here("drill", "--agent", "default").words
    )


def test_a_bot_on_a_platform_that_has_none_is_refused(turnkeeper):
    result = turnkeeper.here("init", "--type", "bot", "--platform", "discord")
    assert (result.code, "telegram or slack" in result.words) == (2, True)


async def test_it_takes_up_the_environment_without_copying_it(turnkeeper, monkeypatch):
    async with every_platform() as variables, FakeOpenAI(api_key="sk-key-1") as openai:
        variables["OPENAI_API_KEY"] = openai.api_key
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        flags = ("--agent", openai.base_url, "--model", "test-model", "--allow", -7, "--port", 0)
        assert (await turnkeeper("init", *flags, "--allow", "ann@example.org")).code == 0
        assert (await turnkeeper("doctor")).words.endswith("All is well.")
    adapters = Config.load("turnkeeper.toml").adapters
    assert list(adapters) == EVERY
    assert {name: adapters[name].settings.allow for name in ("telegram", "email", "teams")} == {
        "telegram": {"-7", "ann@example.org"},
        "email": {"ann@example.org"},
        "teams": {"-7"},
    }
    written = "".join(path.read_text() for path in turnkeeper.folder.iterdir())
    assert not [value for value in variables.values() if value in written]


@pytest.mark.parametrize("platform", EVERY)
def test_a_missing_token_gets_a_placeholder_that_doctor_finds(turnkeeper, monkeypatch, platform):
    for name in ("BASE_URL", "OPENID_URL", "TOKEN_URL"):
        monkeypatch.setenv(f"{platform.upper()}_{name}", "http://127.0.0.1:9")
    for name in ("imap", "smtp"):
        monkeypatch.setenv(f"EMAIL_{name.upper()}", f"{name}://127.0.0.1:9")
    result = turnkeeper.here("init", "--platform", platform, "--port", 0)
    assert f"Fill in {platform.upper()}_" in result.words
    assert Config.load("turnkeeper.toml").adapters[platform].settings.pairing
    checked = turnkeeper.here("doctor")
    assert checked.code == 1
    assert "there is only a placeholder for" in checked.words


def test_variables_that_other_programs_use_take_up_no_platform(turnkeeper, monkeypatch):
    for name in ("EMAIL_ADDRESS", "EMAIL_PASSWORD", "TEAMS_APP_ID", "MATTERMOST_TOKEN"):
        monkeypatch.setenv(name, "somebody else's")
    assert turnkeeper.here("init").code == 0
    assert list(Config.load("turnkeeper.toml").adapters) == ["webhook"]


def test_a_platform_whose_extra_is_missing_names_the_command(turnkeeper, monkeypatch):
    for name in [name for name in sys.modules if ".chat.teams" in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "jwt", None)
    result = turnkeeper.here("init", "--platform", "teams")
    assert (result.code, 'pip install ".[teams]"' in result.words) == (2, True)


def test_a_url_with_a_password_goes_to_the_env_file(turnkeeper):
    url = "redis://:hunter22@127.0.0.1:9/0"
    result = turnkeeper.here("init", "--store", url)
    assert Config.load("turnkeeper.toml").store == url
    assert "hunter22" not in (turnkeeper.folder / "turnkeeper.toml").read_text() + result.words


def test_on_a_terminal_it_asks_until_the_answers_make_sense(turnkeeper, monkeypatch):
    hidden = iter(["", "123:typed-token"])
    monkeypatch.setattr(getpass, "getpass", lambda *_, **__: next(hidden))
    monkeypatch.setenv("TELEGRAM_BASE_URL", "http://127.0.0.1:9")
    answers = ["", URL, "tiny", "telegarm", "Telegram webhook", "7, 8"]
    result = turnkeeper.here("init", stdin="\n".join(answers) + "\n", terminal=True)
    assert 'did you mean "telegram"?' in result.out
    assert "typed-token" not in result.words
    config = Config.load("turnkeeper.toml")
    telegram = config.adapters["telegram"].settings
    assert (secret_of(telegram, "token"), telegram.allow) == ("123:typed-token", {"7", "8"})
    assert (config.agents["default"].settings.model, "webhook" in config.adapters) == ("tiny", True)


def test_only_force_replaces_the_config_and_even_that_keeps_the_secrets(turnkeeper):
    file, dotenv = turnkeeper.folder / "turnkeeper.toml", turnkeeper.folder / ".env"
    file.write_text("# mine")
    dotenv.write_text("OTHER=1\nWEBHOOK_SECRET=my-own-secret")
    assert turnkeeper.here("init").err == "error: turnkeeper.toml exists; --force replaces it\n"
    assert file.read_text() == "# mine"

    assert turnkeeper.here("init", "--force", "--store", "redis://:pw@127.0.0.1:9").code == 0
    assert secret_of(Config.load(file).adapters["webhook"].settings, "secret") == "my-own-secret"
    assert dotenv.read_text().startswith("OTHER=1\n")
    assert dotenv.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (("--agent", URL), "--agent and --model go together"),
        (("--agent", "localhost", "--model", "m"), "write a URL like"),
        (("--type", "http"), "needs --agent"),
        (("--type", "acp", "--agent", "coder 'a"), "no closing quotation"),
        (("--platform", "slak"), 'did you mean "slack"?'),
        (("--port", "70000"), "server.port"),
    ],
)
def test_bad_flags_write_nothing(turnkeeper, flags, fix):
    result = turnkeeper.here("init", *flags)
    assert (result.code, turnkeeper.files()) == (2, [])
    assert fix in result.err
