"""A real tinyproxy on loopback, which wants a login and lets nothing off loopback."""

import asyncio
from contextlib import suppress

from tests.e2e.harness import eventually
from tests.fakes.redis.server import free_port
from tests.real.programs.debian import debian_program

PASSWORD = "proxy-password-for-tests"
SOURCE = "127.0.0.2"
"""The address that its own connections come from."""
_CONFIG = """
Listen 127.0.0.1
Port {port}
Bind {source}
Allow 127.0.0.1
BasicAuth keeper {password}
Filter "{folder}/allowed"
FilterDefaultDeny Yes
LogFile "{folder}/log"
LogLevel Connect
MaxClients 100
Timeout 600
"""


class Tinyproxy:
    def __init__(self, folder):
        self._port, self._folder = free_port(), folder
        self.url = f"http://keeper:{PASSWORD}@127.0.0.1:{self._port}"
        folder.mkdir()
        (folder / "allowed").write_text("^127\\.0\\.0\\.1$\n")
        config = _CONFIG.format(port=self._port, source=SOURCE, password=PASSWORD, folder=folder)
        (folder / "config").write_text(config)

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        program = debian_program("tinyproxy", "tinyproxy-bin")
        self._process = await asyncio.create_subprocess_exec(
            program, "-d", "-c", self._folder / "config"
        )
        await eventually(self._listens, "tinyproxy to listen")

    async def stop(self):
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _listens(self):
        with suppress(ConnectionError):
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.close()
            return True
        return False
