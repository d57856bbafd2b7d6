"""`turnkeeper status`: the gateway's health, and the turns that are open or went unanswered."""

import asyncio
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from rich.text import Text

from turnkeeper.cli import display
from turnkeeper.cli.access import find_site, opened
from turnkeeper.cli.display import QUIET, badge, styled
from turnkeeper.cli.setup import ConfigOption, PortOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, print_json
from turnkeeper.core.record.timeline import OPEN, UNANSWERED, Label
from turnkeeper.operator.lookup import explained
from turnkeeper.operator.reports import MessageReport
from turnkeeper.operator.site import NoHealth, Site
from turnkeeper.operator.unanswered import Group, causes
from turnkeeper.ports.store import StoreUnavailable


class Overview(BaseModel):
    url: str
    running: bool = False
    gateway_problem: str | None = None
    health: dict[str, Any] | None = None
    store: str
    store_problem: str | None = None
    turns: dict[Label, int] | None = None
    open: list[MessageReport] = []
    parked: list[MessageReport] = []
    failed: list[MessageReport] = []
    undeliverable: list[MessageReport] = []
    causes: list[Group] = []


def status(
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="The most turns in each list.")
    ] = 10,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
    port: PortOption = None,
) -> None:
    """Show the gateway's health, and the turns that are open or went unanswered."""
    site = find_site(config, store, port)
    overview = asyncio.run(_look(site, limit))
    if as_json:
        print_json(overview.model_dump(mode="json"))
    else:
        display.new_console().print(display.grid(*_parts(overview, site)))
        _show_turns(overview, limit)
    if overview.store_problem:
        raise Failure(f"the store cannot be read: {overview.store_problem}")


async def _look(site: Site, limit: int) -> Overview:
    overview = Overview(url=site.url, store=site.store_name)
    await asyncio.gather(_ask_gateway(site, overview), _read_store(site, overview, limit))
    return overview


async def _ask_gateway(site: Site, overview: Overview) -> None:
    try:
        health = await site.health()
    except NoHealth as error:
        overview.gateway_problem = str(error)
        return
    # On Redis any replica will do. SQLite has only one.
    if site.config.store or await site.is_home_of(health):
        overview.running, overview.health = True, health
    else:
        overview.gateway_problem = f"the gateway at {site.url} has another state_dir"


async def _read_store(site: Site, overview: Overview, limit: int) -> None:
    if not site.has_store:
        overview.turns = dict.fromkeys(Label, 0)
        return
    try:
        async with opened(site) as store:
            tallies = await store.tally([label.value for label in Label])
            records = {label: await store.labelled(label.value, limit) for label in Label}
            still_open = [record for label in OPEN for record in records[label]][:limit]
            overview.open = await explained(store, still_open, site.waits)
            for label in UNANSWERED:
                setattr(overview, label, await explained(store, records[label], site.waits))
            overview.causes = (await causes(store)).groups
    except StoreUnavailable as error:
        overview.store_problem = str(error)
        return
    overview.turns = {label: tallies[label].count for label in Label}


def _parts(overview: Overview, site: Site) -> list[tuple[Text, Text, Text]]:
    def row(name: str, state: str, *details: str | None) -> tuple[Text, Text, Text]:
        return styled(name), badge(state), styled("\n".join(filter(None, details)), QUIET)

    health = overview.health
    if health is None:
        rows = [row("gateway", "down", overview.gateway_problem)]
    else:
        peers = f", with {display.counted(health['peers'], 'peer')}" if health["peers"] else ""
        draining = [cause for cause in health["causes"] if cause.startswith("the gateway")]
        rows = [row("gateway", health["status"], overview.url + peers, *draining)]
    seen = health["store"] if health else {}
    if not site.has_store:
        rows.append(row("store", "none", f"no gateway has run with {overview.store}"))
    elif overview.store_problem or seen.get("cause"):
        rows.append(row("store", "down", overview.store, seen.get("cause")))
    elif seen.get("durability") == "at_risk":
        rows.append(row("store", "at_risk", overview.store, *seen["findings"]))
    else:
        rows.append(row("store", "ok", overview.store))
    for kind in ("adapter", "agent"):
        for name, part in health[f"{kind}s"].items() if health else ():
            since = part.get("last_receive_seconds")
            heard = None if since is None else f"last heard from its platform {since:.0f} s ago"
            rows.append(row(f"{kind} {name}", part["status"], part["cause"] or heard))
    for problem in health.get("problems", ()) if health else ():
        if problem["kind"] != "draining":
            lasted = f" (for {display.age(since)})" if (since := problem.get("since")) else ""
            cause = f"{problem['subject']}: {problem['cause']}{lasted}"
            rows.append(row("problem", "degraded", cause, problem["fix"]))
    return rows


def _show_turns(overview: Overview, limit: int) -> None:
    console, turns = display.new_console(), overview.turns
    if turns is None:
        return
    if not any(turns.values()):
        console.print("\nNo turn is open or unanswered.")
    if overview.open:
        counts = [f"{turns[label]} {label.replace('_', ' ')}" for label in OPEN if turns[label]]
        _show_list(f"Open: {', '.join(counts)}", overview.open, sum(turns[it] for it in OPEN))
        if not overview.running:
            console.print("\nThese are stored, and go on when the gateway runs.")
    for label in UNANSWERED:
        if listed := getattr(overview, label):
            _show_list(f"{label.capitalize()}: {turns[label]}", listed, turns[label])
    if overview.causes:
        _show_causes(overview.causes, limit)


def _show_causes(groups: list[Group], limit: int) -> None:
    console = display.new_console()
    if any(group.count > 1 for group in groups):
        console.print(styled("\nUnanswered, by cause", "bold"))
        console.print(display.indented(display.grid(*map(_cause, groups[:limit]))))
    console.print("\nTo retry them all, or one by its key:")
    display.suggest("retry", "--all")


def _cause(group: Group) -> tuple[Text, Text, Text]:
    first, last = display.age(group.first_at), display.age(group.last_at)
    when = f"{last} ago" if first == last else f"from {first} to {last} ago"
    where = f"\n{display.counted(group.chats, 'chat')} on {group.adapter}, {when}"
    return styled(str(group.count)), badge(group.state), styled(group.reason) + styled(where, QUIET)


def _show_list(title: str, listed: list[MessageReport], total: int) -> None:
    console = display.new_console()
    console.print(styled(f"\n{title}", "bold"))
    display.show_list(listed)
    if total > len(listed):
        console.print(styled(f"  … and {total - len(listed)} more; --limit shows them", QUIET))
