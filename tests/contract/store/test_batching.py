import asyncio

import pytest

from turnkeeper.ports.store import Fenced, StoreUnavailable
from turnkeeper.store import batching, limits
from turnkeeper.store.batching import Batcher


class Backend:
    """Echoes each call, once its gate is open."""

    def __init__(self):
        self.batches = []
        self.entered = asyncio.Event()
        self.gate = asyncio.Event()

    async def flush(self, calls, underway):
        self.batches.append(calls)
        self.entered.set()
        await self.gate.wait()
        if "down" in calls:
            raise StoreUnavailable("down")
        return calls


@pytest.fixture
def backend():
    return Backend()


@pytest.fixture
async def batcher(backend):
    batcher = Batcher(backend.flush)
    yield batcher
    await batcher.close()


async def test_what_arrives_during_one_flush_is_the_next_and_resolves_in_order(backend, batcher):
    tasks, resolved = asyncio.all_tasks(), []
    futures = [batcher.submit(1), batcher.submit(2)]
    await backend.entered.wait()
    futures += [batcher.submit(3), batcher.submit(4)]
    for future in futures:
        future.add_done_callback(lambda done: resolved.append(done.result()))
    backend.gate.set()
    await asyncio.gather(*futures)
    assert backend.batches == [[1, 2], [3, 4]]
    assert resolved == [1, 2, 3, 4]
    assert asyncio.all_tasks() == tasks


async def test_a_batch_is_bounded_in_calls_and_in_bytes(backend, batcher):
    backend.gate.set()
    await asyncio.gather(*(batcher.submit(n) for n in range(3 * batching.MOST_CALLS)))
    assert max(map(len, backend.batches)) == batching.MOST_CALLS
    backend.batches.clear()
    await asyncio.gather(*(batcher.submit(n, batching.MOST_BYTES // 2) for n in range(3)))
    assert [len(batch) for batch in backend.batches] == [2, 1]


async def test_a_crowd_is_halved_and_its_callers_go_on_while_the_next_flush_waits():
    gate, sizes = asyncio.Event(), []

    async def flush(calls, underway):
        sizes.append(len(calls))
        if underway:
            underway()
        if len(sizes) == 2:
            await gate.wait()
        return calls

    batcher = Batcher(flush)
    futures = [batcher.submit(n) for n in range(2 * batching.NEVER_HALVED)]
    await futures[0]
    assert sizes == [batching.NEVER_HALVED] * 2
    assert not futures[-1].done()
    gate.set()
    assert await asyncio.gather(*futures) == list(range(len(futures)))


async def test_the_queue_is_bounded(batcher, monkeypatch):
    monkeypatch.setattr(batching, "MOST_WAITING", 1)
    batcher.submit(1).cancel()
    with pytest.raises(StoreUnavailable, match="Too many"):
        batcher.submit(2)


async def test_a_cancelled_or_refused_call_leaves_its_neighbours_alone(backend, batcher):
    cancelled, refused, fine = batcher.submit(1), batcher.submit(Fenced()), batcher.submit(3)
    await backend.entered.wait()
    cancelled.cancel()
    backend.gate.set()
    assert await fine == 3
    assert isinstance(refused.exception(), Fenced)


async def test_a_failed_flush_fails_its_own_calls_only(backend, batcher):
    failing = [batcher.submit("down"), batcher.submit(2)]
    await backend.entered.wait()
    later = batcher.submit(3)
    backend.gate.set()
    assert await later == 3
    assert all(isinstance(future.exception(), StoreUnavailable) for future in failing)


async def test_a_call_that_waited_past_the_deadline_is_not_sent(backend, batcher, monkeypatch):
    batcher.submit(1)
    await backend.entered.wait()
    late = batcher.submit(2)
    monkeypatch.setattr(limits, "DEADLINE", -1)
    backend.gate.set()
    with pytest.raises(StoreUnavailable, match="Timed out"):
        await late
    assert backend.batches == [[1]]


@pytest.mark.parametrize("started", [True, False])
async def test_closing_ends_every_call_and_the_task(backend, batcher, started):
    tasks = asyncio.all_tasks()
    futures = [batcher.submit(1)]
    if started:
        await backend.entered.wait()
    futures.append(batcher.submit(2))
    await batcher.close()
    assert all(isinstance(future.exception(), StoreUnavailable) for future in futures)
    assert asyncio.all_tasks() == tasks
