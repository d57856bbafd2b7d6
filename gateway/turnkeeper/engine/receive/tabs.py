"""Keeping each sender's tab in the store, so that a rate holds across replicas."""

from collections.abc import Callable, Set

import msgspec
from msgspec.structs import replace

from turnkeeper.core import admission, rates
from turnkeeper.core.policy import Rate
from turnkeeper.core.record.message import Message, Refusal
from turnkeeper.core.text.notices import rough_duration
from turnkeeper.ports.store import Store

_TAB = msgspec.json.Decoder(rates.Tab)


async def within_rate(store: Store, message: Message, rate: Rate) -> Message:
    return await _judged(store, message, rate, _space(message.route.adapter), rates.judge)


async def within_row(store: Store, message: Message, most: int) -> Message:
    """Whatever earns a reply counts, since a robot answers a notice too."""
    rate, space = Rate(most, rates.PAUSE), _space(message.route.adapter, "row")
    return await _judged(store, message, rate, space, rates.judge_row)


async def _judged(
    store: Store,
    message: Message,
    rate: Rate,
    space: str,
    judge: Callable[[rates.Tab, Message, Rate], tuple[rates.Tab, Refusal | None]],
) -> Message:
    """The message, or its refusal. A repeat of one that is stored costs its sender nothing."""
    if await store.message(message.key):
        return message
    while True:  # It goes round only when another message has taken a place, or the notice.
        tab = _decoded(stored := await store.get_state(space, message.user))
        after, refusal = judge(tab, message, rate)
        value = msgspec.json.encode(after).decode()
        if after == tab or await store.swap_state(space, message.user, stored, value, rate.period):
            break
    if refusal is None:
        return message
    wait = rough_duration(rates.wait(after, rate, message.received_at), upward=True)
    return replace(admission.refused(message, refusal), text=wait)


async def wait_for_room(store: Store, message: Message, rate: Rate) -> float:
    tab = _decoded(await store.get_state(_space(message.route.adapter), message.user))
    return max(rates.wait(tab, rate, message.received_at), 0) if len(tab.turns) >= rate.turns else 0


async def erase(store: Store, adapter: str, users: Set[str]) -> None:
    for space in (_space(adapter), _space(adapter, "row")):
        for user in users & (await store.all_state(space)).keys():
            await store.put_state(space, user, None)


def _space(adapter: str, kind: str = "rate") -> str:
    return f"{kind}:{adapter}"


def _decoded(stored: str | None) -> rates.Tab:
    try:
        return _TAB.decode(stored or "[]")
    except msgspec.DecodeError:
        return rates.Tab()
