"""`turnkeeper restore`: fill a store from a backup."""

from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.cli import copying, display
from turnkeeper.cli.access import find_site
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import JsonOption, print_json
from turnkeeper.operator import backup as backups


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `turnkeeper backup` wrote.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace all that the store holds.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that the file is whole.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Fill the store from a backup of either kind of store. Stop the gateway first."""
    site = None if check else find_site(config, store)
    with (
        copying.at_work(lambda: backups.aftermath(site) if site else "") as progress,
        backups.checked(file, progress) as backup,
    ):
        if site:
            backups.restore(site, backup, progress, overwrite=overwrite)
    summary = backup.summary
    if as_json:
        print_json(
            copying.facts(file, backup.size, backup.format, summary) | {"restored": not check}
        )
        return
    what = f"{copying.contents(summary)}, from {display.age(summary.began_at)} ago"
    if not site:
        display.say("ok", f"{file} is whole. It holds {what}.")
        return
    display.say("ok", f"Restored {what}, to {site.store_name}.")
    if site.config.store and site.database.exists():
        display.say(
            "left",
            f"Move {site.database} out of state_dir if this came from it, or its open messages will"
            " be reported as stranded.",
        )
