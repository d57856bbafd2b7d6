"""Erasing what is stored of one chat."""

from turnkeeper.core.record.ids import Route
from turnkeeper.engine.receive.intake import state_space, tombstone
from turnkeeper.operator.reports import stored_message
from turnkeeper.ports.store import Store

_AT_ONCE = 500


async def forget(store: Store, adapter: str, chat: str, now: float) -> int:
    """Erase its sessions, history, messages and files, in every thread, and count the messages."""
    erased, others = 0, 0
    await store.erase([Route(adapter, chat).key], [])
    while True:
        # Other adapters may have a chat of the same id, whose messages stay and must be read past.
        limit = others + _AT_ONCE
        found = list(map(stored_message, await store.find(f"chat:{chat}", limit)))
        ours = [message for message in found if message.route.adapter == adapter]
        # Only an empty look ends it, since a message may have come while others were erased.
        if not ours and len(found) < limit:
            break
        await store.erase(list({m.route.key for m in ours}), [m.key for m in ours])
        # Or a platform's next catch-up would bring them back, to be answered again.
        await store.accept("", [tombstone(message, now) for message in ours], claim=False)
        erased, others = erased + len(ours), len(found) - len(ours)
    for key in await store.all_state(state_space(adapter)):
        if f"{key.partition(':')[2]}:".startswith(f"{chat}:"):
            await store.put_state(state_space(adapter), key, None)
    return erased
