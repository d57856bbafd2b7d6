"""`turnkeeper pair`: let in a stranger who holds a code, list who is in, or take that back."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from turnkeeper.cli import display
from turnkeeper.cli.access import find_site, opened, require_adapter
from turnkeeper.cli.display import QUIET, styled
from turnkeeper.cli.setup import PLATFORMS, ConfigOption, StoreOption
from turnkeeper.cli.terminal import Failure, JsonOption, identifier, print_json
from turnkeeper.engine import pairing
from turnkeeper.operator.site import Site


def pair(
    code: Annotated[
        str | None,
        typer.Argument(metavar="[CODE]", callback=identifier, help="The code that the bot gave."),
    ] = None,
    revoke: Annotated[
        str | None, typer.Option(metavar="USER", callback=identifier, help="Unpair this user.")
    ] = None,
    adapter: Annotated[
        str | None, typer.Option(metavar="NAME", callback=identifier, help="Only this adapter.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Approve a pairing code. With none, list the codes and the paired users."""
    if code and revoke:
        raise typer.BadParameter("give a code or --revoke, not both")
    site = find_site(config, store)
    require_adapter(site, adapter)
    adapters = [adapter] if adapter else site.adapters or PLATFORMS
    if code:
        adapter, user = asyncio.run(_approve(site, adapters, code))
        result = {"status": "paired", "adapter": adapter, "user": user}
        sentence = f"Paired {user} on {adapter}. Their next message will be answered."
    elif revoke:
        adapter = asyncio.run(_revoke(site, adapters, revoke))
        result = {"status": "revoked", "adapter": adapter, "user": revoke}
        sentence = f"Unpaired {revoke} on {adapter}."
    else:
        listed = asyncio.run(_list(site, adapters))
        return print_json(listed) if as_json else _show(**listed)
    return print_json(result) if as_json else display.say("ok", sentence)


async def _approve(site: Site, adapters: Sequence[str], code: str) -> tuple[str, str]:
    async with opened(site) as store:
        for adapter in adapters:
            if (user := await pairing.approve(store, adapter, code)) is not None:
                return adapter, user
    raise Failure(
        f"no such code is waiting; one lasts {pairing.CODE_LASTS // 60} minutes,"
        " and `turnkeeper pair` lists them"
    )


async def _revoke(site: Site, adapters: Sequence[str], user: str) -> str:
    async with opened(site) as store:
        found = [name for name in adapters if await pairing.is_paired(store, name, user)]
        if not found:
            raise Failure(f"{user} is not paired; a user in allow is removed in the config")
        if len(found) > 1:  # The same id on two platforms may be two people.
            raise Failure(f"{user} is paired on {' and '.join(found)}; choose with --adapter")
        await pairing.revoke(store, found[0], user)
    return found[0]


async def _list(site: Site, adapters: Sequence[str]) -> dict[str, list[dict[str, str]]]:
    pending, paired = [], []
    if site.has_store:
        async with opened(site) as store:
            for name in adapters:
                for code, user in (await pairing.pending(store, name)).items():
                    pending.append({"code": code, "adapter": name, "user": user})
                paired += [
                    {"adapter": name, "user": it} for it in await pairing.paired(store, name)
                ]
    return {"pending": pending, "paired": paired}


def _show(pending: list[dict[str, str]], paired: list[dict[str, str]]) -> None:
    console = display.new_console()
    if not pending and not paired:
        console.print("No code is waiting, and nobody is paired.")
        console.print(styled("Strangers get a code from an adapter with pairing = true.", QUIET))
    for title, entries in (("Waiting", pending), ("Paired", paired)):
        if entries:
            heading = tuple(styled(column, QUIET) for column in entries[0])
            rows = [tuple(map(styled, entry.values())) for entry in entries]
            console.print(styled(title, "bold"))
            console.print(display.indented(display.grid(heading, *rows)))
    if pending:
        console.print("\nOnce you know who holds a code:")
        display.suggest("pair", "CODE")
