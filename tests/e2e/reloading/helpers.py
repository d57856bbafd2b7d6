import signal

from tests.e2e.harness import eventually, to_toml
from turnkeeper import Config


async def hang_up(gateway):
    """Send SIGHUP, and return the log line that says how the reload ended."""

    def ends():
        return [line for line in gateway.logs if line["event"] in ("reloaded", "reload failed")]

    async def has_ended():
        return ends()[before:]

    before = len(ends())
    gateway.send_signal(signal.SIGHUP)
    return (await eventually(has_ended, "a reload"))[0]


def save(gateway, **changes):
    gateway.configure(**changes)
    (gateway.folder / "turnkeeper.toml").write_text(to_toml(gateway.settings))


async def reload(gateway, **changes):
    """Of a process."""
    save(gateway, **changes)
    line = await hang_up(gateway)
    assert line["event"] == "reloaded", line
    return line


async def reload_embedded(gateway, **changes):
    gateway.configure(**changes)
    return await gateway.gateway.reload(Config.from_dict(gateway.settings, folder=gateway.folder))
