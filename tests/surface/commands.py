"""The commands, with their arguments, flags and environment variables."""

from typer.main import get_command

from tests.surface.values import shown
from turnkeeper.cli import _application
from turnkeeper.cli.setup import _PLATFORM_VARIABLES


def facts():
    root = get_command(_application([]))
    yield from _command("turnkeeper", root)
    yield from (f"turnkeeper {flag}" for flag in root.context_settings["help_option_names"])
    for name, command in root.commands.items():
        yield from _command(f"turnkeeper {name}", command)
    for platform, keys in _PLATFORM_VARIABLES.items():
        yield from (f"${variable} sets {platform}.{key}" for key, variable in keys.items())


def _command(subject, command):
    yield subject
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for each in command.params:
        if getattr(each, "hidden", False) or "completion" in each.name:  # Not ours to promise.
            continue
        is_argument = each in arguments
        names = [f"argument {arguments.index(each) + 1}"] if is_argument else each.opts
        for name in (*names, *each.secondary_opts):
            yield from _parameter(f"{subject} {name}", each)
        if each.required:
            yield f"{subject} requires {names[0]}"


def _parameter(subject, parameter):
    yield subject
    if getattr(parameter, "is_flag", False):
        yield f"{subject} takes no value"
    elif not parameter.required:
        yield f"{subject} defaults to {shown(parameter.default)}"
    if parameter.multiple:
        yield f"{subject} can be repeated"
    if parameter.envvar:
        yield f"{subject} is also ${parameter.envvar}"
    # Older versions of typer keep the bounds on the type.
    for words, bound in (("at least", "min"), ("at most", "max")):
        if (value := getattr(getattr(parameter, "type", parameter), bound, None)) is not None:
            yield f"{subject} requires {words} {shown(value)}"
