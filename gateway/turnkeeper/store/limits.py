"""Limits that both stores keep."""

DEADLINE = 5.0
"""Seconds for one round trip or transaction, and for a write's wait before its own."""

UNRECORDED_FILES = 3600.0
"""Seconds that a file waits for its message."""

SWEEP_STEP = 256
"""The most expired things of one kind that one sweep deletes."""

SWEEP_EVERY = SWEEP_STEP // 2
"""Writes between sweeps, so that deleting keeps ahead of any load. Each `claim` sweeps too."""

RELEASED_FILES = 60.0
"""Seconds that a file stays once its message has been turned away, unless its room is needed."""

CLOCK_NOTED_EVERY = 1.0
"""Seconds between notes of the store's time, which is the furthest that it can fall back."""

CLOCK_PACE = 0.9
"""How fast the store's time runs while its host's clock is behind, so that the two meet again."""
