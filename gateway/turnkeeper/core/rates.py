"""How many turns a sender may start. Each sender has a tab, which every replica shares."""

from msgspec import Struct

from turnkeeper.core.policy import Rate
from turnkeeper.core.record.ids import derive_id
from turnkeeper.core.record.message import Command, Message, Refusal

PAUSE = 3 * 3600
"""Ends a row of messages. A robot that answers each answer never takes one, and people do."""


class Tab(Struct, frozen=True, array_like=True):
    turns: tuple[tuple[float, str], ...] = ()
    """When each was let in, and its name."""
    told: str = ""
    """The message that got the notice, if one has been refused since the latest turn."""


def counts(message: Message) -> bool:
    """Whether it can cost a call to the agent."""
    if message.refusal or message.errand or (message.update and message.update.is_quiet):
        return False
    if message.command is Command.NEW:
        return bool(message.argument) or message.brings_material
    return message.command in (None, Command.RETRY)


def judge(tab: Tab, message: Message, rate: Rate) -> tuple[Tab, Refusal | None]:
    """The same message gets the same verdict again, and an album counts once."""
    now = message.received_at
    own = derive_id(message.key)[:10]
    name = derive_id(message.route.chat, message.album)[:10] if message.album else own
    turns = tuple([(at, each) for at, each in tab.turns if now - at < rate.period])
    if any(each == name for _, each in turns):
        return tab, None
    if len(turns) < rate.turns:
        return Tab((*turns, (round(now, 3), name))), None
    if tab.told in ("", own):
        return Tab(tab.turns, own), Refusal.TOO_FAST
    return tab, Refusal.STILL_TOO_FAST


def judge_row(tab: Tab, message: Message, rate: Rate) -> tuple[Tab, Refusal | None]:
    """Like `judge`, but none is forgotten until a whole period passes without one."""
    after, refusal = judge(tab, message, rate)
    latest = after.turns[-1][0]
    return Tab(tuple([(latest, name) for _, name in after.turns]), after.told), refusal


def wait(tab: Tab, rate: Rate, now: float) -> float:
    """Until a full tab has room."""
    return rate.period - max(now - tab.turns[-rate.turns][0], 0)
