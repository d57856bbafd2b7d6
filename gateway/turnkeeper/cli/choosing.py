"""The one message that a command is to act on."""

import asyncio
from collections.abc import Callable

from turnkeeper.cli import display
from turnkeeper.cli.access import find_messages
from turnkeeper.cli.terminal import Failure, print_json
from turnkeeper.operator.reports import MessageReport
from turnkeeper.operator.site import Site

_MOST_SEARCHED = 200
_MOST_LISTED = 20


def only_match(
    site: Site, query: str, fits: Callable[[MessageReport], bool], fitting: str, as_json: bool
) -> MessageReport:
    """Of several, even a lone one that fits is only listed: the choice is the operator's."""
    found = asyncio.run(find_messages(site, query, _MOST_SEARCHED))
    if not found:
        raise Failure(f"no message has the id {query}; `turnkeeper why` says what that can mean")
    if len(found) == 1:
        return found[0]
    candidates = list(filter(fits, found))[:_MOST_LISTED]
    if as_json:
        print_json({"status": "ambiguous", "candidates": [report.key for report in candidates]})
    else:
        display.show_list(candidates)
    if not candidates:
        raise Failure(f"{query} matches several messages, but none {fitting}")
    raise Failure(f"{query} matches several messages; give one of the keys above")
