"""This process's identity in the store, and the one lease that covers all its sessions."""

import asyncio
import secrets
from collections.abc import Callable
from enum import Enum, auto

from structlog.typing import FilteringBoundLogger

from turnkeeper.engine.replica.clock import StoreClock, steady
from turnkeeper.engine.replica.state_dir import StateDir
from turnkeeper.engine.replica.tasks import error_fields, wait_for_event
from turnkeeper.engine.replica.watch import StoreWatch
from turnkeeper.ports.store import Fenced, Lease, Store, StoreUnavailable

_LONGEST_INTERVAL = 1
_RETRY_INTERVAL = 0.25


class Stage(Enum):
    RUNNING = auto()
    DRAINING = auto()
    """Running turns finish and are delivered, but none starts."""
    HALTING = auto()
    """Only what is under way is waited for."""
    STOPPED = auto()


class Replica:
    def __init__(
        self,
        store: Store,
        state_dir: StateDir,
        lease: float,
        log: FilteringBoundLogger,
        count_error: Callable[[], None],
    ) -> None:
        self.id = ""
        """Empty until the store has granted a lease."""
        self.stage = Stage.RUNNING
        self.clock = StoreClock()
        self.peers = 0
        self.watch = StoreWatch(store, log, count_error)
        self.on_doubt: list[Callable[[], None]] = []
        """Called when the store has fenced something, so that the lease may have been ended."""
        self.on_renewal: list[Callable[[Lease, float], None]] = []
        """Called with each lease that is granted, and the steady time when it was asked for."""
        self.on_lapse: list[Callable[[], None]] = []
        """Called when the lease runs out here, and another replica may have taken over."""
        self.on_loss: list[Callable[[], None]] = []
        """Called when another replica has ended the lease, which may not have run out here."""
        self.first_try_made = asyncio.Event()
        self._store = store
        self._state_dir = state_dir
        self._lease = lease
        self._log = log
        self._valid_until = 0.0
        self._renewed = asyncio.Event()
        self._doubt = asyncio.Event()
        self._lapse_timer: asyncio.TimerHandle | None = None
        self._has_seen_peers = False

    @property
    def holds_lease(self) -> bool:
        return steady() < self._valid_until

    @property
    def problem(self) -> str | None:
        """Why this replica cannot work with its store just now."""
        if self.watch.failure:
            return str(self.watch.failure)
        if self.holds_lease:
            return None
        is_starting = not self.first_try_made.is_set()
        return "not connected yet" if is_starting else "its lease is not being renewed"

    @property
    def store_fix(self) -> str:
        """Empty unless the store knows what to do about its latest failure."""
        return self.watch.failure.fix if self.watch.failure else ""

    async def lease_held(self) -> None:
        """Wait until it is safe to start something that the outside world will see."""
        while not self.holds_lease:
            self._renewed.clear()
            await self._renewed.wait()

    def report(self, error: StoreUnavailable) -> None:
        """Note that the store failed somebody. That stands until it is seen to work again."""
        self.watch.report(error)

    def check_lease(self) -> None:
        for callback in self.on_doubt:
            callback()
        self._doubt.set()

    async def watch_store(self) -> None:
        await self.watch.keep_checking(lambda: self.holds_lease)

    async def keep_lease(self) -> None:
        try:
            while True:
                self._doubt.clear()
                interval = await self._renew()
                self.first_try_made.set()
                await wait_for_event(self._doubt, interval)
        finally:
            if self._lapse_timer:
                self._lapse_timer.cancel()

    async def _renew(self) -> float:
        try:
            if not self.id:
                await self._join()
            else:
                asked_at = steady()
                self._extend(await self._store.renew(self.id, self._lease), asked_at)
        except StoreUnavailable as error:
            self.report(error)
            return min(_RETRY_INTERVAL, self._lease / 4)
        except Fenced:
            self._log.warning("lease lost; dropping all work and taking a new id", replica=self.id)
            for callback in self.on_loss:
                callback()
            self.id, self._valid_until = "", 0
            return 0
        return min(_LONGEST_INTERVAL, self._lease / 4)

    async def _join(self) -> None:
        if predecessor := await asyncio.to_thread(self._state_dir.recorded_replica):
            await self._store.retire(predecessor, clean=False)
        new_id = secrets.token_hex(6)
        try:
            await asyncio.to_thread(self._state_dir.record, new_id)
        except OSError as error:
            self._log.warning("a restart will have to wait for the lease", **error_fields(error))
        asked_at = steady()
        lease = await self._store.join(new_id, self._lease)
        self.id = new_id
        self._extend(lease, asked_at)

    def _extend(self, lease: Lease, asked_at: float) -> None:
        self.clock.correct(lease.now, asked_at)
        self.peers = lease.peers
        self._has_seen_peers |= lease.peers > 0
        # Counted from the question, so that it always ends here before it ends in the store.
        self._valid_until = asked_at + self._lease
        self._renewed.set()
        if self._lapse_timer:
            self._lapse_timer.cancel()
        if self._has_seen_peers:
            loop = asyncio.get_running_loop()
            self._lapse_timer = loop.call_later(self._valid_until - steady(), self._lapse)
        for callback in self.on_renewal:
            callback(lease, asked_at)

    def _lapse(self) -> None:
        self._log.warning("lease ran out; cancelling running turns", replica=self.id)
        for callback in self.on_lapse:
            callback()
