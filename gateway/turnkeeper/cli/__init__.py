"""The `turnkeeper` command. It turns every failure into a line and an exit code."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from turnkeeper.app import StartError
from turnkeeper.cli.terminal import Failure, printable, shielded
from turnkeeper.config import ConfigError
from turnkeeper.engine.replica.tasks import error_fields
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import StoreUnavailable
from turnkeeper.ports.web import BadInput

_COMMANDS = {
    "init": "Set up",
    "doctor": "Set up",
    "run": "Set up",
    "host": "Set up",
    "drill": "Set up",
    "status": "Look",
    "why": "Look",
    "export": "Look",
    "retry": "Act",
    "stop": "Act",
    "send": "Act",
    "pair": "Act",
    "forget": "Act",
    "backup": "Keep",
    "restore": "Keep",
}


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"turnkeeper {version('turnkeeper')}")
        raise typer.Exit


def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A gateway between chat platforms and any agent. Kill it, and people still get answers."""


def _application(args: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_about,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    # Only the command that was asked for is imported, since start-up time is recovery time.
    for name in args[:1] if args and args[0] in _COMMANDS else _COMMANDS:
        command = getattr(import_module(f"{__name__}.commands.{name}"), name)
        app.command(rich_help_panel=_COMMANDS[name])(command)
    return app


def main(args: Sequence[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has every character.
        sys.stdout.reconfigure(errors="replace")
    try:
        _application(args)(args=shielded(args), prog_name="turnkeeper")
    except ConfigError as error:
        _fail(str(error), 2)
    except Failure as error:
        _fail(str(error), 1, error.advice)
    except (StartError, BadInput, SetupError, StoreUnavailable, OSError) as error:
        _fail(str(error), 1)
    except Exception as error:  # noqa: BLE001 - its text, like a traceback, may quote a secret
        _fail("internal error: {error} at {at}".format(**error_fields(error)), 1)


def _fail(reason: str, code: int, advice: str = "") -> NoReturn:
    for line in printable(reason).split("\n"):
        typer.echo(f"error: {line}", err=True)
    if advice:
        typer.echo(printable(advice), err=True)
    sys.exit(code)
