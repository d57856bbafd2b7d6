import pytest

from tests.fakes.chat_host import FakeChatHost
from turnkeeper import Config, ConfigError, SetupError
from turnkeeper_adapters.chat.email import EmailAdapter

TABLE = {
    "address": "Bot@example.org",
    "imap": "imaps://127.0.0.1",
    "smtp": "smtp://127.0.0.1:2525",
    "password": "a-password",
    "verified_by": "MX.example.org",
}
OAUTH = {"token_url": "http://127.0.0.1/token", "client_id": "id", "client_secret": "a-secret"}


def config(**changes):
    table = {key: value for key, value in (TABLE | changes).items() if value is not None}
    return Config.from_dict({"agents": {"echo": {}}, "adapters": {"email": table}})


def settings(**changes):
    return config(**changes).adapters["email"].settings


def test_letter_case_does_not_count():
    read = settings(allow="Ann@Example.org, *@EXAMPLE.net", routes={"Ann@Example.org": "echo"})
    assert (read.address, read.verified_by) == ("bot@example.org", "mx.example.org")
    assert (read.allow, *read.routes) == ({"ann@example.org", "*@example.net"}, "ann@example.org")


@pytest.mark.parametrize("value", [False, "false", " False"])
def test_verification_is_turned_off_only_by_saying_so(value):
    assert settings(verified_by=value).verified_by is False


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("verified_by", None, "required"),
        ("verified_by", True, "name the server"),
        ("address", "Bot <bot@example.org>", "with no name"),
        ("imap", "mail.example.org", "imaps://mail.example.org"),
        ("imap", "imaps://bot:a-password@127.0.0.1", "imaps://mail.example.org"),
        ("smtp", "imaps://127.0.0.1", "smtps://mail.example.org"),
        ("smtp", "smtp://127.0.0.1:99999", "out of range"),
        ("allow", ["example.org"], r"\*@example.org"),
        ("allow", ["*@*.example.org"], r"\*@example.org"),
    ],
)
def test_a_mistake_is_named_with_its_fix(key, value, fix):
    with pytest.raises(ConfigError, match=f"adapters.email.{key}: .*{fix}"):
        config(**{key: value})


@pytest.mark.parametrize("changes", [{"password": None}, {"oauth": OAUTH}])
def test_there_is_one_way_to_log_in(changes):
    with pytest.raises(SetupError, match="either"):
        EmailAdapter(settings(**changes), FakeChatHost())


def test_oauths_secrets_are_struck_from_logs():
    secrets = config(oauth=OAUTH | {"refresh_token": "a-token"}).secrets()
    assert {"a-secret", "a-token"} <= set(secrets)
