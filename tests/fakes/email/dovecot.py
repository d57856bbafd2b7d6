"""A real Dovecot 2.3 on loopback, unpacked from Debian's packages. All users share a password."""

import grp
import imaplib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sysconfig
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from tests.fakes.redis.server import free_port, wait_until
from tests.fakes.redis.tls import Certificates
from tests.real.programs.debian import debian_tree

PASSWORD = "mail-pässword-for-tests"
NAME = "mail.example.test"
"""Its certificate has this name too. No resolver knows it, so only a test's proxy leads there."""

_PACKAGES = ("dovecot-core", "dovecot-imapd", "liblua5.4-0", "libsodium23", "libunwind8")
_CONFIG = """
listen = 127.0.0.1
protocols = imap
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
libexec_dir = {programs}
mail_plugin_dir = {programs}/modules
import_environment = TZ LD_LIBRARY_PATH
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:~/mail
mail_fsync = never
ssl_cert = <{tls}/server.crt
ssl_key = <{tls}/server.key
auth_mechanisms = plain {mechanisms}
auth_failure_delay = 0
{oauth}
passdb {{
  driver = static
  args = password={password}
  mechanisms = plain
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/homes/%u allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
_OAUTH = """passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth
}}"""
_INTROSPECTION = """
introspection_mode = post
introspection_url = {url}
username_attribute = username
active_attribute = active
active_value = true
"""


@cache
def shared():
    """One for all of a process's tests that do not stop it."""
    return Dovecot().start()


class Dovecot:
    """With `introspection`, a URL, it takes XOAUTH2 too."""

    def __init__(self, introspection=None):
        self._root = debian_tree("dovecot", *_PACKAGES)
        if not (self._root / "usr/lib/dovecot/director").exists():
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("this system's Dovecot is 2.4 or later, which has other settings")
        self.port, self.tls_port = free_port(), free_port()
        # Not under pytest's folder, which only its owner can enter: Dovecot never works as root.
        self.folder = folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self._processes = []
        self.close = weakref.finalize(self, _remove, self._processes, folder)
        account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        folder.chmod(0o755)
        (folder / "homes").mkdir()
        os.chown(folder / "homes", account.pw_uid, account.pw_gid)
        self.tls = Certificates(folder / "tls", f"IP:127.0.0.1,DNS:{NAME}").directory
        (folder / "oauth").write_text(_INTROSPECTION.format(url=introspection))
        config = _CONFIG.format(
            folder=folder,
            programs=self._root / "usr/lib/dovecot",
            user=account.pw_name,
            group=grp.getgrgid(account.pw_gid).gr_name,
            tls=self.tls,
            password=PASSWORD,
            port=self.port,
            tls_port=self.tls_port,
            mechanisms="xoauth2" if introspection else "",
            oauth=_OAUTH.format(folder=folder) if introspection else "",
        )
        (folder / "config").write_text(config)
        self._relocate_modules()

    def _relocate_modules(self):
        """No setting moves its TLS module. A path of the same length does, from `base_dir`."""
        programs, modules = self._root / "usr/lib/dovecot", self.folder / "modules"
        modules.mkdir()
        shutil.copy(programs / "modules/libssl_iostream_openssl.so", modules)
        library = (programs / "libdovecot.so.0").read_bytes()
        moved = library.replace(b"/usr/lib/dovecot/modules\0", b"./././././././../modules\0")
        (self.folder / "libdovecot.so.0").write_bytes(moved)

    def start(self):
        root, config = self._root, self.folder / "config"
        folders = ("dovecot", "dovecot/modules/old-stats", sysconfig.get_config_var("MULTIARCH"))
        libraries = ":".join(map(str, [self.folder, *(root / "usr/lib" / it for it in folders)]))
        # What the server does by itself, but with a doveconf that it expects in /usr/bin.
        reader = [root / "usr/bin/doveconf", "-f", "service=master", "-c", config, "-m", "master"]
        process = subprocess.Popen(
            [*reader, "-p", "-e", root / "usr/sbin/dovecot", "-F", "-c", config],
            env={"LD_LIBRARY_PATH": libraries},
            start_new_session=True,
        )
        self._processes.append(process)
        wait_until(lambda: process.poll() is not None or self._listens(), "Dovecot to listen")
        assert process.poll() is None, "Dovecot did not start"
        return self

    def stop(self):
        _kill(self._processes)
        (self.folder / "run/master.pid").unlink(missing_ok=True)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def session(self, user):
        client = imaplib.IMAP4("127.0.0.1", self.port, timeout=60)
        client.authenticate("PLAIN", lambda _: f"\0{user}\0{PASSWORD}".encode())
        return client

    def maildir(self, user):
        return self.folder / "homes" / user / "mail"

    def renumber(self, user):
        """Lose a mailbox's index, as a restore does. Dovecot then makes up a new UIDVALIDITY."""
        for file in self.maildir(user).glob("dovecot*"):
            if "uidvalidity" not in file.name:
                file.unlink()


def _kill(processes):
    while processes:
        process = processes.pop()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _remove(processes, folder):
    _kill(processes)
    shutil.rmtree(folder, ignore_errors=True)
