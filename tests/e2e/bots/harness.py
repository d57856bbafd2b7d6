"""A bot under test, in a process of its own.

async with BotProcess(tmp_path / "bot", [sys.executable, script], {"TOKEN": token}) as bot:
    gateway = await run(agents={"default": {"type": "bot", "url": bot.url}})
    await bot.start(GATEWAY=f"{gateway.url}/bots/telegram")     # It also gets PORT.
    await bot.kill()
    await bot.start()
"""

import asyncio
from contextlib import suppress

from tests.e2e.harness import GatewayProcess, eventually


class BotProcess(GatewayProcess):
    """It is run, signalled and read as a gateway is."""

    def __init__(self, folder, command, env=None):
        super().__init__(folder, {})
        self.env = {"PORT": str(self.port), "PYTHONUNBUFFERED": "1", **(env or {})}
        self._command = [str(word) for word in command]

    async def __aenter__(self):
        """It is not started yet, since it and the gateway each need the other's address."""
        return self

    def command(self):
        return self._command

    async def spawn(self, **env):
        """Start the process, and wait for nothing. `env` stays for later starts."""
        self.env |= env
        await super().spawn()

    async def start(self, **env):
        """Start it, and wait until it listens."""
        await self.spawn(**env)
        await self.listening(lambda: self.process.returncode is None)

    async def listening(self, is_alive):
        async def listens():
            assert is_alive(), f"the bot exited:\n{self.output}"
            with suppress(ConnectionError):
                (await asyncio.open_connection("127.0.0.1", self.port))[1].close()
                return True

        await eventually(listens, "the bot to start")

    async def supervise(self):
        """Start it again whenever it exits, as systemd would, until this task is cancelled."""
        while True:
            await self.process.wait()
            await self.spawn()

    async def printed(self, words, count=1):
        async def probe():
            return self.output.count(words) >= count

        await eventually(probe, f"the bot to print {words!r}")
