"""The two clocks: a steady one for local deadlines, and the store's for stored ones."""

import time

# Unlike the monotonic clock, Linux's boot clock also runs while the host sleeps.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady() -> float:
    return time.clock_gettime(_STEADY)


class StoreClock:
    """The store's time, carried forward from its latest report whatever the wall clock does."""

    def __init__(self) -> None:
        self._offset = time.time() - steady()

    def now(self) -> float:
        return steady() + self._offset

    def correct(self, reported: float, asked_at: float) -> None:
        """Move only as far as a report proves, or a slow reply would turn the clock back."""
        least, most = reported - steady(), reported - asked_at
        self._offset = min(max(self._offset, least), most)
