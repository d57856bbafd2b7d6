"""The parts of the surface. Each is recorded in a file of its name."""

from tests.surface import commands, config, names, traffic

PARTS = {
    "commands": commands.facts,
    "config": config.facts,
    "names": names.facts,
    "traffic": traffic.facts,
}
