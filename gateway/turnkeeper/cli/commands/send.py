"""`turnkeeper send`: a message to a chat, delivered as durably as an answer."""

import mimetypes
import sys
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.cli import display
from turnkeeper.cli.access import act, find_site, require_store
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import (
    AdapterArgument,
    ChatArgument,
    Failure,
    JsonOption,
    identifier,
    print_json,
    printable,
    unshielded,
)
from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.operator.actions import fresh_key
from turnkeeper.ports.settings import Limits


def send(
    adapter: AdapterArgument,
    chat: ChatArgument,
    text: Annotated[
        str,
        typer.Argument(
            metavar="[TEXT]", callback=unshielded, help="Markdown, or - for standard input."
        ),
    ] = "",
    thread: Annotated[
        str | None, typer.Option(metavar="ID", callback=identifier, help="A thread of the chat.")
    ] = None,
    file: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A file to attach. Repeatable.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="ID", callback=identifier, help="Send only once for this id."),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Send a message to a chat, without the agent."""
    site = find_site(config, store)
    if not site.config.source:  # In the wrong folder, no gateway would ever find it.
        require_store(site)
    text = _standard_input(site.config.limits) if text == "-" else text
    files = [_attachment(path, site.config.limits) for path in file or ()]
    route, key = Route(adapter, chat, thread), key or fresh_key()
    stored, is_new = act(config, store, lambda operator: operator.send(route, key, text, files))
    if as_json:
        print_json({"status": "accepted" if is_new else "duplicate", "key": stored})
        return
    done = (
        "Queued to be sent, when the gateway runs"
        if is_new
        else "This key has been used, so nothing was added"
    )
    display.say("ok", f"{done}. To follow it:")
    display.suggest("why", stored)


def _standard_input(limits: Limits) -> str:
    try:
        # One more than the limit is enough to be refused.
        return unshielded(sys.stdin.read(limits.text + 1))
    except (UnicodeDecodeError, typer.BadParameter):
        raise Failure("standard input is not UTF-8; attach it with --file") from None


def _attachment(path: Path, limits: Limits) -> File:
    try:
        with path.open("rb") as source:
            data = source.read(limits.attachment + 1)
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    media_type = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
    return File(printable(path.name), media_type, data)
