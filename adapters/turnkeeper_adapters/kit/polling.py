"""Asking a platform again and again, but never in a hot loop."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NoReturn

IDLE_CYCLE = 1.0
"""The least time for a cycle that gets nowhere, against a server that holds no poll open."""


async def poll(cycle: Callable[[], Awaitable[float]]) -> NoReturn:
    """Run `cycle` until it raises. It returns the seconds from its own start to the next one's."""
    while True:
        started = monotonic()
        if least := await cycle():
            await asyncio.sleep(started + least - monotonic())


def poll_deadline(hold: float) -> float:
    """How long to wait for a poll that the server was asked to hold open for so long."""
    return hold + min(hold + 2, 10)
