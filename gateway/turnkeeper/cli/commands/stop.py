"""`turnkeeper stop`: end one open turn, or dismiss an unanswered one."""

from typing import Annotated

import typer

from turnkeeper.cli import display
from turnkeeper.cli.access import act, find_site
from turnkeeper.cli.choosing import only_match
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import JsonOption, identifier, print_json


def stop(
    query: Annotated[
        str,
        typer.Argument(
            metavar="ID", callback=identifier, help="A message's key, or an id that only it has."
        ),
    ],
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """End an open turn and tell its sender, or dismiss an unanswered one."""
    site = find_site(config, store)
    key = only_match(site, query, lambda it: it.can_stop, "is open or unanswered", as_json).key
    action, is_new = act(config, store, lambda operator: operator.stop(key), f"stop {key}")
    if as_json:
        print_json({"status": "accepted" if is_new else "duplicate", "key": key, "action": action})
        return
    what = "end it, and tell its sender" if action == "stop" else "take it off the list"
    display.say("ok", f"The gateway was {'' if is_new else 'already '}asked to {what}. To check:")
    display.suggest("why", key)
