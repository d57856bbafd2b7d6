"""`turnkeeper export`: list chats, or print what was said in one."""

import asyncio
import json
from datetime import datetime
from textwrap import indent
from typing import Annotated

import typer

from turnkeeper.cli import display
from turnkeeper.cli.access import find_site, opened
from turnkeeper.cli.display import QUIET, styled
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, identifier, print_json, printable
from turnkeeper.operator.chats import ChatSummary, Line, latest_chats, whole_transcript
from turnkeeper.operator.site import Site


def export(
    adapter: Annotated[
        str | None,
        typer.Argument(metavar="[ADAPTER]", callback=identifier, help="Its name in the config."),
    ] = None,
    chat: Annotated[
        str | None,
        typer.Argument(metavar="[CHAT]", callback=identifier, help="Without it, chats are listed."),
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="The most chats to list.")
    ] = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Print a chat's transcript, as text or JSON, or list the chats."""
    site = find_site(config, store)
    if adapter is None or chat is None:
        _show_chats(*asyncio.run(_chats(site, adapter, limit)), as_json)
    elif not asyncio.run(_print_transcript(site, adapter, chat, as_json)):
        raise Failure(
            f"the store holds nothing said in chat {chat} on {adapter}",
            advice="`turnkeeper export` lists the chats.",
        )


async def _chats(site: Site, adapter: str | None, limit: int) -> tuple[list[ChatSummary], bool]:
    async with opened(site) as store:
        with display.waiting("Looking for chats"):
            return await latest_chats(store, adapter, limit)


def _show_chats(chats: list[ChatSummary], has_more: bool, as_json: bool) -> None:
    console = display.new_console()
    if as_json:
        print_json([each.model_dump(mode="json") for each in chats])
        return
    for each in chats:
        name = styled(f"{each.adapter} {each.chat}", "bold")
        console.print(name + styled(f"  {display.age(each.last_at)} ago", QUIET), soft_wrap=True)
        said = f"{each.user_name or each.user}: {each.text}"
        console.print(display.indented(display.one_line(said, QUIET)))
    if has_more:
        console.print(styled("… and more; --limit shows them", QUIET))
    if chats:
        console.print("\nTo print one:")
        display.suggest("export", chats[0].adapter, chats[0].chat)
    else:
        console.print("The store holds no such chat.")


async def _print_transcript(site: Site, adapter: str, chat: str, as_json: bool) -> bool:
    """Line by line, since a chat may be long. False if it is empty."""
    has_begun = False
    async with opened(site) as store:
        async for line in whole_transcript(store, adapter, chat):
            if as_json:
                opening = "," if has_begun else "["
                typer.echo(f"{opening}\n  {json.dumps(line.model_dump())}", nl=False)
            else:
                typer.echo(_as_text(line))
            has_begun = True
    if as_json:
        typer.echo("\n]" if has_begun else "[]")
    return has_begun


def _as_text(line: Line) -> str:
    """What was said is indented, so that it cannot pass for a heading."""
    who = " ".join(f"{line.author} ({line.role})".split()) if line.author else line.role
    thread = f", in thread {' '.join(line.thread.split())}" if line.thread else ""
    heading = f"{datetime.fromtimestamp(line.at).astimezone():%Y-%m-%d %H:%M:%S %Z}  {who}{thread}"
    said = "\n".join([*filter(None, [line.text]), *(f"[{name}]" for name in line.attachments)])
    return f"{printable(heading)}\n{indent(printable(said), '    ')}\n"
