"""Telling from outcomes whether an agent or a platform is failing, or only one chat is."""

import asyncio
import time
from contextlib import suppress
from math import inf

from turnkeeper.engine.replica.clock import steady
from turnkeeper.engine.replica.tasks import wait_for_event
from turnkeeper.ports.lifecycle import Checks

RETRIED_WITHIN = 60
"""Longer than any backoff, so a lasting fault stays in view, and one that nothing retries fades."""
FADES_AFTER = 900
_FAILURES_THAT_TELL = 3
_EXCUSE_LASTS = 60
_LEAST_PATIENCE = 2
_FIRST_PROBE_AFTER = 1
_PROBE_INTERVAL = 10
_PROBE_DEADLINE = 20


class Trouble:
    """All that has gone wrong since the last success."""

    def __init__(self) -> None:
        self.is_suspected = asyncio.Event()
        self.last_failure = -inf
        self.since: float | None = None
        self.is_confirmed = False
        """A probe has failed too."""
        self.may_be_over = asyncio.Event()
        self.patience: float = _LEAST_PATIENCE
        """Work that has lasted this long will hardly be refused any more."""
        self._reason = ""
        self._until = -inf
        self._is_out = False
        self._failed: set[str] = set()
        self._only_chat: str | None = None
        self._excused: str | None = None
        """A chat that failed alone, and then another worked."""
        self._others_worked_at = -inf

    @property
    def reason(self) -> str | None:
        """None unless there is enough to say that it is failing for everybody."""
        tells = self._is_out or len(self._failed) >= _FAILURES_THAT_TELL
        return self._reason if tells and steady() < self._until else None

    @property
    def is_outage(self) -> bool:
        return self._is_out

    def is_out(self, chat: str, reason: str, lasts: float = inf) -> None:
        """It is out of reach, or says that it cannot serve. Once is enough."""
        self._is_out |= self._note(chat, reason, lasts)

    def refused(self, chat: str, reason: str, after: float) -> None:
        """It turned work away, which took it `after` seconds."""
        self.is_out(chat, reason)
        self.patience = max(self.patience, 2 * after)

    def has_not_refused(self, since: float) -> None:
        """Work has outlasted `patience`. Where a probe has failed, that is asked instead."""
        if self.is_confirmed:
            self.may_be_over.set()
        elif self.last_failure < since:
            self.was_reached()

    def failed(self, chat: str, work: str, reason: str, lasts: float = inf) -> None:
        """It failed at one piece of work, which may be that work's own fault."""
        if self._note(chat, reason, lasts) and len(self._failed) < _FAILURES_THAT_TELL:
            self._failed.add(work)

    def _note(self, chat: str, reason: str, lasts: float) -> bool:
        now = steady()
        if chat == self._excused and now - self._others_worked_at < _EXCUSE_LASTS:
            return False
        if now >= self._until:
            self.clear()
        is_alone = not self.is_suspected.is_set() or chat == self._only_chat
        self._only_chat = chat if is_alone else None
        self._reason, self.last_failure, self._until = reason, now, now + lasts
        self.since = self.since or time.time()
        self.is_suspected.set()
        return True

    def confirm(self) -> None:
        self._is_out = self.is_confirmed = self.is_suspected.is_set()

    def was_reached(self) -> None:
        """It has taken some work, which may yet fail."""
        self._is_out = False

    def worked(self, chat: str) -> None:
        if self.is_suspected.is_set():
            self._excused = self._only_chat or self._excused
            self.clear()
        if chat == self._excused:
            self._excused = None
        elif self._excused:
            self._others_worked_at = steady()

    def clear(self) -> None:
        self.is_suspected.clear()
        self._is_out = self.is_confirmed = False
        self._failed, self._only_chat, self.since = set(), None, None
        self.patience = _LEAST_PATIENCE


async def keep_probing(agent: Checks, trouble: Trouble) -> None:
    """While turns fail, ask the agent itself, so that health need not wait for the next turn."""
    while True:
        await trouble.is_suspected.wait()
        await asyncio.sleep(_FIRST_PROBE_AFTER)
        while trouble.is_suspected.is_set():
            trouble.may_be_over.clear()
            if not await _passes(agent):
                trouble.confirm()
            # A probe that passed all along, while turns failed, proves little by passing again.
            elif trouble.is_confirmed or steady() - trouble.last_failure >= FADES_AFTER:
                trouble.clear()
                break
            await wait_for_event(trouble.may_be_over, _PROBE_INTERVAL)


async def _passes(agent: Checks) -> bool:
    with suppress(Exception):  # Whatever it raises, it did not pass, and the turns have said why.
        async with asyncio.timeout(_PROBE_DEADLINE):
            await agent.check()
            return True
    return False
