"""Pairing: a stranger gets one code, and the operator's approval of it lets them in."""

import secrets
from contextlib import suppress

from msgspec.structs import replace

from turnkeeper.core.record import codec, phases
from turnkeeper.core.record.message import Message, Refusal
from turnkeeper.core.rules.draft import State
from turnkeeper.engine.channels import Channel
from turnkeeper.engine.replica.tasks import persistently
from turnkeeper.ports.store import Store

CODE_LASTS = 3600
MAX_PENDING = 100
"""Past this the oldest code makes way, so that strangers cannot keep others from pairing."""
_MOST_LOOKED_AT = 100
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # No letter that looks like a digit.


def _pending(adapter: str) -> str:
    return f"pairing:{adapter}"


def _paired(adapter: str) -> str:
    return f"paired:{adapter}"


async def is_paired(store: Store, adapter: str, user: str) -> bool:
    return await store.get_state(_paired(adapter), user) is not None


async def with_current_pairings(store: Store, channel: Channel, state: State) -> State:
    """Strip the pass from waiting messages whose sender has been unpaired since they came."""
    session, turn = state.session, state.session.turn
    shelved = [message for each in session.shelved for message in each.messages]
    messages = (*state.inbox, *shelved, *(turn.messages if turn else ()))
    revoked = set()
    for user in {message.user for message in messages if message.paired}:
        if not channel.settings.pairing or not await persistently(
            is_paired, store, channel.name, user
        ):
            revoked.add(user)
    if not revoked:
        return state

    def checked(some: tuple[Message, ...]) -> tuple[Message, ...]:
        return tuple(replace(m, paired=False) if m.user in revoked else m for m in some)

    if turn:
        session = replace(session, turn=phases.with_messages(turn, checked(turn.messages)))
    shelf = tuple(replace(each, messages=checked(each.messages)) for each in session.shelved)
    return State(replace(session, shelved=shelf), checked(state.inbox))


async def code_for(store: Store, adapter: str, user: str, key: str, now: float = 0) -> str | None:
    """A code to answer the message `key` with. None if its sender has one."""
    space = _pending(adapter)
    if value := await store.get_state(space, user):
        # The message that earned it may come again, if it was never stored.
        code, earned_by, *_ = value.split()
        return code if earned_by == key else None
    waiting = await store.all_state(space)
    oldest_first = sorted(waiting, key=lambda other: waiting[other].split()[2:])
    for other in oldest_first[: 1 - MAX_PENDING]:
        await _erase_traces(store, waiting[other].split()[1])
        await store.put_state(space, other, None)
    code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
    await store.put_state(space, user, f"{code} {key} {now:.6f}", CODE_LASTS)
    return code


async def _erase_traces(store: Store, key: str) -> None:
    """The message and the session of a code, unless its chat has had more than refusals."""
    record = await store.message(key)
    with suppress(codec.Damaged, codec.NewerFormat):
        route = codec.decode_message(record.body if record else b"").route
        found = await store.find(f"chat:{route.chat}", _MOST_LOOKED_AT)
        refusals = {codec.decode_message(each.body).refusal for each in found}
        if len(found) < _MOST_LOOKED_AT and refusals <= {Refusal.UNPAIRED, Refusal.NOT_ALLOWED}:
            await store.erase([route.key], [key])


async def pending(store: Store, adapter: str) -> dict[str, str]:
    """Users by their code."""
    waiting = await store.all_state(_pending(adapter))
    return {value.partition(" ")[0]: user for user, value in waiting.items()}


async def paired(store: Store, adapter: str) -> list[str]:
    return sorted(await store.all_state(_paired(adapter)))


async def approve(store: Store, adapter: str, code: str) -> str | None:
    """Let in the user who holds `code`, and return their id."""
    user = (await pending(store, adapter)).get(code.strip().upper())
    if user is not None:
        await store.put_state(_paired(adapter), user, "yes")
        await store.put_state(_pending(adapter), user, None)
    return user


async def revoke(store: Store, adapter: str, user: str) -> bool:
    found = await is_paired(store, adapter, user)
    await store.put_state(_paired(adapter), user, None)
    return found
