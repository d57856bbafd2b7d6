"""`turnkeeper retry`: run a turn again, or send its answer again."""

import asyncio
from typing import Annotated

import typer

from turnkeeper.cli import display
from turnkeeper.cli.access import acting, find_messages, find_site
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, identifier, print_json
from turnkeeper.core.record.timeline import RETRIABLE, Outcome
from turnkeeper.operator.reports import MessageReport
from turnkeeper.ports.web import BadInput

_MOST_SEARCHED = 200
_MOST_LISTED = 20


def retry(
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
    """Run a parked or failed turn again, or resend an undeliverable answer."""
    found = asyncio.run(find_messages(find_site(config, store), query, _MOST_SEARCHED))
    if not found:
        raise Failure(f"no message has the id {query}; `turnkeeper why` says what that can mean")
    if len(found) > 1:
        raise _ambiguous(query, found, as_json)
    [report] = found

    async def submit() -> tuple[str, bool]:
        async with acting(config, store) as operator:
            try:
                return await operator.retry(report.key)
            except BadInput as error:
                raise Failure(f"cannot retry {report.key}: {error.reason}") from None

    _, is_new = asyncio.run(submit())
    if as_json:
        print_json({"status": "accepted" if is_new else "duplicate", "key": report.key})
        return
    what = "be sent again" if report.outcome is Outcome.UNDELIVERABLE else "run again"
    done = "Queued" if is_new else "Already queued"
    display.say("ok", f"{done} to {what}, when the gateway runs. To follow it:")
    display.suggest("why", report.key)


def _ambiguous(query: str, found: list[MessageReport], as_json: bool) -> Failure:
    """Even a lone candidate is only listed: a turn may have effects, so the choice is not ours."""
    candidates = [report for report in found if report.outcome in RETRIABLE][:_MOST_LISTED]
    if as_json:
        print_json({"status": "ambiguous", "candidates": [report.key for report in candidates]})
    else:
        display.show_list(candidates)
    if not candidates:
        return Failure(
            f"{query} matches several messages, but none is parked, failed or undeliverable"
        )
    return Failure(f"{query} matches several messages; give one of the keys above")
