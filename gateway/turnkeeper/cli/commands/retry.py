"""`turnkeeper retry`: run a turn again, or send its answer again."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from turnkeeper.cli import display
from turnkeeper.cli.access import act, acting, find_site, opened, require_adapter
from turnkeeper.cli.choosing import only_match
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import (
    Failure,
    JsonOption,
    YesOption,
    confirmed,
    identifier,
    print_json,
)
from turnkeeper.core.record.timeline import Outcome
from turnkeeper.operator import unanswered
from turnkeeper.operator.actions import Operator
from turnkeeper.operator.site import Site
from turnkeeper.operator.unanswered import Place, Retried, Selection
from turnkeeper.ports.settings import Duration
from turnkeeper.ports.store import Store

_ROOM_POLL = 0.5
_ROOM_PATIENCE = 120


def _duration(text: str) -> float:
    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise typer.BadParameter('write a duration like "30m", "2h" or "1d"') from None


def retry(
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", callback=identifier, help="A message's key, or an id that only it has."
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Retry all that went unanswered, oldest first.")
    ] = False,
    since: Annotated[
        float | None,
        typer.Option(metavar="AGE", parser=_duration, help="With --all: only the last 2h, say."),
    ] = None,
    adapter: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --all: only this adapter's.")
    ] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Run a parked or failed turn again, or resend an undeliverable answer."""
    if everything == (query is not None):
        raise typer.BadParameter("give either an ID or --all")
    if query is not None:
        if since is not None or adapter is not None:
            raise typer.BadParameter("--since and --adapter go with --all")
        _retry_one(query, as_json, config, store)
        return
    site = find_site(config, store)
    require_adapter(site, adapter)
    start = Place(0 if since is None else max(time.time() - since, 0))
    wanted, count = asyncio.run(_select(site, Selection(start, adapter=adapter)))
    done = Retried()
    if count:
        if not yes and not confirmed(f"Retry {display.counted(count, 'unanswered message')}?"):
            raise Failure("nothing was retried; --yes skips the question")
        done = asyncio.run(_retry_all(site, wanted, count, config, store))
    if as_json:
        print_json(done.model_dump(mode="json"))
    else:
        _show(done)
    if done.skipped:
        raise Failure(f"{display.counted(len(done.skipped), 'message')} could not be retried")


def _retry_one(query: str, as_json: bool, config: Path | None, store: str | None) -> None:
    fits = "is parked, failed or undeliverable"
    report = only_match(find_site(config, store), query, lambda it: it.can_retry, fits, as_json)
    _, is_new = act(config, store, lambda it: it.retry(report.key), f"retry {report.key}")
    if as_json:
        print_json({"status": "accepted" if is_new else "duplicate", "key": report.key})
        return
    what = "be sent again" if report.outcome is Outcome.UNDELIVERABLE else "run again"
    done = "Queued" if is_new else "Already queued"
    display.say("ok", f"{done} to {what}, when the gateway runs. To follow it:")
    display.suggest("why", report.key)


async def _select(site: Site, wanted: Selection) -> tuple[Selection, int]:
    async with opened(site) as store:
        with display.waiting("Counting"):
            wanted = await unanswered.as_of_now(store, wanted)
            return wanted, await unanswered.count(store, wanted)


async def _retry_all(
    site: Site, wanted: Selection, count: int, config: Path | None, url: str | None
) -> Retried:
    """A chat's queue takes only so many, so the rest wait for as long as it keeps moving."""
    async with acting(config, url) as operator, opened(site) as store:
        with display.progress() as report:

            def show(done: int) -> None:
                report("Retrying", done, count)

            show(0)
            done = await _one_pass(operator, store, wanted, show)
            moved_at = time.monotonic()
            while _busy(done) and time.monotonic() - moved_at < _ROOM_PATIENCE:
                if not await store.replicas():
                    break
                await asyncio.sleep(_ROOM_POLL)
                again = await _one_pass(operator, store, wanted, lambda _: None)
                moved_at = time.monotonic() if again.retried else moved_at
                done.retried, done.skipped = done.retried + again.retried, again.skipped
                show(done.matched - _busy(done))
    return done


async def _one_pass(
    operator: Operator, store: Store, wanted: Selection, show: Callable[[int], None]
) -> Retried:
    done = Retried()
    async for found in unanswered.batches(store, wanted):
        await operator.retry_each(found, done)
        show(done.matched - _busy(done))
    return done


def _busy(done: Retried) -> int:
    return sum(each.is_busy for each in done.skipped)


def _show(done: Retried) -> None:
    if not done.matched:
        display.say("ok", "Nothing that went unanswered is left to retry.")
        return
    if done.duplicates:
        were = display.counted(done.duplicates, "message")
        display.say("ok", f"{were} had a retry already, alone or in a turn with others.")
    for reason, count in Counter(each.reason for each in done.skipped).most_common():
        first = next(each.key for each in done.skipped if each.reason == reason)
        display.say("skipped", f"Skipped {count}, such as {first}: {reason}.")
    if done.retried:
        queued = display.counted(done.retried, "turn")
        display.say("ok", f"Queued {queued}, to go on when the gateway runs. To follow them:")
        display.suggest("status")
