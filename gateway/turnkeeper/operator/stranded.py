"""Open messages that nothing will run: those of a renamed adapter, or in a store that was left."""

import asyncio
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import unquote

from turnkeeper.config import Config
from turnkeeper.core.record.ids import chat_of, make_key
from turnkeeper.core.record.timeline import OPEN
from turnkeeper.engine.context import Context
from turnkeeper.engine.engine import Engine
from turnkeeper.engine.replica.problems import Problem
from turnkeeper.engine.replica.tasks import wait_for_event
from turnkeeper.ports.store import Store, StoreUnavailable
from turnkeeper.store import database_path, labelled_in_files

# Stranded messages soon become the oldest, which are read first.
_MOST_READ = 5000
_INTERVAL = 15
_SERVED = "served"
"""The state space in which each replica names its adapters."""
_SERVED_LASTS = 3600


async def stranded(
    config: Config, store: Store | None, replica: str | None, adapters: Collection[str] = ()
) -> list[Problem]:
    """`config` speaks for `replica`, but for its `adapters` if those are given.

    Without a store, only the files are looked at.
    """
    ours = adapters or config.adapters
    problems = await _of_other_adapters(ours, store, replica) if store else []
    in_use = None if config.store else database_path(config.state_dir, config.namespace)
    files = await asyncio.to_thread(labelled_in_files, config.state_dir, OPEN, in_use)
    for path, count in files.items():
        cause = f"{count} open in {path}, which this config does not use"
        fix = (
            f'Run with no store and namespace = "{path.stem}" until `turnkeeper status` shows none'
            " open, or move the file out of state_dir to give them up."
        )
        problems.append(Problem("stranded", "stranded messages", cause, fix))
    return problems


async def _of_other_adapters(
    ours: Collection[str], store: Store, replica: str | None
) -> list[Problem]:
    pages = [await store.keys(label.value, _MOST_READ) for label in OPEN]
    counts = Counter(chat_of(key)[0] for page in pages for key in page)
    others = counts.keys() - set(ours)
    for peer in set(await store.replicas()) - {replica} if others else ():
        served = await store.get_state(_SERVED, peer)
        if served is None:  # It is starting, or of a release that does not say.
            return []
        others -= set(map(unquote, served.split("/")))
    at_least = "at least " if _MOST_READ in map(len, pages) else ""
    return [
        Problem(
            "stranded",
            "stranded messages",
            f"{at_least}{counts[name]} open for the adapter {name}, which is not configured here"
            " or on a running replica",
            f"Configure it as [adapters.{name}] until `turnkeeper status` shows none open, or give"
            f" them up with `turnkeeper forget {name} CHAT`.",
        )
        for name in sorted(others)
    ]


async def keep_looking(config: Config, engine: Engine) -> None:
    context, changed = engine.context, engine.channels_changed
    store, replica = context.store, context.replica
    shown: list[Problem] = []
    is_expected = True  # After the start it takes two looks, so that a peer can restart in peace.
    while True:
        await replica.lease_held()
        is_expected |= changed.is_set()
        changed.clear()
        with suppress(StoreUnavailable):  # Health says so already.
            await store.put_state(_SERVED, replica.id, make_key(*engine.channels), _SERVED_LASTS)
            found = await stranded(config, store, replica.id, engine.channels)
            if is_expected:
                _show(context, found, shown)
                shown = found
            is_expected = bool(found)
        await wait_for_event(changed, _INTERVAL)


def _show(context: Context, found: list[Problem], shown: list[Problem]) -> None:
    for number in range(len(shown)):
        context.problems.clear(f"stranded {number}")
    for number, problem in enumerate(found):
        context.problems.report(f"stranded {number}", problem)
        if problem.fix not in [each.fix for each in shown]:
            context.log.warning(problem.subject, reason=problem.cause, fix=problem.fix)
