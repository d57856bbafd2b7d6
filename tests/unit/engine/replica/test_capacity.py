import asyncio

from turnkeeper.engine.replica import capacity
from turnkeeper.engine.replica.capacity import Gate, Slot


async def test_a_waiter_that_is_cancelled_at_any_moment_leaks_no_place():
    gate = Gate(1)
    await gate.acquire(resumed=False)
    queued, granted, last = [asyncio.create_task(gate.acquire(resumed=False)) for _ in range(3)]
    await asyncio.sleep(0)

    queued.cancel()
    gate.release()
    granted.cancel()
    await last
    gate.release()
    assert (gate.free, gate.waiting) == (1, 0)


async def test_a_last_attempt_holds_the_next_back_only_for_its_head_start(monkeypatch):
    monkeypatch.setattr(capacity, "LAST_ATTEMPT_HEAD_START", 0.01)
    alone, gate, first, second = Gate(1), Gate(5), Slot(), Slot()
    await first.take([gate], resumed=True, alone=alone)
    assert alone.free == 0
    assert Slot().take_if_free([gate]), "new turns go ahead"

    await second.take([gate], resumed=True, alone=alone)
    first.release()
    assert (alone.free, gate.free) == (0, 3)
    second.release()
    assert (alone.free, gate.free) == (1, 4)
