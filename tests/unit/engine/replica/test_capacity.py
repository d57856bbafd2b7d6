import asyncio

from turnkeeper.engine.replica import capacity
from turnkeeper.engine.replica.capacity import Slot
from turnkeeper.engine.replica.gate import Gate


async def test_a_waiter_that_is_cancelled_at_any_moment_leaks_no_place():
    gate = Gate(1)
    await gate.acquire(("ann",))
    queued, granted, last = [asyncio.create_task(gate.acquire(("ann",))) for _ in range(3)]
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
    await first.take([gate], ("ann",), alone)
    assert alone.free == 0
    assert Slot().take_if_free([gate]), "new turns go ahead"

    await second.take([gate], ("ann",), alone)
    first.release()
    assert (alone.free, gate.free) == (0, 3)
    second.release()
    assert (alone.free, gate.free) == (1, 4)


async def test_each_level_of_a_party_takes_turns():
    gate, served = Gate(1), []

    async def wait(*party):
        await gate.acquire(party)
        served.append("".join(party))
        gate.release()

    await gate.acquire(())
    waiters = [asyncio.create_task(wait(*party)) for party in ["a1", "a1", "a1", "a2", "b1", "b1"]]
    await asyncio.sleep(0)
    gate.release()
    await asyncio.gather(*waiters)
    assert served == ["a1", "b1", "a2", "b1", "a1", "a1"]


async def test_a_large_amount_is_not_overtaken_and_lets_others_by_when_it_gives_up():
    gate = Gate(10)
    await gate.acquire(("ann",), 6)
    large = asyncio.create_task(gate.acquire(("bob",), 10))
    small = asyncio.create_task(gate.acquire(("cy",), 4))
    await asyncio.sleep(0)
    assert (gate.free, gate.waiting) == (4, 2)

    large.cancel()
    await small
    assert (gate.free, gate.waiting) == (0, 0)
