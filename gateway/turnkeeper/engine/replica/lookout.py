"""Taking over from a peer when its process is gone, ahead of its lease."""

import asyncio

from structlog.typing import FilteringBoundLogger

from turnkeeper.engine.replica.lease import Replica
from turnkeeper.ports.store import Store, StoreUnavailable

_LOOKS_IN_A_GRACE = 5
_WHILE_ALONE = 1
_WHILE_DENIED = 60


async def keep_lookout(
    replica: Replica, store: Store, grace: float, log: FilteringBoundLogger
) -> None:
    told = ""
    while True:
        await replica.lease_held()
        interval = grace / _LOOKS_IN_A_GRACE
        try:
            found = await store.look_around(replica.id, grace)
        except StoreUnavailable:  # The lease's renewal reports that.
            await asyncio.sleep(interval)
            continue
        for peer in found.ended:
            log.warning("a peer is gone", replica=peer)
        if replica.peers and found.obstacle != told and (told := found.obstacle):
            log.warning("no fast takeover", reason=told)
        if not replica.peers:
            interval = _WHILE_ALONE
        await asyncio.sleep(_WHILE_DENIED if found.obstacle else interval)
