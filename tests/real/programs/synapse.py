"""A real Synapse, in a virtual environment of its own, that talks to nothing beyond loopback."""

import json
import re
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.fakes.redis.server import free_port
from tests.real.programs.venvs import install_once

VERSION = "1.163.2"
PASSWORD = "password-for-tests"
START_DEADLINE = 180

_HOME = Path(__file__).parents[3] / ".cache" / f"synapse-{VERSION}"
_PYTHON = _HOME / "bin" / "python"
_NO_LIMIT = {"per_second": 1000, "burst_count": 1000}


def install():
    install_once(_HOME, f"matrix-synapse=={VERSION}")


def _settings(port):
    listener = {"port": port, "type": "http", "resources": [{"names": ["client"]}]}
    return {
        "server_name": "localhost",
        # Left to itself, it binds every interface, federates, and trusts an outside key server.
        "listeners": [listener | {"bind_addresses": ["127.0.0.1"]}],
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "signing_key_path": "signing.key",
        "media_store_path": "media",
        "registration_shared_secret": "test-only",
        "macaroon_secret_key": "test-only-2",
        "database": {"name": "sqlite3", "args": {"database": "hs.db"}},
        "refreshable_access_token_lifetime": "4s",
        "rc_message": _NO_LIMIT,
        "rc_room_creation": _NO_LIMIT,
        "rc_login": {"address": _NO_LIMIT, "account": _NO_LIMIT},
        "rc_joins": {"local": _NO_LIMIT},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _NO_LIMIT),
    }


class Synapse:
    def __init__(self, folder, **changes):
        """A setting of None is left to Synapse's default."""
        self._changes = changes
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = folder
        self._log = folder / "synapse.log"
        self._users = 0

    def __enter__(self):
        install()
        settings = _settings(self.port) | self._changes
        settings = {key: value for key, value in settings.items() if value is not None}
        (self._folder / "hs.yaml").write_text(json.dumps(settings))  # JSON is YAML.
        homeserver = (_PYTHON, "-m", "synapse.app.homeserver", "-c", "hs.yaml")
        self._run(*homeserver, "--generate-keys")
        self._process = self._spawn(*homeserver)
        try:
            self._wait_until_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def register(self, name):
        """A new account each time, so that no test sees another's rooms. Returns its id."""
        self._users += 1
        name = f"{name}{self._users}"
        options = ("-c", "hs.yaml", "-u", name, "-p", PASSWORD, "--no-admin", self.url)
        self._run(_HOME / "bin" / "register_new_matrix_user", *options)
        return f"@{name}:localhost"

    def statuses(self, user):
        """Of the user's requests so far, from the access log."""
        pattern = rf"{{{re.escape(user)}}} Processed request: .*? (\d{{3}})!? \""
        return [int(status) for status in re.findall(pattern, self._log.read_text())]

    def _spawn(self, *command):
        with self._log.open("ab") as log:
            # An empty environment names no proxy.
            return subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)

    def _run(self, *command):
        assert self._spawn(*command).wait(START_DEADLINE) == 0, self._log.read_text()[-5000:]

    def _wait_until_up(self):
        deadline = time.monotonic() + START_DEADLINE
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"Synapse did not start:\n{self._log.read_text()[-5000:]}")
            time.sleep(0.2)

    def _answers(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", "/_matrix/client/versions")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()
