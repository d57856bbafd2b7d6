"""`turnkeeper backup`: write all that the store holds to a file."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from turnkeeper.cli import copying, display
from turnkeeper.cli.access import find_site, require_store
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, print_json
from turnkeeper.core.record.message import FORMAT
from turnkeeper.operator.backup import back_up


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier backup of that name.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Write all that the store holds to a file. The gateway can go on running."""
    if str(file) == "-":
        raise Failure("a backup cannot go to standard output", advice="Name a file.")
    site = find_site(config, store)
    require_store(site)
    with copying.at_work(lambda: "No backup was written.") as progress:
        summary = back_up(site, file, progress, overwrite=overwrite)
    size = file.stat().st_size
    if as_json:
        print_json(copying.facts(file, size, FORMAT, summary))
    else:
        display.say("ok", f"Backed up {copying.contents(summary)} to {file} ({decimal(size)}).")
