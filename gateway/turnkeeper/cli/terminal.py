"""What every command shares about its arguments and its text. It imports nothing heavy."""

import json
import re
from collections.abc import Sequence
from typing import Annotated

import typer

_NEGATIVE_NUMBER = re.compile(r"-\d+")
# Control characters, line separators, marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


class Failure(Exception):
    """A command cannot do what was asked. Its text is the line that says why."""

    def __init__(self, reason: str, *, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


def printable(text: str) -> str:
    """Text that cannot drive a terminal: whatever could is shown as its escape."""
    lines = text.replace("\r\n", "\n").replace("\t", "    ")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], lines)


def confirmed(question: str) -> bool:
    try:
        return typer.confirm(printable(question), err=True)
    except typer.Abort:
        typer.echo(err=True)
        return False


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def shielded(args: Sequence[str]) -> list[str]:
    """A Telegram group's id is negative. A space before it keeps it from being an option."""
    return [f" {arg}" if _NEGATIVE_NUMBER.fullmatch(arg) else arg for arg in args]


def unshielded(value: str) -> str:
    """An argument as it was typed."""
    if re.search("[\ud800-\udfff]", value):
        raise typer.BadParameter("it is not UTF-8")
    return value[1:] if value[:1] == " " and _NEGATIVE_NUMBER.fullmatch(value[1:]) else value


def identifier(value: str | None) -> str | None:
    """The callback of every argument that is an id."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is blank")
    return value and unshielded(value)


AdapterArgument = Annotated[
    str, typer.Argument(metavar="ADAPTER", callback=identifier, help="Its name in the config.")
]
ChatArgument = Annotated[
    str, typer.Argument(metavar="CHAT", callback=identifier, help="The chat's id on the platform.")
]
