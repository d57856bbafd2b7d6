"""The `store` and `wait_replicas` settings."""

import re
import traceback

import pytest

from tests.fakes.redis.acl import MANUAL
from turnkeeper.app import store_for
from turnkeeper.config import Config, ConfigError
from turnkeeper.config.store_url import StoreUrl

WIRING = {"agents": {"echo": {}}, "adapters": {"api": {"type": "webhook", "secret": "s" * 32}}}


def config(**settings):
    return Config.from_dict(WIRING | settings)


@pytest.mark.parametrize(
    ("text", "addresses", "name", "options"),
    [
        ("redis://a", [("a", 6379)], "", {}),
        ("REDIS://:p@ss@a.b:1/2/", [("a.b", 1)], "", {"password": "p@ss", "db": "2"}),
        ("rediss://u:a%2Fb:+@[::1]:1", [("::1", 1)], "", {"username": "u", "password": "a/b:+"}),
        ("redis+sentinel://a,b:1/my%20one/3", [("a", 26379), ("b", 1)], "my one", {"db": "3"}),
        ("rediss+cluster://a:1,[::1],[::2]:2/", [("a", 1), ("::1", 6379), ("::2", 2)], "", {}),
        ("unix://:p@/run/r.sock?db=1", [], "/run/r.sock", {"password": "p", "db": "1"}),
    ],
)
def test_a_url_is_taken_apart(text, addresses, name, options):
    url = StoreUrl.parse(text)
    assert (list(url.addresses), url.name, url.options) == (addresses, name, options)


def test_the_urls_in_the_manual_can_be_read():
    examples = re.findall(r'^store = "(.*)"', MANUAL.read_text(), re.MULTILINE)
    assert [StoreUrl.parse(text).topology for text in examples] == ["sentinel", "standalone"]


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("postgres://:hunter2@127.0.0.1", "redis+sentinel"),
        ("hunter2", "leave it out for SQLite"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encode"),
        ("redis://u:1/hunter2@127.0.0.1", "percent-encode"),
        ("redis://u:1#hunter2@127.0.0.1", "percent-encode"),
        ("redis://u:1?hunter2@127.0.0.1", "percent-encode"),
        ("redis://:hunter2@", "redis://127.0.0.1:6379/0"),
        ("redis://:hunter2@127.0.0.1:65536", "redis://127.0.0.1:6379/0"),
        ("redis://:hunter2@127.0.0..1", "redis://127.0.0.1:6379/0"),
        ("redis://:hunter2@127.0.0.1:1,127.0.0.1:2", "redis+cluster://"),
        ("redis://:hunter2@127.0.0.1?retry_on_timeout=1", "unknown option"),
        ("redis://:hunter2@127.0.0.1/1?db=2", "twice"),
        ("redis://127.0.0.1?sentinel_password=hunter2", "unknown option"),
        ("redis://:hunter2@127.0.0.1?ssl_ca_certs=ca.crt", "start it with rediss"),
        ("rediss://:hunter2@127.0.0.1?ssl_keyfile=k", "add ssl_certfile"),
        ("rediss://:hunter2@127.0.0.1?ssl_check_hostname=maybe", "true or false"),
        ("redis+sentinel://:hunter2@127.0.0.1", "/service"),
        ("redis+sentinel://:hunter2@127.0.0.1,/main", "host:26379,host:26379"),
        ("redis+cluster://:hunter2@127.0.0.1/1", "only database 0"),
        ("unix://:hunter2@relative/r.sock", "unix:///"),
    ],
)
def test_a_bad_url_is_refused_with_its_fix_and_without_its_password(url, fix):
    with pytest.raises(ConfigError, match=f"^store: .*{re.escape(fix)}") as raised:
        config(store=url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("option", ["ssl_ca_certs", "ssl_certfile"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_tls_file_that_cannot_be_used_is_a_config_error(tmp_path, option, exists):
    if exists:
        (tmp_path / "a.pem").write_text("not PEM")
    with pytest.raises(ConfigError, match=f"store: point {option}"):
        store_for(config(store=f"rediss://127.0.0.1?{option}={tmp_path}/a.pem"))


@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        ("redis+cluster://u:a%2Fbc@127.0.0.1:1,[::1]:2", {"a%2Fbc", "a/bc"}),
        ("redis+sentinel://:data@[::1]/m?sentinel_password=a+%26b", {"data", "a+%26b", "a+&b"}),
        ("unix:///r.sock?password=short", {"short"}),
    ],
)
def test_every_password_is_a_secret(url, secrets):
    assert secrets <= set(config(store=url).secrets())
    assert not any(secret in repr(StoreUrl.parse(url)) for secret in secrets)


@pytest.mark.parametrize(
    "settings", [{"wait_replicas": 1}, {"wait_replicas": -1, "store": "redis://127.0.0.1"}]
)
def test_wait_replicas_needs_redis_and_a_count(settings):
    with pytest.raises(ConfigError, match=r"^wait_replicas: "):
        config(**settings)
