"""A host under test: the real `turnkeeper host`, or the same wiring inside the test's loop."""

from structlog import wrap_logger
from structlog.testing import LogCapture

from tests.e2e.harness import TURNKEEPER, GatewayProcess, GatewayUnderTest, merged
from turnkeeper import Config
from turnkeeper.host.process import Host

TOKEN = "host-token-for-tests"


def _hosted(host, settings):
    """The settings with the keys that lead to this host, for it and for its gateways."""
    return merged(settings, {"agents": {"default": {"host": host.url}}})


class HostProcess(GatewayProcess):
    def __init__(self, folder, settings, env=None):
        super().__init__(folder, settings, env)
        self.settings = _hosted(self, settings)

    def command(self):
        super().command()
        return [TURNKEEPER, "host", "default"]

    async def start(self):
        await super().start("/livez")


class EmbeddedHost(GatewayUnderTest):
    def __init__(self, folder, settings):
        super().__init__(folder, settings)
        self.settings = _hosted(self, merged({"recovery": {"drain": 0}}, settings))
        self.log = LogCapture()
        self.host = None

    async def start(self):
        config = Config.from_dict(self.settings, folder=self.folder)
        host = Host(
            config, "default", ("127.0.0.1", self.port), wrap_logger(None, processors=[self.log])
        )
        self.host = await host.__aenter__()

    async def stop(self):
        host, self.host = self.host, None
        if host:
            await host.__aexit__()

    async def close(self):
        if self.host:
            self.host.request_stop()
            self.host.request_stop()
        await self.stop()
        await super().close()
        assert "internal error" not in [line["event"] for line in self.log.entries]


def python(function):
    return {"type": "python", "target": function}
